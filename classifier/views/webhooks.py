"""An admin's pages for webhooks."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from classifier.models import Webhook
from classifier.services.integrations import deliveries, webhooks
from classifier.views.common import Request, for_admins, page_of, reporting_outcome
from classifier.views.connections import pause_or_resume
from classifier.views.repeats import once


class WebhookForm(forms.ModelForm):
    class Meta:
        model = Webhook
        fields = ["url", "scored", "confirmed", "alert"]


@for_admins
@once
def webhook_list(request: Request) -> HttpResponse:
    form = WebhookForm(request.POST or None)
    if form.is_valid():
        with reporting_outcome(request):
            return redirect(webhooks.add(request.user, form.instance))
    listed = [(each, deliveries.tally(each)) for each in Webhook.objects.all()]
    return render(request, "connections/webhooks.html", {"form": form, "webhooks": listed})


@for_admins
@once
def webhook(request: Request, pk: int) -> HttpResponse:
    shown = get_object_or_404(Webhook, pk=pk)
    if "remove" in request.POST:
        webhooks.remove(request.user, shown)
        return redirect("webhooks")
    if "pause" in request.POST or "resume" in request.POST:
        return pause_or_resume(request, shown)
    if request.method == "POST":
        deliveries.retry(request.user, shown)
        return redirect(shown)
    context = {
        "destination": shown,
        "tally": deliveries.tally(shown),
        "page": page_of(request, deliveries.log_of(shown)),
    }
    return render(request, "connections/webhook.html", context)
