import csv
import secrets
import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from classifier.labels import LABELS
from tests.support import databases, phantom, servers
from tests.support.browsing import Visitor, launch_chromium
from tests.support.running import UNGATED, Site


@pytest.fixture(scope="session")
def postgres():
    with closing(servers.Postgres(fsync=False)) as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with closing(servers.S3()) as server:
        yield server


@pytest.fixture
def redis():
    with closing(servers.Redis()) as server:
        yield server


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "cxrweb.sqlite3"
    path.write_bytes(databases.sqlite_file())
    return path


@pytest.fixture(scope="session")
def migrated_on_postgres(postgres):
    return databases.postgres_template(postgres)


@pytest.fixture
def new_site(request, tmp_path, imagenet):
    """Make a site on a stack: embedded, redis (with SQLite) or hospital (PostgreSQL, Redis and S3).

    It starts with a migrated database and cached ImageNet weights. It starts from nothing instead if it is
    `bare`, or has the launcher of another release or installation.
    """
    with ExitStack() as sites:

        def make(stack="embedded", bare=False, **variables):
            is_prepared = variables.get("launcher", UNGATED) == UNGATED and not bare
            if stack != "embedded":
                variables["REDIS_URL"] = request.getfixturevalue("redis").url
            if stack == "hospital":
                server = request.getfixturevalue("postgres")
                template = [databases.postgres_template(server)] if is_prepared else []
                variables["DATABASE_URL"] = server.new_database(*template)
                variables |= request.getfixturevalue("s3").new_bucket()
            site = sites.enter_context(Site(tmp_path / secrets.token_hex(3), imagenet, **variables))
            if is_prepared:
                site.data.mkdir(mode=0o700)
            if is_prepared and "CXRWEB_IMAGENET_DIR" not in variables:
                (weights := site.data / "cache" / "imagenet").mkdir(parents=True)
                (weights / imagenet.name).symlink_to(imagenet)
            if is_prepared and "DATABASE_URL" not in variables:
                shutil.copy(request.getfixturevalue("migrated"), site.data)
            return site

        yield make


@pytest.fixture(scope="session")
def labelled_films():
    """Return (name, bytes, label) for real X-rays if ../shared is present, and otherwise for phantoms."""
    folder = servers.SHARED / "data" / "full_size"
    if not folder.is_dir():
        return [(f"{n}.png", phantom.png(phantom.chest(n)), LABELS[n % 3]) for n in range(30)]
    rows = csv.DictReader((folder / "manifest.csv").read_text().splitlines())
    return [(row["file"], (folder / row["file"]).read_bytes(), row["label"]) for row in rows]


@pytest.fixture(scope="package")
def chromium():
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        yield browser


@pytest.fixture
def visit(chromium):
    """Yield a function that opens a site in a new browser profile.

    A script error or a request to another host fails the test.
    """
    visitors = []

    def open_site(site, name=None):
        visitors.append(Visitor(chromium, site))
        return visitors[-1].sign_in(name) if name else visitors[-1].page

    yield open_site
    for visitor in visitors:
        visitor.page.context.close()
    assert [fault for visitor in visitors for fault in visitor.faults] == []
