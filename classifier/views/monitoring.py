"""The Monitoring pages, which show the models' weekly figures and the alerts."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.formats import date_format
from django.views.decorators.http import require_POST

from classifier.labels import PNEUMONIA
from classifier.models import Alert, Finding, ModelVersion, User, WeeklyTally
from classifier.services import blinding
from classifier.services.monitoring import alerts, baselines, other_models, reported, weeks
from classifier.stats.intervals import Estimate
from classifier.stats.series_chart import lay_out
from classifier.views.common import Request, for_admins, for_reviewers, page_of, reporting_outcome
from classifier.views.repeats import once

GROUPINGS = ("room", "device", "site")
AGAINST_REPORTS = {"reference": "report", "target": PNEUMONIA}
GROUPS_SHOWN = 40
ENDED_SHOWN = 10
WEEKS_CHARTED, WEEKS_UNFOLDED = 53, 4


def _trend(shares: Sequence[float | None]) -> str:
    """Return the SVG points of a trend line in a 100 by 100 square.

    `shares` has one fraction per week, newest first.
    """
    step = 100 / (weeks.WEEKS_SHOWN - 1)
    known = [(100 - at * step, share) for at, share in enumerate(shares) if share is not None]
    return " ".join(f"{x:.0f},{100 - 100 * share:.0f}" for x, share in known) if len(known) > 1 else ""


def _latest_weeks(
    user: User, share: Callable[[WeeklyTally], float | None], with_reports: bool = False
) -> dict[str, list[tuple[WeeklyTally, str]]]:
    """Return the latest week of each room, device and site, with a trend line of the value `share` gives."""
    tables: dict[str, list[tuple[WeeklyTally, str]]] = {}
    for by in GROUPINGS:
        for stored in weeks.latest_of_each(by, GROUPS_SHOWN, with_reports):
            latest = weeks.as_shown_to(user, stored)
            tables.setdefault(by, []).append((latest[0], _trend(list(map(share, latest)))))
    return tables


def _dashboard(tally: WeeklyTally, **filters: object) -> str:
    """Return the URL of the dashboard for a tally's group, or an empty string if no filter selects it."""
    group = (
        {}
        if tally.by == "all"
        else {"device": tally.device}
        if tally.by == "room"
        else {tally.by: tally.name}
    )
    query = AGAINST_REPORTS | group | {name: str(value) for name, value in filters.items()}
    return reverse("dashboard", query=query) if all(group.values()) else ""


def _week_on_dashboard(tally: WeeklyTally) -> str:
    """Return the URL of the same figures on the dashboard, which cannot select a single room."""
    last_day = tally.week + timedelta(6)
    return "" if tally.by == "room" else _dashboard(tally, date_from=tally.week, date_to=last_day)


def _charts(tallies: Sequence[WeeklyTally]) -> dict[str, Any]:
    """Return the context of the weekly charts."""
    charts = {
        figure: lay_out(
            (each.week.toordinal() // 7, date_format(each.week), Estimate(**getattr(each, figure) or {}))
            for each in tallies
        )
        for figure in reported.FIGURES
    }
    return {"charts": charts if charts["agreement"].points else {}}


def _against_reports(user: User, by: str, name: str) -> dict[str, Any]:
    """Return the template context for the section on radiology reports.

    It covers the latest weeks that have any reports, however old they are.
    """
    if not (shown := weeks.as_shown_to(user, weeks.of_group(by, name, with_reports=True)[:WEEKS_CHARTED])):
        return {}
    rows = [(each, _week_on_dashboard(each)) for each in shown]
    unfolded = WEEKS_UNFOLDED if by == "all" else weeks.WEEKS_SHOWN
    groups = (
        _latest_weeks(user, lambda each: (each.agreement or {}).get("value"), True) if by == "all" else {}
    )
    return {
        "weeks": shown,
        **_charts(shown),
        "hidden": sum(not each.agreement for each in shown),
        "fewest": blinding.SMALLEST_BLIND_GROUP,
        "link": _dashboard(shown[0]),
        # A grouping with only one group would repeat the figures for all images.
        "groups": {kind: each for kind, each in groups.items() if len(each) > 1},
        "tables": [each for each in (rows[:unfolded], rows[unfolded:]) if each],
    }


@for_reviewers
def monitoring(request: Request) -> HttpResponse:
    by = next((each for each in GROUPINGS if each in request.GET), "all")
    name = request.GET.get(by, "").replace("\0", "")
    page = page_of(request, weeks.of_group(by, name), weeks.WEEKS_SHOWN)
    page.object_list = weeks.as_shown_to(request.user, page)
    context = {
        "by": by,
        "name": name,
        "alerts": alerts.open_alerts().select_related("upload__case"),
        "ended": Alert.objects.exclude(ending="").select_related("ended_by")[:ENDED_SHOWN],
        "paused_rooms": [str(room) or "an unnamed device" for room in baselines.paused_rooms()],
        "reported": _against_reports(request.user, by, name),
        "tables": _latest_weeks(request.user, lambda each: each.abnormal) if by == "all" else {},
        "other_models": ModelVersion.objects.beside_active().defer("manifest") if by == "all" else [],
        "page": page,
    }
    return render(request, "monitoring/overview.html", context)


@for_reviewers
def of_model(request: Request, pk: int) -> HttpResponse:
    version = get_object_or_404(ModelVersion.objects.defer("manifest"), pk=pk)
    findings = Finding.objects.filter(code__in=version.findings)
    target = request.GET.get("target", "")
    if target and target not in version.findings:
        raise Http404
    finding = findings.get(code=target) if target else findings.first()
    rows = other_models.latest_weeks(request.user, version, finding.code) if finding else []
    context = {
        "version": version,
        "findings": findings,
        "finding": finding,
        "rows": rows,
        "reported": _charts([each.tally for each in rows]) if rows else {},
        "fewest": blinding.smallest_group(request.user),
    }
    return render(request, "monitoring/model.html", context)


@for_reviewers
@require_POST
@once
def validate(request: Request, pk: int) -> HttpResponse:
    alert = get_object_or_404(Alert, pk=pk)
    with reporting_outcome(request):
        return redirect(alerts.plan_validation(request.user, alert))
    return redirect("monitoring")


@for_admins
@require_POST
def end(request: Request, pk: int) -> HttpResponse:
    ending = Alert.Ending.MENDED if "mended" in request.POST else Alert.Ending.ACCEPTED
    with reporting_outcome(request, f"The alert has been closed: {ending.label.lower()}."):
        alerts.end(request.user, get_object_or_404(Alert, pk=pk), ending)
    return redirect("monitoring")
