"""An admin's pages for webhooks."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone

from classifier.models import Webhook
from classifier.services.integrations import deliveries, webhooks
from classifier.views import delivery_log
from classifier.views.common import Request, for_admins, is_stale, mark_of, reporting_outcome
from classifier.views.connections import pause_or_resume
from classifier.views.repeats import once


class WebhookForm(forms.ModelForm):
    class Meta:
        model = Webhook
        fields = webhooks.SETTINGS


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
        messages.success(request, f"{shown} has been removed.")
        webhooks.remove(request.user, shown)
        return redirect("webhooks")
    if "pause" in request.POST or "resume" in request.POST:
        return pause_or_resume(request, shown)
    if "test" in request.POST:
        with reporting_outcome(request, f"{shown} accepted the test event."):
            webhooks.send_test(shown)
        return redirect(shown)
    if is_stale(request, mark := mark_of(WebhookForm(instance=shown).initial)):
        messages.error(
            request, "Nothing was saved, because someone has changed these settings. Check them again."
        )
        return redirect(shown)
    form = WebhookForm(request.POST if "url" in request.POST else None, instance=Webhook.objects.get(pk=pk))
    if form.is_valid():
        with reporting_outcome(request, f"{form.instance} has been saved."):
            webhooks.change(request.user, form.instance)
        return redirect(shown)
    if request.method == "POST" and not form.is_bound:
        messages.success(
            request, f"Deliveries that will now be tried again: {deliveries.retry(request.user, shown)}."
        )
        return redirect(shown)
    context = {
        "form": form,
        "mark": mark,
        "is_told_to_wait": shown.retry_after and shown.retry_after > timezone.now(),
        **delivery_log.context(request, shown),
    }
    return render(request, "connections/webhook.html", context)


@for_admins
@once
def discard(request: Request, pk: int) -> HttpResponse:
    return delivery_log.discard(request, get_object_or_404(Webhook, pk=pk))
