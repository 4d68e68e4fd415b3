"""Corrects and removes scores that were imported from sheets, as long as no validation uses them.

Every check and change holds the case lock, as planning and starting a validation do.
"""

import hashlib
from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet

from classifier.model_kinds import ImportedScores
from classifier.models import Action, ModelVersion, User, Validation
from classifier.services.shared import audit
from classifier.services.shared.errors import Question, Refusal
from classifier.services.shared.locks import case_lock
from classifier.sheets.score_models import on_scale, to_share
from classifier.sheets.score_scales import threshold_doubt

ROWS_AT_ONCE = 2000
# Keys in an imported version's manifest. `SCALES` holds the scale of each finding's latest sheet. `REMOVING`
# lists the findings whose removal has begun, where "" means the whole model.
SCALES, REMOVING = "out_of", "removing"


def scales_of(version: ModelVersion) -> dict[str, float]:
    return version.manifest.get(SCALES, {})


def being_removed(version: ModelVersion) -> list[str]:
    return version.manifest.get(REMOVING, [])


def check_scale(out_of: float) -> None:
    if not 0 < out_of < 1e9:
        raise Refusal("The highest possible score must be above 0 and below a billion.")


def threshold_from(threshold: float, out_of: float) -> float:
    """Check a threshold on a sheet's scale, and convert it to the scale from 0 to 1."""
    if not 0 <= threshold <= out_of:
        raise Refusal(
            f"A threshold must lie between 0 and the highest possible score, which is given as {out_of:g}. "
            f"Correct the threshold {threshold:g}, or say what the scores are out of."
        )
    return to_share(threshold, out_of)


def validations_using(version: ModelVersion, findings: Collection[str] = ()) -> list[Validation]:
    """Return the validations that use this model for one of these findings, or all if `findings` is empty."""
    validations = version.validations.order_by("pk")
    return [each for each in validations if not findings or not set(findings).isdisjoint(each.targets)]


def check_unused(version: ModelVersion, findings: Collection[str] = ()) -> None:
    if using := validations_using(version, findings):
        fix = (
            "Import the corrected sheet under a new name."
            if any(each.started_at for each in using)
            else "Take the model out of its plan first."
        )
        raise Refusal(
            f"The validation “{using[0].name}” uses these scores, so they cannot be changed or removed. {fix}"
        )


def results_of(version: ModelVersion, finding: str = "") -> list[QuerySet[Any]]:
    """Return querysets of the stored results for one finding, or for the whole model."""
    if finding:
        return [version.scores.filter(finding=finding)]
    return [version.scores.all(), version.predictions.all()]


def record_change(user: User | None, version: ModelVersion, detail: str) -> None:
    """Save and audit a change to the scores, and give the version a new checksum.

    Earlier reports quote the old checksum, and they describe different results.
    """
    version.checksum = hashlib.sha256(f"{version.checksum} {detail}".encode()).hexdigest()
    version.save(update_fields=["checksum", "kind_code", "thresholds", "manifest"])
    audit.record(user, Action.CHANGED_MODEL, detail=detail, version=version)


def _current(version: ModelVersion, finding: str) -> ModelVersion:
    """Reload the version. Raise `Refusal` if this finding, or the model, cannot be changed."""
    if not (current := ModelVersion.objects.filter(pk=version.pk).first()):
        raise Refusal("This model has just been removed.")
    if not current.kind.takes_sheets:
        raise Refusal("Only a model whose scores were imported from a sheet can be corrected or removed.")
    if finding and finding not in (*current.thresholds, *being_removed(current)):
        raise Refusal("This model has no separate scores for that finding.")
    return current


@case_lock()
def set_threshold(
    user: User, version: ModelVersion, finding: str, threshold: float, out_of: float, confirm_scale: bool
) -> ModelVersion:
    """Change a finding's threshold and reclassify its scores as positive or negative, in one transaction."""
    version = _current(version, finding)
    check_unused(version, [finding])
    if (earlier := version.thresholds.get(finding)) is None:
        raise Refusal("This model gives no numbers for that finding, so it has no threshold.")
    check_scale(out_of)
    if (share := threshold_from(threshold, out_of)) == earlier:
        return version
    if (doubt := threshold_doubt(threshold, out_of)) and not confirm_scale:
        raise Question(f"Nothing was changed, because {doubt} Confirm it if it is right.", "confirm_scale")
    scores = version.scores.filter(finding=finding)
    scores.filter(value__gte=share, positive=False).update(positive=True)
    scores.filter(value__lt=share, positive=True).update(positive=False)
    version.thresholds[finding] = share
    change = f"from {on_scale(earlier, out_of):g} to {threshold:g}, out of {out_of:g}"
    record_change(user, version, f"Corrected the threshold for {finding} {change}")
    return version


def remove(user: User, version: ModelVersion, finding: str = "", *, discard: bool) -> None:
    """Remove one finding's scores, or the whole model. Removing a model's only finding removes the model.

    The findings are withdrawn first, so that no validation can start on partly deleted scores. The rows are
    then deleted in chunks, so that scoring is not blocked. Calling this again completes an interrupted
    removal.
    """
    finding = _withdraw(user, version, finding, discard)
    for results in results_of(version, finding):
        last: int | None = 0
        while last is not None:
            last = _delete_chunk(version, finding, results.filter(pk__gt=last))
    _finish(version, finding)


@case_lock()
def _withdraw(user: User, version: ModelVersion, finding: str, discard: bool) -> str:
    """Mark a removal as begun, and return its finding, or "" if the whole model is being removed."""
    version = _current(version, finding)
    if list(version.thresholds) == [finding]:
        finding = ""
    if finding in being_removed(version):
        return finding
    check_unused(version, [finding] if finding else [])
    count = sum(each.count() for each in results_of(version, finding))
    lost = f"{f'the scores for {finding}' if finding else 'the model and all of its scores'} ({count:,})"
    if not discard:
        raise Question(f"This permanently removes {lost}. Repeat it with discard=true to go on.", "discard")
    if finding:
        del version.thresholds[finding]
    else:  # A score-only model without findings cannot be chosen for any measurement.
        version.kind_code, version.thresholds = ImportedScores.code, {}
    version.manifest[REMOVING] = [*being_removed(version), finding]
    record_change(user, version, f"Removed {lost}")
    return finding


def _if_still_removing(version: ModelVersion, finding: str) -> ModelVersion | None:
    """Reload the version, or return None if another request has finished this removal."""
    current = ModelVersion.objects.filter(pk=version.pk).first()
    return current if current and finding in being_removed(current) else None


@case_lock()
def _delete_chunk(version: ModelVersion, finding: str, results: QuerySet[Any]) -> int | None:
    """Delete one chunk of these rows. Return the last deleted key, or None if nothing is left to delete."""
    keys = list(results.order_by("pk").values_list("pk", flat=True)[:ROWS_AT_ONCE])
    if not (keys and _if_still_removing(version, finding)):
        return None
    results.filter(pk__in=keys).delete()
    return keys[-1]


@case_lock()
def _finish(version: ModelVersion, finding: str) -> None:
    if not (current := _if_still_removing(version, finding)):
        return
    if finding:
        being_removed(current).remove(finding)
        scales_of(current).pop(finding, None)
        current.save(update_fields=["manifest"])
    else:
        # A plan that was being saved as the removal began can still name the model.
        check_unused(current)
        current.delete()
