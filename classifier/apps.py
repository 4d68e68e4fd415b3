from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate


def _without_jit(connection: Any, **_: Any) -> None:
    """Turn off PostgreSQL's JIT compiler, since compiling a page's query takes longer than running it."""
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")


def _analyse_again(plan: Any = None, **_: Any) -> None:
    """Renew SQLite's planner statistics, which it drops for every table that a migration rebuilds."""
    from classifier.services.worker import upkeep  # Models cannot be imported while the app is loading.

    if any(each.app_label == "classifier" and not is_undone for each, is_undone in plan or []):
        upkeep.forget_statistics()
        upkeep.refresh_statistics()


class ClassifierConfig(AppConfig):
    name = "classifier"

    def ready(self) -> None:
        connection_created.connect(_without_jit)
        post_migrate.connect(_analyse_again, sender=self)
