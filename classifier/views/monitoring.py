"""How the model behaves from week to week, and the alerts."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from classifier.models import Alert, WeeklyTally
from classifier.services.monitoring import alerts, baselines, weeks
from classifier.views.common import Request, for_admins, for_reviewers, page_of, reporting_outcome
from classifier.views.repeats import once

GROUPINGS = ("room", "device", "site")
GROUPS_SHOWN = 40
ENDED_SHOWN = 10


def _trend(latest: list[WeeklyTally]) -> str:
    """Return the weekly share called abnormal, as the points of a line in a 100 by 100 square."""
    step = 100 / (weeks.WEEKS_SHOWN - 1)
    known = [(100 - at * step, each.abnormal) for at, each in enumerate(latest) if each.abnormal is not None]
    return " ".join(f"{x:.0f},{100 - 100 * share:.0f}" for x, share in known) if len(known) > 1 else ""


@for_reviewers
def monitoring(request: Request) -> HttpResponse:
    by = next((each for each in GROUPINGS if each in request.GET), "all")
    name = request.GET.get(by, "").replace("\0", "")
    tables = {
        each: [weeks.as_shown_to(request.user, latest) for latest in weeks.latest_of_each(each, GROUPS_SHOWN)]
        for each in (GROUPINGS if by == "all" else ())
    }
    page = page_of(request, weeks.of_group(by, name), weeks.WEEKS_SHOWN)
    page.object_list = weeks.as_shown_to(request.user, page)
    context = {
        "by": by,
        "name": name,
        "alerts": alerts.open_alerts().select_related("upload__case"),
        "ended": Alert.objects.exclude(ending="").select_related("ended_by")[:ENDED_SHOWN],
        "paused_rooms": [str(room) or "an unnamed device" for room in baselines.paused_rooms()],
        "tables": {each: [(latest[0], _trend(latest)) for latest in rows] for each, rows in tables.items()},
        "page": page,
    }
    return render(request, "monitoring/overview.html", context)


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
