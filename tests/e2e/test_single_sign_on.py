import json
import re
import shutil
import subprocess

import pytest
import requests

from tests.support.running import PASSWORD
from tests.support.servers import QUIET, ROOT, free_port, listens, program, until


@pytest.fixture
def site(new_site, tmp_path):
    port = free_port()
    site = new_site(
        CXRWEB_OIDC_ISSUER=f"http://127.0.0.1:{port}",
        CXRWEB_OIDC_CLIENT_ID="cxrweb",
        CXRWEB_OIDC_CLIENT_SECRET="a test secret",
        CXRWEB_OIDC_ADMIN_GROUPS="PACS admins",
        CXRWEB_OIDC_REVIEWER_GROUPS="radiologists, residents",
    ).serve("--no-worker")
    shutil.copy(ROOT / "tests" / "support" / "oidc" / "provider.mjs", tmp_path)
    install = [
        program("npm"),
        "install",
        "--prefix",
        ".",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "oidc-provider@8",
    ]
    subprocess.run(install, cwd=tmp_path, check=True, **QUIET)
    callback = f"{site.url}/accounts/oidc/sso/login/callback/"
    site.provider = subprocess.Popen(
        [program("node"), "provider.mjs", str(port), callback], cwd=tmp_path, **QUIET
    )
    until(lambda: listens(port))
    yield site
    site.provider.kill()
    site.provider.wait()


def test_groups_decide_who_gets_in_and_as_what(site, tmp_path, visit):
    def sign_in(name, *groups):
        """Without a browser, since the provider's own pages ask another host for fonts."""
        (tmp_path / "groups.json").write_text(json.dumps({name: groups}))
        session = requests.Session()
        session.trust_env = False
        door = session.get(f"{site.url}/cases/?sex=F").text
        reply = session.get(site.url + re.search(r'href="(/accounts/oidc[^"]+)"', door)[1])
        for step in ({"prompt": "login", "login": name, "password": PASSWORD}, {"prompt": "consent"}):
            reply = session.post(reply.url, step)
        return session, reply

    def roles():
        return site.query("print(*(f'{user}={user.role}' for user in User.objects.all()))")

    site.add_person("ada", "admin")
    stranger = sign_in("sam", "porters")[1]
    assert (stranger.status_code, "in no group" in stranger.text) == (403, True)
    assert sign_in("ben", "residents", "PACS admins")[1].url == f"{site.url}/cases/?sex=F"
    sign_in("ada", "residents")
    assert roles() == "ada=admin ada-2=reviewer ben=admin"

    ben = sign_in("ben", "radiologists")[0]
    assert [ben.get(f"{site.url}/{page}/").status_code for page in ("dashboard", "users")] == [200, 403]
    assert sign_in("ben")[1].status_code == 403
    assert "/login/" in ben.get(f"{site.url}/dashboard/").url
    assert ben.get(f"{site.url}/accounts/oidc/sso/login/callback/?code=1&state=2").status_code == 403

    site.provider.kill()
    site.provider.wait()
    assert "cannot be reached" in ben.get(f"{site.url}/accounts/oidc/sso/login/").text
    page = visit(site, "ada")
    page.goto("/audit/")
    assert page.get_by_role("row").filter(has_text="By OpenID Connect").count() == 6
