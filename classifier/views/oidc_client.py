"""Requests to the OpenID provider: allauth's client, adapted to what real providers do."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote

import jwt
import msgspec
import requests
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.http import HttpRequest

from classifier.services.site.sign_in_failures import Failure, SignInFailed

Claims = dict[str, Any]
Url = Annotated[str, msgspec.Meta(pattern=r"^https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?(/\S*)?\Z")]

# The last two are the names that AD FS uses.
NAME_CLAIMS = ("preferred_username", "email", "upn", "unique_name")
BEGAN_AT = "single_sign_on_began_at"
ROUNDING_SECONDS = 2
# After these errors there is no point in sending the client secret in another way.
NOT_ABOUT_THE_SECRET = ("invalid_scope", "unsupported_grant_type", "invalid_resource", "invalid_target")


class Discovery(msgspec.Struct):
    issuer: str
    authorization_endpoint: Url
    token_endpoint: Url
    jwks_uri: str
    userinfo_endpoint: Url | None = None
    token_endpoint_auth_methods_supported: list[str] = []


class Client(OpenIDConnectOAuth2Adapter):
    """Raises `SignInFailed` with the specific cause wherever allauth would give a generic error."""

    @cached_property
    def openid_config(self) -> dict[str, Any]:
        url = self.get_provider().server_url
        reply = _send("GET", url)
        try:
            return msgspec.structs.asdict(msgspec.json.decode(reply.content, type=Discovery))
        except (msgspec.DecodeError, UnicodeError) as error:
            cause = f"{url} answered {reply.status_code}: {error}. Check CXRWEB_OIDC_ISSUER."
            raise SignInFailed(Failure.DISCOVERY, cause) from None

    def get_access_token_data(
        self, request: HttpRequest, app: Any, client: Any, pkce_code_verifier: str | None = None
    ) -> dict[str, str]:
        """Exchange the code for tokens, trying each way of presenting the client's secret in turn.

        Discovery lists the methods that the provider supports, but not the one that it requires of this
        client. A request with rejected credentials does not use up the code.
        """
        grant = {
            "grant_type": "authorization_code",
            "code": request.GET["code"],
            "redirect_uri": client.callback_url,
            "code_verifier": pkce_code_verifier,
        }
        for fields, basic in self._credentials(app.client_id, app.secret):
            reply = _send("POST", self.access_token_url, data=grant | fields, auth=basic)
            body = _json_object(reply)
            cause = f"The token endpoint answered {reply.status_code} ({error_codes(body)})."
            if body.get("error") == "invalid_grant":
                raise SignInFailed(Failure.CODE_REJECTED, cause)
            if reply.status_code not in (400, 401, 403) or body.get("error") in NOT_ABOUT_THE_SECRET:
                break
        else:
            advice = "Check CXRWEB_OIDC_CLIENT_ID and CXRWEB_OIDC_CLIENT_SECRET."
            raise SignInFailed(Failure.CLIENT_REJECTED, f"{cause} {advice}")
        tokens = {name: body.get(name, "") for name in ("access_token", "id_token")}
        if missing := [name for name, token in tokens.items() if not (token and isinstance(token, str))]:
            raise SignInFailed(Failure.TOKEN_REPLY, f"{cause} Its reply has no {' or '.join(missing)}.")
        self.did_fetch_access_token = True
        return tokens

    def _credentials(self, client_id: str, secret: str) -> list[tuple[Claims, tuple[bytes, bytes] | None]]:
        """List the form fields and Basic credentials of each attempt.

        OAuth requires Basic credentials to be percent-encoded, but some providers do not decode them.
        """
        in_form = [({"client_id": client_id, "client_secret": secret or None}, None)]
        spellings = dict.fromkeys([(quote(client_id, safe=""), quote(secret, safe="")), (client_id, secret)])
        in_header: list[Any] = [({}, (name.encode(), password.encode())) for name, password in spellings]
        return in_header if self.basic_auth else in_form + in_header

    def complete_login(self, request: HttpRequest, app: Any, token: Any, **kwargs: Any) -> Any:
        """Collect the person's name and groups from the ID token, the access token and userinfo."""
        claims = self._identity(app, kwargs["response"]["id_token"])
        _require_fresh(claims, request.session.get(BEGAN_AT, 0))
        if _groups(claims) is None:
            claims = _access_token_claims(token.token, claims) | claims
        unavailable = None
        if self.profile_url and (_groups(claims) is None or not _name(claims)):
            try:
                userinfo = self._userinfo(token.token, claims["sub"])
            except SignInFailed as failed:  # AD FS always answers 401 here.
                unavailable = failed
            else:
                claims = userinfo | claims if _groups(claims) is not None else claims | userinfo
        name, groups = _name(claims) or claims["sub"], _groups(claims)
        if groups is None and _has_overage(claims):
            cause = (
                f"The provider left out the groups of {name} (group overage). Make it send only the groups "
                "that are assigned to this application, or use application roles."
            )
            raise SignInFailed(Failure.GROUP_OVERAGE, cause)
        if groups is None and unavailable:
            cause = f"The tokens of {name} have no claim named {settings.OIDC_GROUPS_CLAIM}."
            raise SignInFailed(Failure.USERINFO, f"{cause} {unavailable.cause}")
        person = {"sub": claims["sub"], "account_name": name, "groups": groups}
        return self.get_provider().sociallogin_from_response(request, person)

    def _identity(self, app: Any, id_token: str) -> Claims:
        try:
            claims = self._decode_id_token(app, id_token)
        except OAuth2Error as error:
            reason = error.__cause__ or error
            failure = Failure.CLOCK if isinstance(reason, jwt.ExpiredSignatureError) else Failure.ID_TOKEN
            raise SignInFailed(failure, f"The ID token was rejected: {reason}.") from None
        if not claims.get("sub"):
            raise SignInFailed(Failure.ID_TOKEN, "The ID token has no subject.")
        return claims | {"sub": str(claims["sub"])}

    def _userinfo(self, access_token: str, subject: str) -> Claims:
        reply = _send("GET", self.profile_url, headers={"Authorization": f"Bearer {access_token}"})
        claims = _json_object(reply)
        if not reply.ok or str(claims.get("sub")) != subject:
            cause = f"The userinfo endpoint answered {reply.status_code}, without this person's claims."
            raise SignInFailed(Failure.USERINFO, cause)
        return claims | {"sub": subject}


def _require_fresh(claims: Claims, began_at: float) -> None:
    """Reject a token whose authentication happened before this sign-in began.

    Only durations are compared, so the provider's clock need not agree with this server's.
    """
    issued, authenticated = claims.get("iat"), claims.get("auth_time")
    if not (isinstance(issued, int | float) and isinstance(authenticated, int | float)):
        return
    if issued - authenticated > time.time() - began_at + ROUNDING_SECONDS:
        cause = "The provider reused an earlier session, although prompt=login and max_age=0 were sent."
        raise SignInFailed(Failure.NOT_FRESH, cause)


def error_codes(reply: Mapping[str, Any]) -> str:
    """Return an OAuth error's code, and Microsoft's code if there is one.

    The error's description is left out, because it may quote a secret.
    """
    codes = re.findall(r"^[a-z_]{1,40}\Z", str(reply.get("error", "")))
    codes += re.findall(r"\b(?:AADSTS|MSIS)\d{1,9}\b", str(reply.get("error_description", "")))[:1]
    return ", ".join(codes) or "no error code"


def _send(method: str, url: str, **options: Any) -> requests.Response:
    try:
        with get_adapter().get_requests_session() as session:
            reply = session.request(method, url, **options)
    except requests.exceptions.SSLError as error:
        reason = re.search(r"\[SSL[^\]]*\][^(]*", str(error))
        cause = (
            f"TLS to {url} failed: {reason[0].strip() if reason else 'SSLError'}. If a private authority "
            "issued its certificate, add that authority to the system's store."
        )
        raise SignInFailed(Failure.CERTIFICATE, cause) from None
    except (requests.RequestException, ValueError) as error:
        cause = f"{url} could not be reached ({type(error).__name__})."
        raise SignInFailed(Failure.UNREACHABLE, cause) from None
    if reply.status_code >= 500 or reply.status_code == 429:
        raise SignInFailed(Failure.UNREACHABLE, f"{url} answered {reply.status_code}.")
    return reply


def _json_object(reply: requests.Response) -> Claims:
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(reply.content, type=dict)
    return {}


def _access_token_claims(access_token: str, identity: Claims) -> Claims:
    """Return the claims of an access token that is a JWT about this person. Keycloak puts roles there.

    Like the ID token, it came directly from the token endpoint, so its signature need not be checked.
    """
    with suppress(jwt.PyJWTError):
        claims = jwt.decode(access_token, options={"verify_signature": False})
        if all(claims.get(key) == identity[key] for key in ("iss", "sub")):
            return claims
    return {}


def _name(claims: Claims) -> str | None:
    return next((str(claims[key]) for key in NAME_CLAIMS if claims.get(key)), None)


def _groups(claims: Claims) -> list[str] | None:
    """Return the groups claim, or None if it is absent. Its name may be a path: realm_access.roles."""
    name = settings.OIDC_GROUPS_CLAIM
    found: Any = claims
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    if found is None:
        return None
    return [str(group) for group in (found if isinstance(found, list) else [found])]


def _has_overage(claims: Claims) -> bool:
    """Return whether the provider says that the groups exist but are not listed, as Entra ID does."""
    name, elsewhere = settings.OIDC_GROUPS_CLAIM, claims.get("_claim_names")
    is_elsewhere = isinstance(elsewhere, dict) and name in elsewhere
    return is_elsewhere or (name == "groups" and bool(claims.get("hasgroups")))
