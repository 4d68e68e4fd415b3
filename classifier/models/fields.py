from typing import Any

from django.db import models

from classifier.identifiers import fold


class KeyedForeignKey(models.ForeignKey):
    """Its column is `<name>_key`, which leaves `patient_id` to mean what it does in a hospital."""

    def get_attname(self) -> str:
        return f"{self.name}_key"


class FoldedField(models.TextField):
    """Other fields' text without case or accents, for search. Neither database folds all scripts itself."""

    def __init__(self, *, of: tuple[str, ...], **options: Any) -> None:
        self.of = of
        super().__init__(**{"blank": True, "editable": False, **options})

    def deconstruct(self) -> Any:
        name, path, arguments, options = super().deconstruct()
        return name, path, arguments, {**options, "of": self.of}

    def pre_save(self, model_instance: models.Model, add: bool) -> str:
        return fold("\n".join(getattr(model_instance, name) for name in self.of))
