from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from classifier.models import Case
from classifier.services.site import health
from classifier.services.worker import queue
from classifier.views.common import Request, for_admins


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"ok": True})


@login_not_required
def readyz(request: HttpRequest) -> HttpResponse:
    """Open to strangers, so it says only what works, and nothing of the site's work."""
    checks = {check.name: check.ok for check in health.checks()}
    ready = all(checks.values())
    return JsonResponse({"ready": ready, **checks}, status=200 if ready else 503)


def worker_banner(request: Request) -> HttpResponse:
    return render(request, "parts/worker_banner.html")


@for_admins
def status(request: Request) -> HttpResponse:
    context = {"checks": health.checks(), "backlog": health.backlog(), "workers": health.recent_workers()}
    return render(request, "admin/status.html", context)


@for_admins
@require_POST
def retry_failed(request: Request) -> HttpResponse:
    messages.success(request, f"Queued again: {queue.retry_failed(request.user, Case.objects.all())}.")
    return redirect("status")
