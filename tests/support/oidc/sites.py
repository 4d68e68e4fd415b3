"""A site with single sign-on, and a workstation that uses it without running a browser."""

import re
import shutil
import sqlite3
from contextlib import closing, contextmanager

import requests

from tests.support.running import Api, Site
from tests.support.servers import until

LOGIN = "/accounts/oidc/sso/login/"


@contextmanager
def web_only_site(folder, imagenet, migrated, **variables):
    with Site(folder, imagenet, CXRWEB_OIDC_CLIENT_ID="cxrweb", **variables) as site:
        site.data.mkdir(mode=0o700)
        shutil.copy(migrated, site.data)
        server = site.start("web", "--port", site.port)
        until(lambda: site.answers("/healthz") or server.poll() is not None)
        assert server.poll() is None, site.log
        yield site


def sql(site, statement, *values):
    with closing(sqlite3.connect(site.data / "cxrweb.sqlite3", timeout=60)) as database, database:
        return database.execute(statement, values).fetchall()


class Workstation(requests.Session):
    def __init__(self, site):
        super().__init__()
        self.site, self.trust_env = site, False

    def request(self, method, url, **options):
        return super().request(method, url if "://" in url else self.site.url + url, timeout=120, **options)

    def submit(self, path, **fields):
        page = self.get("/account/").text
        csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page)[1]
        return self.post(path, fields | {"csrfmiddlewaretoken": csrf})

    def new_token(self):
        """Return an API client whose token was created without an expiry."""
        page = self.submit("/account/", name="script", lifetime="never").text
        return Api(self.site, re.search(r'id="new-token">(\w+)<', page)[1])

    def identity(self):
        """Return the signed-in user's name and role, or None."""
        reply = self.get("/api/v1/users/me/")
        return (reply.json()["username"], reply.json()["role"]) if reply.ok else None
