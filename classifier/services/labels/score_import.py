"""Imports another model's scores from a sheet. They are stored under a model version, never as labels."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from classifier.labels import CLASSES, LABELS, label_of
from classifier.models import Action, Case, ModelVersion, Prediction, Score, User
from classifier.services import blinding
from classifier.services.labels import outside_models, planning
from classifier.services.labels.planning import Effect, Part, PlannedRow
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.versions import imported
from classifier.sheets.label_sheets import SheetRow
from classifier.sheets.score_cells import FAILED
from classifier.sheets.score_models import OutsideModel
from classifier.sheets.score_sheets import ScoreSheet

SCORE = "score"
PROBABILITIES = [f"p_{label}" for label in LABELS]
DIFFERS = (
    "This case already has a different score from this model. Import the sheet under a new name, "
    "or ask an admin to import it as a correction."
)
HIDDEN = "This case already has a score from this model. It is not compared until you have read the case."
HAS_A_SCORE = "The model failed here, but it also has a score for this image, which is kept."
ONLY_ADMINS = "Only an admin can replace stored scores."


def _as_text(value: float | None, answer: str) -> str:
    """Return a finding's result in the form in which sheets and stored scores are compared."""
    return answer if value is None else json.dumps(value)


def _new_parts(model: OutsideModel, row: SheetRow, case: Case) -> Iterator[Part]:
    """Yield a part for each of a row's results. The three probabilities are one part, without a finding."""
    if row.results and not model.targets:
        yield Part(case, SCORE, json.dumps(row.probabilities), Effect.NEW)
    for target, result in zip(model.targets, row.results, strict=False):
        if result:
            text = _as_text(result.value, result.answer)
            yield Part(case, SCORE, text, Effect.NEW, finding=target.code, result=result)


def _stored_values(version: ModelVersion, planned: Sequence[PlannedRow]) -> dict[tuple[int, str | None], str]:
    stored: dict[tuple[int, str | None], str] = {}
    for keys in planning.case_keys(planned):
        predictions = version.predictions.filter(case__in=keys).values_list("case", *PROBABILITIES)
        stored |= {(case, None): json.dumps(values) for case, *values in predictions}
        scores = version.scores.filter(case__in=keys).values_list("case", "finding", "value", "answer")
        stored |= {(case, finding): _as_text(value, answer) for case, finding, value, answer in scores}
    return stored


def _compared(part: Part, stored: str | None, replace: bool) -> tuple[Effect, str]:
    """Return the effect of a part on the stored result, and a message.

    Neither reveals a result that is hidden from the user.
    """
    if stored is None or (stored == FAILED != part.value and not part.case.is_open):
        return Effect.NEW, ""
    if not part.case.is_open:
        return (Effect.CHANGE, "Replaces the stored score.") if replace else (Effect.SAME, HIDDEN)
    if stored == part.value:
        return Effect.SAME, ""
    if stored == FAILED:
        return Effect.CHANGE, "Replaces a failure of the model."
    if replace:
        return Effect.CHANGE, "Replaces the stored score."
    return (Effect.IGNORED, HAS_A_SCORE) if part.value == FAILED else (Effect.CONFLICT, DIFFERS)


def preview(user: User | None, sheet: ScoreSheet) -> list[PlannedRow]:
    model = sheet.model
    if model.replace and user and not user.is_admin:
        raise Refusal(ONLY_ADMINS)
    version, targets = (
        outside_models.stored_version(model),
        [each.code for each in model.targets] or [CLASSES],
    )
    with blinding.disclosing_confirmed(user, *targets) if user else nullcontext():
        planned = planning.match(user, sheet.rows)
        stored = _stored_values(version, planned) if version else {}
    new = {
        (each.row.number, case.pk): list(_new_parts(model, each.row, case))
        for each in planned
        for case in each.cases
    }
    answered = {
        (part.case.pk, part.finding) for parts in new.values() for part in parts if part.value != FAILED
    }

    def parts_of(row: SheetRow, case: Case) -> list[Part]:
        # A failure is dropped if another row has a score for the image, as when a vendor retried it.
        parts = new[row.number, case.pk]
        parts = [part for part in parts if part.value != FAILED or (case.pk, part.finding) not in answered]
        for part in parts:
            part.become(*_compared(part, stored.get((case.pk, part.finding)), model.replace))
        return parts

    planning.add_parts(user, planned, parts_of)
    for each in planned:
        if each.cases and not each.parts:
            each.fate, each.why = (
                Effect.IGNORED,
                HAS_A_SCORE if each.row.results else "This row has no score.",
            )
    return planned


def write(user: User | None, model: OutsideModel, planned: Sequence[PlannedRow]) -> None:
    for chunk in planning.writes_of(planned):
        _write(user, model, chunk)


@case_lock()
def _write(user: User | None, model: OutsideModel, parts: Sequence[Part]) -> None:
    version = outside_models.saved_version(user, model, {part.finding for part in parts})
    cases = Case.objects.in_bulk({part.case.pk for part in parts})
    for part in parts:
        if part.case.pk not in cases:
            part.become(Effect.CONFLICT, "The case has just been erased or joined to another. Import again.")
    parts = [part for part in parts if part.case.pk in cases]
    if (replaced := _make_way(version, parts, model.replace)) and model.replace:
        imported.record_change(
            user, version, f"Replaced imported scores from a corrected sheet ({replaced:,})"
        )
    predictions, scores = [], []
    for part in parts:
        owners = {"case_id": part.case.pk, "version": version}
        if part.finding and (result := part.result):
            positive = result.is_positive(version.thresholds[part.finding])
            scores.append(Score(**owners, **vars(result), finding_id=part.finding, positive=positive))
        else:
            values = json.loads(part.value)
            owners |= dict(zip(PROBABILITIES, values, strict=True))
            predictions.append(
                Prediction(**owners, label=label_of(values), uncertain=False, engine="imported")
            )
    Prediction.objects.bulk_create(predictions, ignore_conflicts=True)
    Score.objects.bulk_create(scores, ignore_conflicts=True)
    audit.record_each(user, Action.IMPORTED, cases.values(), f"A score of {version}")
    if user:  # a user who has a case's score cannot read it blind
        blinding.expose(user, cases.values())


def _make_way(version: ModelVersion, parts: Sequence[Part], replace: bool) -> int:
    """Delete the stored results that these parts replace, and return their number."""
    cases: defaultdict[str | None, list[int]] = defaultdict(list)
    for part in parts:
        cases[part.finding].append(part.case.pk)
    scores = version.scores.all() if replace else version.scores.filter(answer=FAILED)
    deleted = sum(
        scores.filter(finding=code, case__in=keys).delete()[0] for code, keys in cases.items() if code
    )
    return deleted + (version.predictions.filter(case__in=cases[None]).delete()[0] if replace else 0)
