"""Freezes a cohort's figures as a validation report."""

from dataclasses import asdict, replace

from django.db.models import Q
from django.template.loader import render_to_string
from more_itertools import flatten

from classifier.models import Action, ModelVersion, Report, User, Withdrawal
from classifier.services import blinding
from classifier.services.metrics import export, frozen_exports
from classifier.services.metrics.cohort import Cohort, Standing, describe
from classifier.services.metrics.headline import headline
from classifier.services.metrics.scores import Curves, curves_of
from classifier.services.metrics.subgroups import Breakdown, breakdown
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.shared.snapshot import snapshot
from classifier.stats import charts


def freeze(user: User, cohort: Cohort, filters: list[tuple[str, str]], title: str) -> Report:
    """Freeze the cohort's figures and rows. `filters` describe the cohort in words.

    Pass a cohort that includes any cases that a validation hides from the user. If there are such cases, this
    raises `Refusal`, so that a report never silently omits them.
    """
    with snapshot():
        if hidden := blinding.hidden_among(cohort.selected, user).count():
            raise Refusal(
                f"You are reading {hidden:,} of these cases blind in a validation, so the report would have "
                "to leave them out. Finish reading first, or ask a colleague to freeze it."
            )
        if cohort.by_report and cohort.cases.filter(standing=Standing.HIDDEN).exists():
            raise Refusal(
                "A frozen report contains every case's result, and some results are hidden because you read "
                "blind. Switch off “Read blind”, or ask a colleague to freeze it."
            )
        main, groups = headline(cohort), breakdown(cohort)
        curves = curves_of(cohort) if cohort.has_numbers else None
        versions = list(ModelVersion.objects.filter(name__in=main.versions).defer("manifest"))
        measured = cohort.cases.filter(Q(answer__gt="") | Q(disputed=True)).values("pk")
        rows = replace(cohort, selected=cohort.selected.filter(pk__in=measured))
        lines = list(flatten(export.chunks_of(rows)))
    context = {
        "cohort": cohort,
        "filters": filters,
        "versions": versions,
        "headline": main,
        "curves": curves,
        "breakdown": groups,
        "charts": (curve_charts(curves, charts.PAPER) if curves else {}) | trend_chart(groups, charts.PAPER),
    }
    body = render_to_string("reports/body.html", context)
    numbers = {
        "filters": dict(filters),
        "models": {version.name: version.checksum for version in versions},
        **main.as_dict(),
        "curves": curves and asdict(curves),
        **asdict(groups),
    }
    report = Report(user=user, title=title, body=body, figures=numbers)
    frozen_exports.save_with(report, export.header(), lines, [cohort.finding])
    audit.record(user, Action.FROZE, detail=f"{report.uuid}, of {main.summary.n} cases. {describe(filters)}")
    return report


def curve_charts(curves: Curves, theme: charts.Theme) -> dict[str, str]:
    return {
        "roc": charts.roc(curves.roc, theme),
        "calibration": charts.calibration(curves.calibration, theme),
    }


def trend_chart(breakdown: Breakdown, theme: charts.Theme) -> dict[str, str]:
    return {"trend": charts.trend({period.name: period.kappa for period in breakdown.periods}, theme)}


@case_lock()
def withdraw(user: User, report: Report, reason: str) -> None:
    if not (user.is_admin or user.pk in (report.user_id, report.validation and report.validation.lead_id)):
        raise Refusal("Only the report's author, the validation's lead or an admin can withdraw it.")
    if Withdrawal.objects.get_or_create(report=report, defaults={"user": user, "reason": reason})[1]:
        audit.record(user, Action.WITHDREW, detail=str(report.uuid))
