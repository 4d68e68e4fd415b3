from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created


def _without_jit(connection: Any, **_: Any) -> None:
    """Stop PostgreSQL from compiling queries, which takes far longer than reading one page of a list."""
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")


class ClassifierConfig(AppConfig):
    name = "classifier"

    def ready(self) -> None:
        connection_created.connect(_without_jit)
