"""Single sign-on against a real OpenID provider. The tests share one site, and each has its own users."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack
from urllib.parse import urljoin

import pytest

from tests.support.oidc.sites import LOGIN, Workstation, sql, web_only_site
from tests.support.running import PASSWORD
from tests.support.servers import QUIET, ROOT, free_port, listens, program, until

ADMINS = "CN=PACS admins,OU=Groups,DC=hospital"


@pytest.fixture(scope="module")
def site(tmp_path_factory, imagenet, migrated):
    folder, port = tmp_path_factory.mktemp("provider"), free_port()
    shutil.copy(ROOT / "tests" / "support" / "oidc" / "provider.mjs", folder)
    options = ["--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run([program("npm"), "install", *options, "oidc-provider@8"], cwd=folder, check=True, **QUIET)
    variables = {
        "CXRWEB_OIDC_ISSUER": f"http://127.0.0.1:{port}",
        "CXRWEB_OIDC_CLIENT_SECRET": "a test secret",
        "CXRWEB_OIDC_ADMIN_GROUPS": ADMINS,
        "CXRWEB_OIDC_REVIEWER_GROUPS": "radiologists, residents",
    }
    with ExitStack() as running:
        site = running.enter_context(web_only_site(folder, imagenet, migrated, **variables))
        command = [program("node"), "provider.mjs", str(port), f"{site.url}{LOGIN}callback/"]
        provider = running.enter_context(subprocess.Popen(command, cwd=folder, **QUIET))
        running.callback(provider.kill)
        until(lambda: listens(port))
        yield site


def sign_in(site, name, *groups, at=None):
    """Fill in the provider's forms over HTTP, since in a browser they would load fonts from another host."""
    (site.folder / "groups.json").write_text(json.dumps({name: groups}))
    workstation = at or Workstation(site)
    page = workstation.get("/cases/?sex=F").text
    reply = workstation.get(re.search(r'href="(/accounts/oidc[^"]+)"', page)[1])
    while not reply.url.startswith(site.url):
        fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', reply.text))
        action = urljoin(reply.url, re.search(r'<form[^>]* action="([^"]+)"', reply.text)[1])
        reply = workstation.post(action, fields | {"login": name, "password": PASSWORD})
    workstation.reply = reply
    return workstation


def test_groups_decide_the_role_and_may_have_commas_in_their_names(site):
    ben = sign_in(site, "ben", "residents", ADMINS)
    assert (ben.reply.url, ben.identity()) == (f"{site.url}/cases/?sex=F", ("ben", "admin"))
    assert sign_in(site, "sam", "OU=Groups", "CN=PACS admins").identity() is None

    ben.submit("/users/", username="ada", role="clinician", password1=PASSWORD, password2=PASSWORD)
    assert sign_in(site, "ada", "residents").identity() == ("ada-2", "reviewer")
    sign_in(site, "ben", "radiologists")
    assert ben.identity() == ("ben", "reviewer")


def test_the_next_person_at_a_workstation_is_asked_who_they_are(site):
    workstation = sign_in(site, "cara", "radiologists")
    workstation.submit("/logout/")

    for link in (LOGIN, f"{LOGIN}?auth_params=prompt%3Dnone"):
        assert 'name="password"' in workstation.get(link).text
        assert workstation.identity() is None
    assert sign_in(site, "dev", "residents", at=workstation).identity() == ("dev", "reviewer")


def test_sessions_and_tokens_last_a_bounded_time_after_a_sign_in(site):
    eve = sign_in(site, "eve", "radiologists")
    api = eve.new_token()

    def session_end():
        query = "SELECT expire_date FROM django_session WHERE session_key = ?"
        return sql(site, query, eve.cookies["sessionid"])[0][0]

    at_sign_in = session_end()
    assert "no password in CXRweb" in eve.get("/account/password/").text  # A message modifies the session.
    assert session_end() == at_sign_in

    assert api.get("users/me/").ok
    sql(site, "UPDATE classifier_user SET last_login = datetime('now', '-8 days') WHERE username = 'eve'")
    refused = api.get("users/me/")
    assert (refused.status_code, "signs in to CXRweb again" in refused.text) == (401, True)
    sign_in(site, "eve", "radiologists")
    assert api.get("users/me/").ok


def test_the_only_admin_loses_the_role_and_the_site_can_get_another(site):
    fay = sign_in(site, "fay", ADMINS)
    api = fay.new_token()
    assert api.get("users/").ok
    log_before = site.log

    assert sign_in(site, "fay", "radiologists").identity() == ("fay", "reviewer")
    assert api.get("users/").status_code == 403
    assert "removed the last admin" in site.log.removeprefix(log_before)

    sign_in(site, "fay", ADMINS)
    removed = sign_in(site, "fay")
    assert (removed.reply.status_code, fay.identity(), api.get("users/me/").status_code) == (403, None, 401)
    assert "cxrweb add_user NAME --role admin" in removed.get("/login/").text
    assert removed.get(site.setup_link).status_code == 404
    assert sign_in(site, "gus", ADMINS).identity() == ("gus", "admin")
    sign_in(site, "gus")


def test_a_refusal_is_explained_to_the_user_and_in_the_log(site):
    porter = sign_in(site, "hal", "porters")
    assert (porter.reply.status_code, "in no group that may use" in porter.reply.text) == (403, True)
    assert "hal is in no group that has a role. Their groups include: ['porters']" in site.log

    assert "was already used" in porter.get(porter.reply.url).text
    assert "was cancelled" in porter.get(porter.get(LOGIN).url + "/abort").text
    assert "(denied): The provider refused the sign-in (access_denied)" in site.log
    assert sql(site, "SELECT 1 FROM classifier_auditevent WHERE detail LIKE 'By OpenID Connect: hal %'")
