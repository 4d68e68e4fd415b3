"""OpenID Connect. allauth speaks the protocol, and is stopped before it can make or link any account."""

from typing import Any, NoReturn

import requests
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from classifier.models import Action
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.site import single_sign_on

FAILED = "The sign-in was cancelled, took too long, or was not accepted. Try again."
UNREACHABLE = "The sign-in service cannot be reached. Try again, or use a local account."


def _refused(request: HttpRequest, reason: str, status: int = 403) -> HttpResponse:
    return render(request, "accounts/refused.html", {"reason": reason}, status=status)


def step(request: HttpRequest, provider_id: str, is_callback: bool) -> HttpResponse:
    try:
        return (views.callback if is_callback else views.login)(request, provider_id)
    except requests.RequestException:
        return _refused(request, UNREACHABLE, 502)


class Adapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        said = sociallogin.account.extra_data
        claims = said.get("id_token", {}) | said.get("userinfo", {})
        name = claims.get("preferred_username") or claims.get("email") or sociallogin.account.uid
        try:
            user = single_sign_on.user_for(sociallogin.account.uid, str(name), _groups(claims))
        except Refusal as refusal:
            raise ImmediateHttpResponse(_refused(request, str(refusal))) from refusal
        login(request, user, "django.contrib.auth.backends.ModelBackend")
        audit.record(user, Action.SIGNED_IN, detail=single_sign_on.ROUTE)
        raise ImmediateHttpResponse(redirect(sociallogin.get_redirect_url(request) or "home"))

    def on_authentication_error(self, request: HttpRequest, *_: Any, **__: Any) -> NoReturn:
        audit.record(None, Action.REFUSED_SIGN_IN, detail=f"{single_sign_on.ROUTE}: it did not complete")
        raise ImmediateHttpResponse(_refused(request, FAILED))


def _groups(claims: dict[str, Any]) -> set[str]:
    """The claim's name may be a path, such as realm_access.roles."""
    name = settings.OIDC_GROUPS_CLAIM
    found: Any = claims
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return set(map(str, found if isinstance(found, list) else filter(None, [found])))
