"""An admin's pages for DICOM nodes and pulls."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Max
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from classifier.models import (
    Peer,
    Process,
    Pull,
    PullItem,
    ReportOutcome,
    ReportRoute,
    ReportTally,
    Role,
    User,
    Webhook,
)
from classifier.services.integrations import deliveries, peers, pulls, traffic
from classifier.services.monitoring import processes
from classifier.services.shared.errors import Refusal
from classifier.views import delivery_log
from classifier.views.common import Request, for_admins, is_stale, mark_of, page_of, reporting_outcome
from classifier.views.repeats import once

PULLS_SHOWN = 10
LOOPBACK = ("127.0.0.1", "::1", "localhost")


class PeerForm(forms.ModelForm):
    class Meta:
        model = Peer
        fields = [
            "name",
            "aet",
            "host",
            "port",
            "sends",
            "results_to",
            "tls",
            "site",
            "clinicians",
            "account",
        ]
        labels = {"tls": "Use TLS to connect to this node"}
        widgets = {"clinicians": forms.CheckboxSelectMultiple}
        help_texts = {
            "port": "CXRweb needs the port to send an echo, pull studies or deliver results.",
            "sends": "This applies to images that the node sends, not pulls. Anyone may see a result in the "
            "PACS, so later reads of that image are recorded as not blind.",
            "site": "If you enter a site, it replaces the institution that is named in the node's images.",
            "clinicians": "The ticked clinicians see this node's images as if they had uploaded them. "
            "Reviewers see every image.",
            "account": "Images that this account sends by STOW-RS count as this node's.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["clinicians"].queryset = User.objects.filter(role=Role.CLINICIAN)  # type: ignore[attr-defined]
        recipients: Any = self.fields["results_to"]
        recipients.queryset, recipients.empty_label = Peer.objects.exclude(pk=self.instance.pk), "This node"


class NewPeerForm(forms.ModelForm):
    class Meta(PeerForm.Meta):
        fields = ["name", "aet", "host", "port"]


class PullForm(forms.Form):
    accessions = forms.CharField(
        label="Accession numbers",
        help_text="One per line.",
        required=False,
        widget=forms.Textarea({"rows": 4}),
    )
    date_from = forms.DateField(
        label="Or study dates from", required=False, widget=forms.DateInput({"type": "date"})
    )
    date_to = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))

    def clean_accessions(self) -> list[str]:
        return pulls.accessions_in(self.cleaned_data["accessions"])


@for_admins
@once
def overview(request: Request) -> HttpResponse:
    form = NewPeerForm(request.POST or None)
    if form.is_valid():
        with reporting_outcome(request, f"{form.instance} may now send images. No results are sent to it."):
            peers.save(request.user, form.instance)
        return redirect("connections")
    context = {
        "form": form,
        "receiver": {
            "aet": settings.DICOM_AET,
            "host": settings.DICOM_HOST,
            "port": settings.DICOM_PORT,
            "is_running": processes.is_running(Process.Part.RECEIVER),
            "tls": bool(settings.DICOM_TLS_CERT),
            "is_local": settings.DICOM_HOST in LOOPBACK,
        },
        "hl7": _hl7_receiver(),
        "stow_url": request.build_absolute_uri("/dicomweb/studies"),
        "peers": [(each, deliveries.tally(each)) for each in Peer.objects.all()],
        "page": page_of(request, list(traffic.lately())),
    }
    return render(request, "connections/overview.html", context)


def _hl7_receiver() -> dict[str, Any]:
    tallies = ReportTally.objects.filter(route=ReportRoute.HL7).exclude(outcome=ReportOutcome.EXPIRED)
    return {
        "host": settings.HL7_HOST,
        "port": settings.HL7_PORT,
        "senders": settings.HL7_SENDERS,
        "is_running": processes.is_running(Process.Part.HL7),
        "tls": bool(settings.HL7_TLS_CERT),
        "is_local": settings.HL7_HOST in LOOPBACK,
        **tallies.aggregate(last_at=Max("last_at")),
    }


@for_admins
@once
def peer(request: Request, pk: int) -> HttpResponse:
    pulling = "accessions" in request.POST
    form = PeerForm(None if pulling else request.POST or None, instance=get_object_or_404(Peer, pk=pk))
    shown, pull_form = Peer.objects.get(pk=pk), PullForm(request.POST if pulling else None)
    mark = mark_of(PeerForm(instance=shown).initial)
    if is_stale(request, mark):
        messages.error(
            request, "Nothing was saved, because someone has changed these settings. Check them again."
        )
        return redirect(shown)
    if form.is_valid():
        with reporting_outcome(request, f"{form.instance} has been saved."):
            peers.save(request.user, form.instance, form.cleaned_data["clinicians"])
        return redirect(shown)
    if pull_form.is_valid():
        try:
            return redirect(pulls.start(request.user, shown, **pull_form.cleaned_data))
        except Refusal as refusal:
            pull_form.add_error(None, str(refusal))
    context = {
        "peer": shown,
        "form": form,
        "mark": mark,
        "pull_form": pull_form,
        "pulls": shown.pulls.all()[:PULLS_SHOWN],
        **delivery_log.context(request, shown),
    }
    return render(request, "connections/peer.html", context)


@for_admins
@require_POST
def echo(request: Request, pk: int) -> HttpResponse:
    called = get_object_or_404(Peer, pk=pk)
    with reporting_outcome(request, f"{called} answered the echo."):
        peers.echo(called)
    return redirect("connections")


@for_admins
@require_POST
def retry(request: Request, pk: int) -> HttpResponse:
    called = get_object_or_404(Peer, pk=pk)
    messages.success(
        request, f"Deliveries that will now be tried again: {deliveries.retry(request.user, called)}."
    )
    return redirect(called)


@for_admins
@require_POST
def pause(request: Request, pk: int) -> HttpResponse:
    return pause_or_resume(request, get_object_or_404(Peer, pk=pk))


def pause_or_resume(request: Request, destination: Peer | Webhook) -> HttpResponse:
    pausing = "resume" not in request.POST
    deliveries.set_paused(request.user, destination, pausing)
    messages.success(request, f"{destination} has been {'paused' if pausing else 'resumed'}.")
    return redirect(destination)


@for_admins
@once
def discard(request: Request, pk: int) -> HttpResponse:
    return delivery_log.discard(request, get_object_or_404(Peer, pk=pk))


@for_admins
@once
def remove(request: Request, pk: int) -> HttpResponse:
    shown = get_object_or_404(Peer, pk=pk)
    if "confirmed" not in request.POST:
        return render(request, "connections/remove.html", {"peer": shown, "losses": peers.losses(shown)})
    with reporting_outcome(request, f"{shown} has been removed. Its images are still here."):
        peers.remove(request.user, shown, discard=True)
    return redirect("connections")


@for_admins
@once
def pull(request: Request, pk: int) -> HttpResponse:
    if request.htmx and not Pull.objects.filter(pk=pk).exists():
        messages.info(request, "Someone has discarded the pull that you were watching.")
        return HttpResponseClientRedirect(reverse("connections"))
    shown = get_object_or_404(Pull, pk=pk)
    if "discard" in request.POST:
        messages.success(request, f"{shown} has been discarded. The images that it fetched are still here.")
        pulls.discard(request.user, shown)
        return redirect(shown.peer)
    if request.method == "POST":
        with reporting_outcome(request):
            pulls.fetch(request.user, shown)
        return redirect(shown)
    counts, state = pulls.counts(shown), request.GET.get("state")
    items = shown.items.filter(state=state) if state in counts else shown.items.order_by("-state", "pk")
    context = {
        "pull": shown,
        "counts": counts,
        "states": [(each, counts[each]) for each in PullItem.State],
        "state": state,
        "sweep_problem": processes.problem_of(Process.Part.SWEEP) if shown.is_waiting else "",
        "to_fetch": shown.items.exclude(series_uids=[]).count(),
        "page": page_of(request, items, 100),
    }
    return render(request, "connections/pull.html", context)
