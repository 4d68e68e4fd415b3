"""Brings the database and the shipped model up to date, so that no command needs a set-up step."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from classifier.models import ModelVersion, SiteSettings
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.services.versions import registry

ADVISORY_LOCK = 0x435852


@contextmanager
def install_lock() -> Iterator[None]:
    """Keeps out other processes that start at the same moment, on any machine."""
    if connection.vendor == "sqlite":
        with FileLock(settings.DATA_DIR / "install.lock"):
            yield
        return
    # A transaction's lock, on a connection of its own: PgBouncer would lose track of a session's.
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as own, own.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [ADVISORY_LOCK])
        yield


def migrate() -> None:
    with install_lock():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        SiteSettings.load()


def install_shipped_model() -> None:
    """An upgrade's model is listed beside the active one, for an admin to choose."""
    with install_lock():
        shipped = registry.install(Bundle.open(DEFAULT_BUNDLE), ModelVersion.Origin.SHIPPED)
        if not ModelVersion.objects.filter(active=True).exists():
            registry.activate(None, shipped)
