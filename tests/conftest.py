import os
from contextlib import closing
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.test import Client
from platformdirs import user_cache_path

from classifier.models import Role, SiteSettings, User
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.imagenet import WeightsUnavailable, ensure_imagenet
from classifier.network.scoring import Scorer
from classifier.services.monitoring import disk
from classifier.services.site import installation
from classifier.services.worker.process import WorkerOptions, WorkerProcess
from tests.support import databases, servers
from tests.support.environment import POSTGRES


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings, pytestconfig):
    """Start the test database as a copy of a migrated one, which leaves Django no migration to apply."""
    options = connection.settings_dict["TEST"]
    if server := pytestconfig.stash.get(POSTGRES, None):
        options["TEMPLATE"] = databases.postgres_template(server).rpartition("/")[2]
        yield
    else:
        options["NAME"] = "file:tests?mode=memory&cache=shared"
        with closing(databases.sqlite_in_memory(options["NAME"])):
            yield


@pytest.fixture(scope="session")
def imagenet():
    source = os.environ.get("CXRWEB_IMAGENET_DIR")
    try:
        return ensure_imagenet(user_cache_path("cxrweb-tests"), Path(source) if source else None)
    except WeightsUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def shared():
    return servers.SHARED if servers.SHARED.is_dir() else pytest.skip("../shared is absent")


@pytest.fixture(scope="session")
def corpus(shared):
    return shared / "data" / "corpus"


@pytest.fixture
def site(db, settings, tmp_path, request, monkeypatch):
    """Set up an empty site in this process, with its own file store."""
    # No lease, retry delay or worker's turn may run out because the machine is slow.
    settings.LEASE, settings.SCORING_TURN = timedelta(minutes=10), timedelta(minutes=5)
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    store = {**settings.STORAGES["default"], "OPTIONS": {"location": tmp_path / "files"}}
    settings.STORAGES = {**settings.STORAGES, "default": store}
    # No test in this process loses power, and flushing each file to disk is slow.
    monkeypatch.setattr(os, "fsync", lambda _: None)
    # The real disk's free space changes between requests, and may be low enough to raise an alert.
    ample = SimpleNamespace(free=1e12, total=2e12)
    monkeypatch.setattr(disk, "shutil", SimpleNamespace(disk_usage=lambda _: ample))
    if "transactional_db" not in request.fixturenames:
        # The test's transaction never commits, so run on-commit actions immediately.
        monkeypatch.setattr(transaction, "on_commit", lambda action: action())
    else:  # An earlier transactional test may have emptied every table.
        import_module("classifier.migrations.0022_fill_findings").add_findings(apps)
    return SiteSettings.load()


class Person(Client):
    """A test client that is signed in as a new user. Its session works for both pages and the API."""

    def __init__(self, name, role):
        super().__init__()
        self.user = User.objects.create(username=name, role=role)
        self.force_login(self.user, "django.contrib.auth.backends.ModelBackend")

    def text(self, path, data=None):
        response = self.get(path, data, follow=True)
        assert response.status_code == 200
        return response.getvalue().decode()

    def json(self, path, **parameters):
        response = self.get(f"/api/v1/{path}", parameters)
        assert response.status_code == 200, response.content
        return response.json()

    def read(self, case, label, note="", **findings):
        answer = {"label": label, "note": note, "findings": findings}
        return self.post(f"/api/v1/cases/{case.uuid}/reads/", answer, "application/json")


def person_fixture(name, role):
    return pytest.fixture(name=name)(lambda site: Person(name, role))


_clinician = person_fixture("clinician", Role.CLINICIAN)
_outsider = person_fixture("outsider", Role.CLINICIAN)
_reviewer = person_fixture("reviewer", Role.REVIEWER)
_colleague = person_fixture("colleague", Role.REVIEWER)
_admin = person_fixture("admin", Role.ADMIN)


@pytest.fixture
def two_reads(site):
    SiteSettings.objects.update(reads_required=2)


@pytest.fixture(scope="session")
def shipped_scorer(shipped, imagenet):
    return Scorer.load(shipped, imagenet, threads=1)


@pytest.fixture
def worker(site, settings, imagenet, shipped_scorer, monkeypatch):
    """Return a worker process with the built-in model. It does work only when the test calls it."""
    load = Scorer.load

    def load_unless_shipped(bundle, *options):
        is_shipped = bundle.checksum == shipped_scorer.bundle.checksum
        return shipped_scorer if is_shipped else load(bundle, *options)

    monkeypatch.setattr(Scorer, "load", load_unless_shipped)
    # The session has already checked these large files against their checksums.
    monkeypatch.setattr("classifier.services.worker.process.ensure_imagenet", lambda *_: imagenet)
    monkeypatch.setattr(installation, "Bundle", SimpleNamespace(open=lambda _: shipped_scorer.bundle))
    settings.IMAGENET_CACHE_DIR = imagenet.parent
    installation.install_shipped_model()
    process = WorkerProcess(WorkerOptions("test"))
    process.check_in()
    return process


@pytest.fixture(scope="session")
def shipped():
    return Bundle.open(DEFAULT_BUNDLE)
