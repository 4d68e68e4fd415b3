"""Template tags and filters that every template can use without loading them."""

from collections.abc import Mapping, Sequence
from typing import Any

from django import template
from django.utils.html import format_html

from classifier.labels import DISCLAIMER, NEGATIVE, NORMAL, OTHER_FINDING, POSITIVE, RESULT_NAMES, SIDE_NAMES
from classifier.model_card.tables import Figures
from classifier.model_card.tables import count as count_in_words
from classifier.models import Case, Finding, Label, ModelVersion, Participant, Peer, User, Webhook
from classifier.models.connections import RESTORED
from classifier.services import blinding
from classifier.services.metrics.cohort import Standing
from classifier.services.metrics.subgroups import Group
from classifier.services.radiology import spot_checks
from classifier.services.reading import objections
from classifier.services.site import checklist, health
from classifier.stats.intervals import Estimate
from classifier.stats.summary import Summary
from classifier.views import menu
from classifier.views.uploads import CHECKLIST_COOKIE

register = template.Library()

UNDEFINED = format_html('<span class="muted" title="{}">\N{EN DASH}</span>', "This cannot be calculated.")
SHADES = 5
FEWEST_FOR_A_PERCENTAGE = 10


@register.filter
def share(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.1%}"


@register.filter
def is_few(cases: int) -> bool:
    """Return whether a figure from this many cases should be played down, or shown as a count."""
    return cases < FEWEST_FOR_A_PERCENTAGE


@register.filter
def as_count(proportion: Estimate | Figures) -> str:
    """Format a proportion as a count, such as "7 of 9". Monitoring stores its estimates as dictionaries."""
    return count_in_words(vars(proportion) if isinstance(proportion, Estimate) else proportion)


@register.filter
def whole_share(value: float) -> str:
    return f"{value:.0%}"


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "\N{EN DASH}"
    return (
        f"{seconds:.1f} s"
        if seconds < 60
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.0f} h"
    )


@register.filter
def decimal(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")


@register.filter
def probability(value: float) -> str:
    """Format a probability as a percentage. It never rounds to 0% or 100%, since no model is certain."""
    return "<1%" if value < 0.01 else ">99%" if value > 0.99 else f"{value:.0%}"


@register.filter
def label_name(label: str) -> str:
    names = {POSITIVE: "PCR positive", NEGATIVE: "PCR negative", **SIDE_NAMES}
    return label and (names.get(label) or Label(label).label)


@register.filter
def result_name(label: str) -> str:
    return RESULT_NAMES.get(label) or label_name(label)


@register.filter
def target_name(target: str) -> str:
    return str(Finding.objects.get(code=target))


@register.filter
def version_title(name: str) -> str:
    """Return a version's readable name. That of a bundle includes any threshold."""
    version = ModelVersion.objects.defer("manifest").filter(name=name).exclude(title="").first()
    return version.label if version else name


@register.filter
def finding_answers(answers: Mapping[str, str]) -> str:
    """Describe a read's answers about findings, such as "Pleural effusion: present"."""
    findings = Finding.objects.filter(code__in=answers) if answers else []
    return "; ".join(f"{finding}: {answers[finding.code]}" for finding in findings)


@register.filter
def points(value: float | None) -> str:
    """Format the difference between two proportions in percentage points, with its sign."""
    return UNDEFINED if value is None else f"{100 * value:+z.1f}".replace("-", "\N{MINUS SIGN}")


@register.simple_tag
def blind_in(user: User) -> list[Participant]:
    return list(blinding.blind_in(user).select_related("validation")) if user.is_authenticated else []


@register.simple_tag
def answered_objections(user: User) -> Sequence[Case]:
    return objections.newly_answered(user) if user.is_authenticated and not user.is_reviewer else []


@register.simple_tag(name="checklist")
def checklist_steps(request: Any) -> list[checklist.Step]:
    """Return a new site's first steps for an admin, unless they have hidden the list in this browser."""
    return checklist.steps() if request.user.is_admin and CHECKLIST_COOKIE not in request.COOKIES else []


@register.simple_tag
def paused_by_restore() -> list[Peer | Webhook]:
    return [each for kind in (Peer, Webhook) for each in kind.objects.filter(paused=True, problem=RESTORED)]


@register.filter
def breakable(phrase: str) -> str:
    """Let a line break after each of a phrase's alternatives."""
    return phrase.replace("|", "|\N{ZERO WIDTH SPACE}")


@register.filter
def paired_with(first: Sequence[Any], second: Sequence[Any]) -> list[tuple[Any, Any]]:
    return list(zip(first, second, strict=True))


@register.filter
def standing_name(standing: str) -> str:
    return Standing(standing).label


@register.filter
def file_name_for(case: Case, user: User) -> str:
    """Return the file name or study description of the case's first upload that this user may know of."""
    known = (each for each in case.uploads.all() if user.is_reviewer or each.user_id == user.pk)
    if not (case.disclosed and (upload := next(known, None))):
        return ""
    return upload.title if upload.is_named_by_uid else upload.path.rsplit("/", 1)[-1]


@register.inclusion_tag("parts/menu.html", takes_context=True)
def main_menu(context: template.RequestContext) -> dict[str, Any]:
    return {"groups": menu.groups_for(context.request)}


@register.simple_tag
def extraction_accuracy(finding: str) -> spot_checks.Accuracy:
    return spot_checks.accuracies(finding)[finding]


@register.simple_tag
def disclaimer() -> str:
    return DISCLAIMER


@register.simple_tag
def scoring_problem() -> str:
    return health.scoring_problem()


@register.simple_tag
def answers() -> list[tuple[str, Any]]:
    return Label.choices


def _matrix_row(summary: Summary, label: str, name: str, counts: list[int], right: str) -> dict[str, Any]:
    cells = [
        {"column": column, "count": count, "shade": count and 1 + (SHADES - 1) * count // sum(counts)}
        for column, count in zip(summary.labels, counts, strict=True)
    ]
    return {"label": label, "name": name, "right": right, "cells": cells, "total": sum(counts)}


@register.inclusion_tag("metrics/matrix.html")
def matrix(
    summary: Summary,
    caption: str = "Confusion matrix",
    link: str = "",
    by_pcr: bool = False,
    side: str = "Confirmed",
    other_finding: list[int] | None = None,
) -> dict[str, Any]:
    """Draw a confusion matrix. `link` is the case list's URL, to which each cell adds its row and column."""
    row_names = ["PCR negative", "PCR positive"] if by_pcr else map(label_name, summary.labels)
    rows = [
        _matrix_row(summary, label, name, counts, right=label)
        for label, name, counts in zip(summary.labels, row_names, summary.confusion_matrix, strict=True)
    ]
    return {
        "summary": summary,
        "rows": rows,
        "extra": _matrix_row(summary, OTHER_FINDING, label_name(OTHER_FINDING), other_finding, NORMAL)
        if other_finding and any(other_finding)
        else None,
        "caption": caption,
        "link": link,
        "side": "PCR" if by_pcr else side,
    }


@register.inclusion_tag("metrics/interval_line.html")
def interval_line(group: Group, whole: Group, figure: str) -> dict[str, Any]:
    """Draw one line of a forest plot. A kappa below 0 is drawn at 0."""
    estimate = getattr(group, figure)
    values = {
        "value": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "whole": getattr(whole, figure).value,
    }
    places = {name: f"{max(0, value):.1%}" for name, value in values.items() if value is not None}
    return places | {"weak": figure in group.weak}
