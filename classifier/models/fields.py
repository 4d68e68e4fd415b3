from typing import Any

from django.db import models

from classifier.identifiers import fold


class KeyedForeignKey(models.ForeignKey):
    """A foreign key whose column is `<name>_key`, so that `patient_id` can mean the hospital's patient id."""

    def get_attname(self) -> str:
        return f"{self.name}_key"


class FoldedField(models.TextField):
    """A copy of other fields' text without letter case or accents, for searching.

    Neither SQLite nor PostgreSQL can do this normalisation for all writing systems.
    """

    def __init__(self, *, of: tuple[str, ...], **options: Any) -> None:
        self.of = of
        super().__init__(**{"blank": True, "editable": False, **options})

    def deconstruct(self) -> Any:
        name, path, arguments, options = super().deconstruct()
        return name, path, arguments, {**options, "of": self.of}

    def pre_save(self, model_instance: models.Model, add: bool) -> str:
        return fold("\n".join(getattr(model_instance, name) for name in self.of))
