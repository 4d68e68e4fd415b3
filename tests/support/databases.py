"""Empty, migrated databases that tests copy, because migrating one takes several seconds.

They are cached on disk for all pytest processes and later runs. The cache key covers the files that
determine the schema, so changing a migration or a model makes the next run migrate again.
"""

import hashlib
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock

from tests.support.running import Site
from tests.support.servers import ROOT

CACHE = ROOT / ".pytest_cache" / "databases"
# Migrations import fields and helpers, and Django adds a content type and permissions for each model.
SCHEMA_SOURCES = (
    "classifier/migrations/**/*.py",
    "classifier/models/**/*.py",
    "classifier/*.py",
    "cxrweb/settings/*.py",
    "tests/support/databases.py",
)


def schema_key(root=ROOT):
    """Return a hash of the schema's source files and of the installed packages' versions."""
    files = sorted(path for pattern in SCHEMA_SOURCES for path in root.glob(pattern))
    sources = [(str(path.relative_to(root)), path.read_bytes()) for path in files]
    packages = sorted(f"{each.name}=={each.version}" for each in distributions())
    return hashlib.sha256(repr((sources, packages)).encode()).hexdigest()


def _cached(kind, build):
    """Return the bytes that `build` returns, calling it only if the cache has none for this schema."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{kind}.lock"):
        path = CACHE / f"{kind}.{schema_key()}.data"
        if not path.exists():
            for outdated in CACHE.glob(f"{kind}.*.data"):
                outdated.unlink()
            (draft := CACHE / f"{kind}.partial").write_bytes(build())
            draft.replace(path)
        return path.read_bytes()


def _migrate(**variables):
    """Run `cxrweb migrate` on a new site, and return the content of its SQLite file."""
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder), imagenet=Path(folder, "unused"), **variables)
        site.run("migrate")
        return (site.data / "cxrweb.sqlite3").read_bytes()


@cache
def sqlite_file():
    """Return the content of a migrated SQLite database file."""
    return _cached(f"sqlite-{sqlite3.sqlite_version}", _migrate)


def sqlite_in_memory(uri):
    """Fill a shared in-memory database, which lasts until the returned connection is closed."""
    memory = sqlite3.connect(uri, uri=True)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "migrated.sqlite3")).write_bytes(sqlite_file())
        with closing(sqlite3.connect(path)) as source:
            source.backup(memory)
    return memory


@cache
def postgres_template(server):
    """Return the URL of a migrated database on this server, to pass to `server.new_database`."""

    def migrate_and_dump():
        _migrate(DATABASE_URL=(url := server.new_database()))
        return server.dump(url)

    template = server.new_database()
    server.load(template, _cached(f"postgresql-{server.version}", migrate_and_dump))
    return template
