from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from classifier.models import Case, Process
from classifier.services.monitoring import processes
from classifier.services.site import health
from classifier.services.worker import queue
from classifier.views.common import Request, for_admins


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"ok": True})


@login_not_required
def readyz(request: HttpRequest) -> HttpResponse:
    """Return the state of each essential component.

    No other detail is given, because this needs no sign-in.
    """
    checks = {check.name: check.ok for check in health.checks() if check.is_essential}
    ready = all(checks.values())
    return JsonResponse({"ready": ready, **checks}, status=200 if ready else 503)


def worker_banner(request: Request) -> HttpResponse:
    return render(request, "parts/worker_banner.html")


@for_admins
def status(request: Request) -> HttpResponse:
    context = {
        "checks": health.checks(),
        "backlog": health.backlog(),
        "workers": health.recent_workers(),
        "processes": Process.objects.with_alive(),
    }
    return render(request, "admin/status.html", context)


@for_admins
@require_POST
def retry_failed(request: Request) -> HttpResponse:
    messages.success(request, f"Cases queued again: {queue.retry_failed(request.user, Case.objects.all())}.")
    return redirect("status")


@for_admins
@require_POST
def forget_processes(request: Request) -> HttpResponse:
    processes.forget_ended(request.POST.get("part", "").replace("\0", ""))
    return redirect("status")
