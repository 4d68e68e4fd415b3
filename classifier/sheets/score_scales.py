"""Checks that a sheet's scores are consistent with their stated scale and threshold."""

from classifier.sheets.score_cells import ScoreCells
from classifier.sheets.score_models import OutsideModel, Target, on_scale

_HOW_TO_CONFIRM = (
    "If the sheet is correct as it is, confirm the scale: tick the box on the preview page, add "
    "--confirm-scale to the command, or send confirm_scale to the API."
)
# With fewer scores than this, a sheet of normal images can easily stay in the lowest tenth of its scale.
_ENOUGH_SCORES = 20


def obstacle_to(model: OutsideModel, target: Target, cells: ScoreCells) -> str:
    """Return why a finding's cells do not match the model's description, or "" if they can be imported."""
    if missing := _threshold_fault(target, cells):
        return f"{target.name}: {missing}"
    doubt = "" if model.confirm_scale else scale_doubt(target, cells)
    return doubt and f"{target.name}: {doubt} {_HOW_TO_CONFIRM}"


def _threshold_fault(target: Target, cells: ScoreCells) -> str:
    column = f"the column '{cells.heading[:40]}'"
    if target.threshold is not None:
        fix = "import it under a new name" if target.is_stored else "give no threshold"
        return cells.are_words * (
            f"{column} holds words such as yes and no, so a threshold cannot apply to it. If it is a "
            f"reference, choose the model's column instead. If it is the model's answer, {fix}."
        )
    if target.is_stored:
        return bool(cells.numbers) * (
            f"this model was imported without numbers, but {column} has some. Write yes, suspected or no, "
            "or import the sheet under a new name."
        )
    if cells.are_words:
        return ""
    if not cells.numbers:
        return f"{column} has no numbers, and no answers such as yes and no. Check it, or give a threshold."
    values = [each.value * (cells.out_of / 100 if each.is_percentage else 1) for each in cells.numbers]
    return (
        f"give a threshold, which is the lowest score that counts as positive. The scores run from "
        f"{min(values):g} to {max(values):g}."
    )


def threshold_doubt(threshold: float, out_of: float) -> str:
    """Return a warning if a threshold seems to be on the scale from 0 to 1 but the scores are not, or ""."""
    return (out_of >= 10 and 0 < threshold < 1) * (
        f"the threshold {threshold:g} is very low for scores out of {out_of:g}, so nearly every image would "
        f"be positive. On that scale, {100 * threshold:g}% is a threshold of {threshold * out_of:g}."
    )


def scale_doubt(target: Target, cells: ScoreCells) -> str:
    """Return a warning if the scores or the threshold do not seem to be on the stated scale, or ""."""
    if target.threshold is None:
        return ""
    out_of, plain = cells.out_of, cells.plain
    threshold, lowest, highest = (
        on_scale(target.threshold, out_of),
        min(plain, default=0),
        max(plain, default=0),
    )
    is_all_plain = len(plain) == len(cells.numbers)
    # Scores outside the scale are rejected row by row, but those inside it would be stored with wrong values.
    has_some_inside = not cells.is_mixed and any(0 < each <= out_of for each in plain)
    if has_some_inside and (lowest < 0 or out_of < highest <= 100):
        return (
            f"the scores run from {lowest:g} to {highest:g}, so they do not seem to be from 0 to "
            f"{out_of:g}. Say what they are out of, or correct those that are outside the scale."
        )
    if is_all_plain and 0 < highest <= 1 < out_of:
        return (
            f"the scores all lie between 0 and 1, but are said to be out of {out_of:g}, so all of them would "
            "be stored as very low. Say that they are out of 1, and give the threshold on that scale."
        )
    if cells.has_error_codes and highest == 1 and set(plain) <= {0, 1}:
        return (
            "the only numbers are 0, 1 and negative ones, which would be stored as the model's failures. "
            "If they mean no or suspected, write those words."
        )
    if target.is_stored:
        return ""
    if out_of > 1 and len(plain) >= _ENOUGH_SCORES and 0 < highest <= out_of / 10 < threshold:
        return (
            f"the highest score is {highest:g}, but the scores are said to be out of {out_of:g}, so none "
            f"would reach the threshold {threshold:g}. Check what they are out of."
        )
    return threshold_doubt(threshold, out_of)
