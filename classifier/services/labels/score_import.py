"""Another model's scores from a sheet. They become a model version, and never a reference."""

import hashlib
import json
import re
from collections.abc import Sequence

from classifier.labels import LABELS, NORMAL, label_of
from classifier.models import Action, Case, ModelVersion, Prediction, User
from classifier.services import blinding
from classifier.services.labels import label_import
from classifier.services.labels.label_import import Effect, Part, PlannedRow
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.sheets.label_sheets import SheetRow
from classifier.sheets.score_sheets import OutsideModel, ScoreSheet

NAME = re.compile(r"\w([\w .+()-]{0,118}[\w)])?")
SCORE = "score"
DIFFERS = "It has another score from this model. A score is never changed: import under a new name."
HIDDEN = "It has a score from this model, which is not compared until you have read the case."


def outside_model(name: str, target: str, threshold: float | None, out_of: float) -> OutsideModel:
    """`threshold` is on the sheet's own scale."""
    if not NAME.fullmatch(name):
        raise Refusal("A model's name is up to 120 letters, digits, spaces and . + - ( ).")
    if not 0 < out_of < 1e9 or not (threshold is None or 0 <= threshold <= out_of):
        raise Refusal("The threshold must lie between 0 and what the scores are out of.")
    if threshold is not None and not target:
        raise Refusal("A threshold needs a target. Three probabilities take none.")
    known = ModelVersion.objects.filter(name=name).first()
    share = round(threshold / out_of, 12) if threshold is not None else (known and known.threshold) or 0.5
    model = OutsideModel(name, target, share, out_of)
    _version_of(model)
    return model


def _version_of(model: OutsideModel) -> ModelVersion:
    """Unsaved if it is new."""
    defining = {
        "name": model.name,
        "target": model.target,
        "threshold": model.threshold if model.target else None,
    }
    checksum = hashlib.sha256(json.dumps(defining).encode()).hexdigest()
    known = ModelVersion.objects.filter(name=model.name).first()
    if known and known.checksum != checksum:
        raise Refusal(
            f"{model.name} is another model, or has another target or threshold. Choose a new name."
        )
    imported = {"origin": ModelVersion.Origin.IMPORTED, "manifest": {}, "file_names": []}
    thresholds = {model.target: model.threshold} if model.target else {}
    return known or ModelVersion(checksum=checksum, name=model.name, thresholds=thresholds, **imported)


def _probabilities(model: OutsideModel, scores: Sequence[float]) -> list[float]:
    """One score is stored as its target's probability, with the rest under normal."""
    if not model.target:
        return [score / sum(scores) for score in scores]
    return [{NORMAL: 1 - scores[0], model.target: scores[0]}.get(label, 0.0) for label in LABELS]


def preview(user: User | None, sheet: ScoreSheet) -> list[PlannedRow]:
    stored = Prediction.objects.filter(version=_version_of(sheet.model).pk or 0)
    known = {
        case: scores for case, *scores in stored.values_list("case", *(f"p_{label}" for label in LABELS))
    }

    def parts_of(row: SheetRow, case: Case) -> list[Part]:
        if not row.scores:
            return []
        probabilities, effect, message = _probabilities(sheet.model, row.scores), Effect.NEW, ""
        if case.pk in known and user and not case.is_open:
            effect, message = Effect.SAME, HIDDEN
        elif case.pk in known:
            effect, message = (
                (Effect.SAME, "") if known[case.pk] == probabilities else (Effect.CONFLICT, DIFFERS)
            )
        return [Part(case, SCORE, json.dumps(probabilities), effect, message)]

    planned = label_import.plan(user, sheet.rows, parts_of)
    for each in planned:
        if each.cases and not each.parts:
            each.fate, each.why = Effect.IGNORED, "It has no score."
    return planned


def apply(user: User | None, sheet: ScoreSheet, previewed: str = "") -> list[PlannedRow]:
    planned = preview(user, sheet)
    for chunk in label_import.writes_of(planned, previewed):
        _write(user, sheet.model, chunk)
    return planned


@case_lock()
def _write(user: User | None, model: OutsideModel, parts: Sequence[Part]) -> None:
    if not (version := _version_of(model)).pk:
        version.save()
        audit.record(user, Action.CHANGED_MODEL, detail=version.get_origin_display(), version=version)
    cases = Case.objects.in_bulk([part.case.pk for part in parts])
    predictions = []
    for part in parts:
        if part.case.pk not in cases:
            part.effect, part.message = (
                Effect.CONFLICT,
                "The case has just been erased or joined. Import again.",
            )
            continue
        probabilities = dict(zip(LABELS, json.loads(part.value), strict=True))
        if model.target:
            label = model.target if probabilities[model.target] >= model.threshold else NORMAL
        else:
            label = label_of(list(probabilities.values()))
        scores = {f"p_{each}": probability for each, probability in probabilities.items()}
        predictions.append(
            Prediction(
                case=part.case, version=version, label=label, uncertain=False, engine="imported", **scores
            )
        )
    Prediction.objects.bulk_create(predictions, ignore_conflicts=True)
    audit.record_each(user, Action.IMPORTED, cases.values(), f"A score of {version}")
    if user:  # Whoever holds a film's score cannot read it blind.
        blinding.expose(user, cases.values())
