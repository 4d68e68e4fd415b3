"""The delivery log, which the pages of DICOM nodes and webhooks share."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.dateparse import parse_datetime

from classifier.models import Peer, Webhook
from classifier.services.integrations import deliveries
from classifier.views.common import Request, page_of

State = deliveries.State
FILTERS = {
    "": "All",
    State.QUEUED: "Waiting",
    State.HELD: "Held",
    State.FAILED: "Failed",
    State.DISCARDED: "Discarded",
}


def context(request: Request, destination: Peer | Webhook) -> dict[str, Any]:
    status = asked if (asked := request.GET.get("status", "")) in deliveries.LOGGED else ""
    # Only a DICOM node's results can be held.
    filters = {
        key: name for key, name in FILTERS.items() if key != State.HELD or isinstance(destination, Peer)
    }
    return {
        "destination": destination,
        "tally": deliveries.tally(destination),
        "status": status,
        "filters": filters,
        "page": page_of(request, deliveries.log_of(destination, status)),
    }


def discard(request: Request, destination: Peer | Webhook) -> HttpResponse:
    """Ask which deliveries to discard, and discard them once the form is sent."""
    noun = "results" if isinstance(destination, Peer) else "events"
    if request.method != "POST":
        tally = deliveries.tally(destination)
        tally["waiting"] += tally["withheld"]
        shown = {"destination": destination, "tally": tally, "noun": noun}
        return render(request, "connections/discard.html", shown)
    states = deliveries.DISCARDABLE.keys() & request.POST.getlist("states")
    # Discard only the deliveries that already existed when the page was shown.
    shown_at = parse_datetime(request.POST.get("before", ""))
    if count := deliveries.discard(request.user, destination, states, shown_at):
        messages.success(request, f"{noun.capitalize()} discarded: {count:,}.")
    else:
        why = f"those {noun} are no longer there" if states else f"no {noun} were ticked"
        messages.error(request, f"Nothing was discarded, because {why}.")
    return redirect(destination)
