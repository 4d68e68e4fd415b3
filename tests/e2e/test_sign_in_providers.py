"""Vendors' quirks and providers' faults, imitated over HTTPS with a private certificate authority."""

import html
import json
import time
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from classifier.services.site.sign_in_failures import Failure
from tests.support.authorities import Authority
from tests.support.oidc.mock import ACCESS_TOKEN, SECRET, MockProvider
from tests.support.oidc.sites import LOGIN, Workstation, sql, web_only_site
from tests.support.servers import free_port

DISCOVERY = "/.well-known/openid-configuration"
CODE = "a-single-use-code"


@pytest.fixture(scope="module")
def running_provider(tmp_path_factory):
    with closing(MockProvider(Authority(tmp_path_factory.mktemp("authority")))) as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


def variables_for(provider):
    return provider.own_authority.as_system_store | {
        "CXRWEB_OIDC_ISSUER": provider.url,
        "CXRWEB_OIDC_CLIENT_SECRET": SECRET,
        "CXRWEB_OIDC_REVIEWER_GROUPS": "radiologists",
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory, imagenet, migrated, running_provider):
    folder = tmp_path_factory.mktemp("site")
    with web_only_site(folder, imagenet, migrated, **variables_for(running_provider)) as site:
        yield site


def sign_in(site, provider, subject, callback=None, **claims):
    provider.claims = {"sub": subject} | claims
    workstation = Workstation(site)
    workstation.log_before = site.log
    reply = workstation.get(LOGIN, allow_redirects=False)
    if reply.is_redirect:
        state = parse_qs(urlsplit(reply.headers["Location"]).query)["state"]
        reply = workstation.get(f"{LOGIN}callback/", params={"state": state} | (callback or {"code": CODE}))
    workstation.reply = reply
    return workstation


def assert_failed(workstation, failure, logged):
    """Check the page, and that exactly one log line gives the cause without any secret."""
    assert workstation.reply.status_code == failure.status
    assert failure.message in html.unescape(workstation.reply.text)
    assert workstation.identity() is None
    log = workstation.site.log.removeprefix(workstation.log_before)
    [line] = [line for line in map(json.loads, log.splitlines()) if line["logger"].startswith("classifier")]
    assert logged in line["message"]
    assert [secret for secret in (SECRET, CODE, ACCESS_TOKEN, "eyJ") if secret in log] == []


@pytest.mark.parametrize("marker", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_entra_group_overage_refuses_the_sign_in_but_takes_nothing_away(site, provider, marker):
    ida = sign_in(site, provider, "ida", groups=["radiologists"])
    api = ida.new_token()
    before = api.json("users/me/")

    assert_failed(sign_in(site, provider, "ida", **marker), Failure.GROUP_OVERAGE, "group overage")
    assert (ida.identity(), api.json("users/me/")) == (("ida", "reviewer"), before)


def test_a_provider_that_reuses_the_previous_users_session_signs_nobody_in(site, provider):
    now = int(time.time())
    reused = sign_in(site, provider, "kim", groups=["radiologists"], iat=now, auth_time=now - 600)
    assert_failed(reused, Failure.NOT_FRESH, "reused an earlier session")
    assert sign_in(site, provider, "kim", groups=["radiologists"], iat=now, auth_time=now).identity() == (
        "kim",
        "reviewer",
    )


def test_a_missing_claim_ends_access_only_if_userinfo_confirms_it(site, provider):
    api = sign_in(site, provider, "jo", groups=["radiologists"]).new_token()

    for reply in ((503, b""), (401, b""), (200, {"sub": "someone else", "groups": ["radiologists"]})):
        provider.replies["/userinfo"] = reply
        assert_failed(sign_in(site, provider, "jo"), Failure.USERINFO, f"answered {reply[0]}")
    assert api.get("users/me/").ok

    provider.reset()
    assert_failed(sign_in(site, provider, "jo"), Failure.NO_CLAIM, "CXRWEB_OIDC_GROUPS_CLAIM")
    assert api.get("users/me/").status_code == 401


def test_ad_fs_needs_no_userinfo_and_sends_one_group_as_a_string(site, provider):
    provider.replies["/userinfo"] = (401, b"")

    named = sign_in(site, provider, "x1/9=", upn="kim@hospital.example", groups="radiologists")
    assert named.identity() == ("kim@hospital.example", "reviewer")
    assert sign_in(site, provider, "nameless", groups="radiologists").identity() == ("nameless", "reviewer")


@pytest.mark.parametrize("method", ["basic", "basic without decoding"])
def test_a_client_may_be_basic_only_although_discovery_offers_more(site, provider, method):
    provider.client_method = method
    assert sign_in(site, provider, "lee", groups=["radiologists"]).identity() == ("lee", "reviewer")


def test_keycloak_roles_are_read_from_the_access_token(tmp_path, imagenet, migrated, provider):
    variables = variables_for(provider) | {"CXRWEB_OIDC_GROUPS_CLAIM": "realm_access.roles"}
    with web_only_site(tmp_path, imagenet, migrated, **variables) as site:
        provider.access_claims = {"aud": "account", "realm_access": {"roles": ["radiologists"]}}
        assert sign_in(site, provider, "max").identity() == ("max", "reviewer")

        provider.access_claims["sub"] = "someone else"
        assert_failed(sign_in(site, provider, "max"), Failure.NO_CLAIM, "realm_access.roles")


@pytest.mark.parametrize(
    ("path", "reply", "failure", "logged"),
    [
        (DISCOVERY, (200, {}), Failure.DISCOVERY, "missing required field `issuer`"),
        (DISCOVERY, (200, b""), Failure.DISCOVERY, "CXRWEB_OIDC_ISSUER"),
        (DISCOVERY, (200, []), Failure.DISCOVERY, "got `array`"),
        (DISCOVERY, (200, {"token_endpoint": "/token"}), Failure.DISCOVERY, "token_endpoint"),
        (DISCOVERY, (404, b"<html>Not found</html>"), Failure.DISCOVERY, "answered 404"),
        (DISCOVERY, (503, b""), Failure.UNREACHABLE, "answered 503"),
        ("/token", (400, {"error": "invalid_grant"}), Failure.CODE_REJECTED, "invalid_grant"),
        ("/token", (200, {"access_token": ACCESS_TOKEN}), Failure.TOKEN_REPLY, "has no id_token"),
        ("/token", (200, b"<html>"), Failure.TOKEN_REPLY, "has no access_token or id_token"),
        ("/token", (200, {"access_token": "a", "id_token": "b"}), Failure.ID_TOKEN, "Not enough segments"),
    ],
)
def test_a_bad_reply_is_named(site, provider, path, reply, failure, logged):
    provider.replies[path] = reply
    assert_failed(sign_in(site, provider, "ned", groups=["radiologists"]), failure, logged)


@pytest.mark.parametrize(
    ("given", "failure", "logged"),
    [
        ({"iss": "https://other.example"}, Failure.ID_TOKEN, "Invalid issuer"),
        ({"aud": "another client"}, Failure.ID_TOKEN, "Audience"),
        ({"sub": ""}, Failure.ID_TOKEN, "no subject"),
        ({"exp": 1}, Failure.CLOCK, "expired"),
        ({"callback": {"error": "invalid_scope"}}, Failure.REQUEST_REJECTED, "invalid_scope"),
        ({"callback": {"code": CODE, "state": "unknown"}}, Failure.EXPIRED, "matches no sign-in"),
    ],
)
def test_a_bad_token_or_callback_is_named(site, provider, given, failure, logged):
    assert_failed(sign_in(site, provider, "ned", groups=["radiologists"], **given), failure, logged)


def test_a_wrong_secret_is_named_without_being_logged(site, provider):
    provider.client_method = None
    assert_failed(sign_in(site, provider, "ned"), Failure.CLIENT_REJECTED, "invalid_client, AADSTS7000215")


def test_an_unknown_authority_is_told_from_an_outage(site, provider, tmp_path):
    closed = provider.discovery() | {"token_endpoint": f"https://127.0.0.1:{free_port()}/token"}
    provider.replies[DISCOVERY] = (200, closed)
    assert_failed(sign_in(site, provider, "ned"), Failure.UNREACHABLE, "ConnectionError")

    provider.authority = Authority(tmp_path)
    assert_failed(sign_in(site, provider, "ned"), Failure.CERTIFICATE, "CERTIFICATE_VERIFY_FAILED")


def test_a_deactivated_account_stays_out(site, provider):
    sign_in(site, provider, "oli", groups=["radiologists"])
    sql(site, "UPDATE classifier_user SET is_active = 0 WHERE username = 'oli'")
    assert_failed(sign_in(site, provider, "oli", groups=["radiologists"]), Failure.DEACTIVATED, "oli")
