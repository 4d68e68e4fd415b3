"""Migrates the database and installs the built-in model, so that no command needs a separate setup step."""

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
    """Hold a lock that stops processes on any machine from migrating or installing at the same time."""
    if connection.vendor == "sqlite":
        with FileLock(settings.DATA_DIR / "install.lock"):
            yield
        return
    # Use a transaction-level lock on a separate connection, because PgBouncer does not preserve session-level
    # locks.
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
    """Install the built-in model, and activate it if no version is active.

    After an upgrade, the new model is listed beside the active one, and an admin decides whether to activate
    it.
    """
    with install_lock():
        shipped = registry.install(Bundle.open(DEFAULT_BUNDLE), ModelVersion.Origin.SHIPPED)
        if not ModelVersion.objects.filter(active=True).exists():
            registry.activate(None, shipped)
