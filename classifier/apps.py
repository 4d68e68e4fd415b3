from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created


def _without_jit(connection: Any, **_: Any) -> None:
    """Turn off PostgreSQL's JIT compiler, since compiling a page's query takes longer than running it."""
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")


class ClassifierConfig(AppConfig):
    name = "classifier"

    def ready(self) -> None:
        connection_created.connect(_without_jit)
