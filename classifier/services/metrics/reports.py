"""Freezes a cohort's figures as a validation report."""

from dataclasses import asdict

from django.template.loader import render_to_string

from classifier.models import Action, Case, ModelVersion, Report, User, Withdrawal
from classifier.services.metrics.cohort import Cohort, describe
from classifier.services.metrics.headline import headline
from classifier.services.metrics.scores import Curves, curves_of
from classifier.services.metrics.subgroups import Breakdown, breakdown
from classifier.services.reading import exposure
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.shared.snapshot import snapshot
from classifier.stats import charts


def freeze(user: User, cohort: Cohort, filters: list[tuple[str, str]], title: str) -> Report:
    """`filters` are the names and values that made the cohort, in words."""
    with exposure.disclosing_all(user), snapshot():
        main, curves, groups = headline(cohort), curves_of(cohort), breakdown(cohort)
        used = cohort.counted.order_by().values_list(cohort.prediction("version"), flat=True).distinct()
        versions = list(ModelVersion.objects.filter(pk__in=list(used)).defer("manifest"))
        unconfirmed = list(cohort.counted.filter(confirmed_label="").values_list("pk", flat=True))
    context = {
        "cohort": cohort,
        "filters": filters,
        "versions": versions,
        "headline": main,
        "curves": curves,
        "breakdown": groups,
        "charts": curve_charts(curves, charts.PAPER) | trend_chart(groups, charts.PAPER),
    }
    body = render_to_string("reports/body.html", context)
    numbers = {
        "filters": dict(filters),
        "models": {version.name: version.checksum for version in versions},
        **main.as_dict(),
        "curves": asdict(curves),
        **asdict(groups),
    }
    with case_lock():
        report = Report.objects.create(user=user, title=title, body=body, figures=numbers)
        report.unconfirmed_cases.set(Case.objects.filter(pk__in=unconfirmed))
        audit.record(
            user, Action.FROZE, detail=f"{report.uuid}, of {main.summary.n} cases. {describe(filters)}"
        )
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
        raise Refusal("Only its author, its validation's lead or an admin can withdraw a report.")
    if Withdrawal.objects.get_or_create(report=report, defaults={"user": user, "reason": reason})[1]:
        audit.record(user, Action.WITHDREW, detail=str(report.uuid))
