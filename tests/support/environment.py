"""A pytest plugin that loads before Django's settings, so that tests cannot reach a real site's data."""

import atexit
import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import settings

from tests.support import servers

for name in set(os.environ) - {"CXRWEB_IMAGENET_DIR"}:
    if name.startswith(("DATABASE_URL", "REDIS_URL", "CXRWEB_", "AWS_")):
        del os.environ[name]
os.environ["CXRWEB_DATA_DIR"] = tempfile.mkdtemp(prefix="cxrweb-tests-")
atexit.register(shutil.rmtree, os.environ["CXRWEB_DATA_DIR"], ignore_errors=True)
# The tests already run one process per core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Playwright's event loop makes Django think that it is called from async code.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

# The server that --postgresql starts.
POSTGRES = pytest.StashKey[servers.Postgres]()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--postgresql", action="store_true", help="run the tests that use a database, on PostgreSQL"
    )
    parser.addoption(
        "--skip-nothing",
        action="store_true",
        help="fail any test that skips, unless it needs the missing ../shared folder",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    if early_config.known_args_namespace.postgresql:
        server = early_config.stash[POSTGRES] = servers.Postgres(fsync=False)
        early_config.add_cleanup(server.close)
        os.environ["DATABASE_URL"] = server.new_database()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "e2e" in item.path.parts:
            item.add_marker(pytest.mark.slow)
    if config.option.postgresql:
        items[:] = [item for item in items if {"db", "transactional_db"} & set(item.fixturenames)]


def pytest_collection_finish():
    """Stop the garbage collector from rescanning the modules and tests that last for the whole run."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.option.skip_nothing:
        excused = "shared" in str(report.longrepr) and not servers.SHARED.is_dir()
        if not excused:
            report.outcome, report.longrepr = "failed", f"--skip-nothing forbids this skip: {report.longrepr}"
    return report
