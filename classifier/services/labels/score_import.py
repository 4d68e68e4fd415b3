"""Imports another model's scores from a sheet. They become a model version, and never a reference."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import nullcontext

from classifier.labels import CLASSES, LABELS, label_of
from classifier.model_kinds import ImportedClasses, ImportedScores
from classifier.models import Action, Case, Finding, ModelVersion, Prediction, Score, User
from classifier.services import blinding
from classifier.services.labels import planning
from classifier.services.labels.label_import import finding_names
from classifier.services.labels.planning import Effect, Part, PlannedRow
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.sheets.label_sheets import SheetRow
from classifier.sheets.score_sheets import OutsideModel, ScoreSheet, Target
from classifier.sheets.tables import squeeze

NAME = re.compile(r"\w([\w .+()-]{0,118}[\w)])?")
# A validation's report and export list models beside readers, who are called "Reader 1" and so on.
READER_NAME = re.compile(r"reader\d+")
DEFAULT_THRESHOLD = 0.5
SCORE = "score"
PROBABILITIES = [f"p_{label}" for label in LABELS]
DIFFERS = (
    "This case already has a different score from this model. "
    "A stored score never changes, so import the sheet under a new name."
)
HIDDEN = "This case already has a score from this model. It is not compared until you have read the case."


def outside_model(
    name: str, targets: Sequence[str], thresholds: Sequence[float | None], out_of: float
) -> OutsideModel:
    """Check and describe a model. Its thresholds are on the sheet's scale, in the order of its targets.

    A threshold that is not given is the one that the model already has, or else half of `out_of`.
    """
    names, codes = finding_names(), [code for code in targets if code]
    given = list(thresholds) if any(each is not None for each in thresholds) else [None] * len(codes)
    if not NAME.fullmatch(name):
        raise Refusal("A model's name can have up to 120 letters, digits, spaces and the signs . + - ( ).")
    if READER_NAME.fullmatch(squeeze(name)):
        raise Refusal(f"Reports use names such as “{name}” for their readers. Choose another name.")
    if unknown := [code for code in codes if code not in names]:
        raise Refusal(f"'{unknown[0]}' is not the code of a finding. Choose from {', '.join(names)}.")
    if len(set(codes)) < len(codes):
        raise Refusal("A finding is given twice. Give each finding once.")
    if given and not codes:
        raise Refusal("A threshold needs a target. A model that gives three probabilities has no threshold.")
    if len(given) != len(codes):
        raise Refusal("Give one threshold for each target, in the same order.")
    if not 0 < out_of < 1e9 or not all(each is None or 0 <= each <= out_of for each in given):
        raise Refusal("A threshold must lie between 0 and the highest possible score.")
    known = ModelVersion.objects.filter(name=name).values_list("thresholds", flat=True).first() or {}
    shares = [
        known.get(code, DEFAULT_THRESHOLD) if each is None else round(each / out_of, 12)
        for code, each in zip(codes, given, strict=True)
    ]
    standard = {
        code: list(filter(None, others))
        for code, *others in Finding.objects.values_list("code", "snomed_code", "radlex_code")
    }
    chosen = [
        Target(code, names[code], share, standard[code]) for code, share in zip(codes, shares, strict=True)
    ]
    model = OutsideModel(name, chosen, out_of)
    _stored_version(model)
    return model


def _stored_version(model: OutsideModel) -> ModelVersion | None:
    """Return the version of this name, if there is one. Raise `Refusal` if the model cannot extend it."""
    if not (known := ModelVersion.objects.filter(name=model.name).first()):
        return None
    if not known.kind.takes_sheets:
        raise Refusal(
            f"{model.name} is the name of an installed or vendor's model. Choose a new name."
        )
    if known.gives_classes == bool(model.targets):
        kind = "three probabilities" if known.gives_classes else "a score for each finding"
        raise Refusal(f"{model.name} was imported with {kind}. Import the same kind, or choose a new name.")
    for target in model.targets:
        if (threshold := known.thresholds.get(target.code, target.threshold)) != target.threshold:
            raise Refusal(
                f"{model.name} already has the threshold {threshold * model.out_of:g} for {target.name}, "
                "and a threshold never changes. Use that threshold, or choose a new name."
            )
    return known


def _values_of(model: OutsideModel, row: SheetRow) -> dict[str | None, str]:
    """Return a row's scores as JSON, by finding. The three probabilities are one value, under None."""
    if not model.targets:
        scores = [score or 0.0 for score in row.scores]
        return {None: json.dumps([score / sum(scores) for score in scores])} if scores else {}
    pairs = zip(model.targets, row.scores, strict=False)
    return {target.code: json.dumps(score) for target, score in pairs if score is not None}


def _stored_values(version: ModelVersion, planned: Sequence[PlannedRow]) -> dict[tuple[int, str | None], str]:
    stored: dict[tuple[int, str | None], str] = {}
    for keys in planning.case_keys(planned):
        predictions = version.predictions.filter(case__in=keys).values_list("case", *PROBABILITIES)
        stored |= {(case, None): json.dumps(values) for case, *values in predictions}
        scores = version.scores.filter(case__in=keys).values_list("case", "finding", "value")
        stored |= {(case, finding): json.dumps(value) for case, finding, value in scores}
    return stored


def preview(user: User | None, sheet: ScoreSheet) -> list[PlannedRow]:
    version, targets = _stored_version(sheet.model), [each.code for each in sheet.model.targets] or [CLASSES]
    with blinding.disclosing_confirmed(user, *targets) if user else nullcontext():
        planned = planning.match(user, sheet.rows)
        stored = _stored_values(version, planned) if version else {}

    def part(case: Case, finding: str | None, value: str) -> Part:
        if (case.pk, finding) not in stored:
            return Part(case, SCORE, value, Effect.NEW, "", finding)
        if not case.is_open:
            return Part(case, SCORE, value, Effect.SAME, HIDDEN, finding)
        if stored[case.pk, finding] == value:
            return Part(case, SCORE, value, Effect.SAME, "", finding)
        return Part(case, SCORE, value, Effect.CONFLICT, DIFFERS, finding)

    def parts_of(row: SheetRow, case: Case) -> list[Part]:
        return [part(case, finding, value) for finding, value in _values_of(sheet.model, row).items()]

    planning.add_parts(user, planned, parts_of)
    for each in planned:
        if each.cases and not each.parts:
            each.fate, each.why = Effect.IGNORED, "This row has no score."
    return planned


def write(user: User | None, model: OutsideModel, planned: Sequence[PlannedRow]) -> None:
    for chunk in planning.writes_of(planned):
        _write(user, model, chunk)


@case_lock()
def _write(user: User | None, model: OutsideModel, parts: Sequence[Part]) -> None:
    version = _saved_version(user, model, {part.finding for part in parts})
    cases = Case.objects.in_bulk({part.case.pk for part in parts})
    predictions, scores = [], []
    for part in parts:
        value, result = json.loads(part.value), {"case_id": part.case.pk, "version": version}
        if part.case.pk not in cases:
            part.become(Effect.CONFLICT, "The case has just been erased or joined to another. Import again.")
        elif part.finding:
            positive = value >= version.thresholds[part.finding]
            scores.append(Score(**result, finding_id=part.finding, value=value, positive=positive))
        else:
            result |= dict(zip(PROBABILITIES, value, strict=True))
            predictions.append(
                Prediction(**result, label=label_of(value), uncertain=False, engine="imported")
            )
    Prediction.objects.bulk_create(predictions, ignore_conflicts=True)
    Score.objects.bulk_create(scores, ignore_conflicts=True)
    audit.record_each(user, Action.IMPORTED, cases.values(), f"A score of {version}")
    if user:  # Whoever holds a case's score cannot read it blind.
        blinding.expose(user, cases.values())


def _saved_version(user: User | None, model: OutsideModel, scored: set[str | None]) -> ModelVersion:
    """Create the model's version or extend it, so that it has a threshold for each scored finding."""
    thresholds = {target.code: target.threshold for target in model.targets if target.code in scored}
    if not (version := _stored_version(model)):
        # The checksum identifies the version in reports, so a finding that is added later leaves it alone.
        first = min(thresholds, default="")
        defining = {"name": model.name, "target": first, "threshold": thresholds.get(first)}
        version = ModelVersion.objects.create(
            name=model.name,
            checksum=hashlib.sha256(json.dumps(defining).encode()).hexdigest(),
            origin=ModelVersion.Origin.IMPORTED,
            kind_code=(ImportedScores if model.targets else ImportedClasses).code,
            thresholds=thresholds,
            manifest={},
            file_names=[],
        )
        audit.record(user, Action.CHANGED_MODEL, detail=version.get_origin_display(), version=version)
    elif added := sorted(thresholds.keys() - version.thresholds.keys()):
        version.thresholds |= thresholds
        version.save(update_fields=["thresholds"])
        detail = f"Added imported scores for {', '.join(added)}"
        audit.record(user, Action.CHANGED_MODEL, detail=detail, version=version)
    return version
