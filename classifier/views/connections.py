"""An admin's pages for DICOM peers and look backs."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from classifier.models import Peer, Pull, PullItem, Role, User
from classifier.services.integrations import deliveries, peers, pulls, traffic
from classifier.services.shared.errors import Refusal
from classifier.views.common import Request, for_admins, page_of, reporting_outcome
from classifier.views.repeats import once

PULLS_SHOWN = 10


class PeerForm(forms.ModelForm):
    class Meta:
        model = Peer
        fields = ["name", "aet", "host", "port", "sends", "tls", "site", "clinicians", "account"]
        widgets = {"clinicians": forms.CheckboxSelectMultiple}
        help_texts = {
            "port": "Needed for echoes, pulls and results.",
            "sends": "Anyone may see a result in the PACS, so later reads of that film are not blind.",
            "site": "Takes the place of its films' own.",
            "clinicians": "They see its films as if they had uploaded them. Reviewers see all.",
            "account": "Films that this account's token sends by STOW-RS count as this peer's.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["clinicians"].queryset = User.objects.filter(role=Role.CLINICIAN)  # type: ignore[attr-defined]


class NewPeerForm(forms.ModelForm):
    class Meta(PeerForm.Meta):
        fields = ["name", "aet", "host", "port"]


class PullForm(forms.Form):
    accessions = forms.CharField(
        label="Accession numbers", help_text="One a line.", required=False, widget=forms.Textarea({"rows": 4})
    )
    date_from = forms.DateField(
        label="Or studies from", required=False, widget=forms.DateInput({"type": "date"})
    )
    date_to = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))

    def clean_accessions(self) -> list[str]:
        return pulls.accessions_in(self.cleaned_data["accessions"])


@for_admins
@once
def overview(request: Request) -> HttpResponse:
    form = NewPeerForm(request.POST or None)
    if form.is_valid():
        with reporting_outcome(request, f"{form.instance} may now send films. Nothing is sent to it."):
            peers.save(request.user, form.instance)
        return redirect("connections")
    context = {
        "form": form,
        "receiver": {
            "aet": settings.DICOM_AET,
            "host": settings.DICOM_HOST,
            "port": settings.DICOM_PORT,
            "tls": bool(settings.DICOM_TLS_CERT),
            "is_local": settings.DICOM_HOST in ("127.0.0.1", "::1", "localhost"),
        },
        "stow_url": request.build_absolute_uri("/dicomweb/studies"),
        "peers": [(each, deliveries.tally(each)) for each in Peer.objects.all()],
        "page": page_of(request, list(traffic.lately())),
    }
    return render(request, "connections/overview.html", context)


@for_admins
@once
def peer(request: Request, pk: int) -> HttpResponse:
    pulling = "accessions" in request.POST
    form = PeerForm(None if pulling else request.POST or None, instance=get_object_or_404(Peer, pk=pk))
    shown, pull_form = Peer.objects.get(pk=pk), PullForm(request.POST if pulling else None)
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
        "pull_form": pull_form,
        "pulls": shown.pulls.all()[:PULLS_SHOWN],
        "tally": deliveries.tally(shown),
        "page": page_of(request, deliveries.log_of(shown)),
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
    messages.success(request, f"Being tried again: {deliveries.retry(request.user, called)}.")
    return redirect(called)


@for_admins
@require_POST
@once
def remove(request: Request, pk: int) -> HttpResponse:
    with reporting_outcome(request, "The peer has been removed. Its films stay."):
        peers.remove(request.user, get_object_or_404(Peer, pk=pk))
    return redirect("connections")


@for_admins
@once
def pull(request: Request, pk: int) -> HttpResponse:
    shown = get_object_or_404(Pull, pk=pk)
    if "discard" in request.POST:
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
        "to_fetch": counts["found"] + counts["fetched"] + counts["failed"],
        "is_sent_back": Peer.objects.exclude(sends=Peer.Sends.NOTHING).exists(),
        "page": page_of(request, items, 100),
    }
    return render(request, "connections/pull.html", context)
