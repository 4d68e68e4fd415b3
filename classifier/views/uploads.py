"""The upload page and batches. The page itself sends its files through the API."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from classifier.imaging.limits import describe_bytes
from classifier.models import Batch
from classifier.services.cases import batches
from classifier.services.cases.intake import FEW_FILMS
from classifier.views.common import Request, page_of, visible_cases

CHECKLIST_COOKIE = "checklist_hidden"


def home(request: Request) -> HttpResponse:
    return redirect("cases" if request.user.is_reviewer and visible_cases(request).exists() else "upload")


@require_POST
def hide_checklist(request: Request) -> HttpResponse:
    response = redirect("home")
    response.set_cookie(
        CHECKLIST_COOKIE, "1", timedelta(days=400), secure=request.is_secure(), httponly=True, samesite="Lax"
    )
    return response


def upload(request: Request) -> HttpResponse:
    limits = settings.LIMITS
    context = {
        "limits": limits,
        "film_limit": describe_bytes(limits.film_bytes),
        "archive_limit": describe_bytes(limits.archive_bytes),
        "few_films": FEW_FILMS,
    }
    return render(request, "uploads/upload.html", context)


def batch_list(request: Request) -> HttpResponse:
    page = page_of(request, Batch.objects.visible_to(request.user).select_related("user"))
    sizes = dict(
        Batch.objects.filter(pk__in=[batch.pk for batch in page]).values_list("pk").annotate(Count("uploads"))
    )
    return render(
        request,
        "uploads/batches.html",
        {"page": page, "rows": [(batch, sizes.get(batch.pk)) for batch in page]},
    )


def batch(request: Request, pk: int) -> HttpResponse:
    batch = get_object_or_404(Batch.objects.visible_to(request.user), pk=pk)
    state = request.GET.get("state", "")
    files = batches.files_of(batch, request.user)
    page = page_of(request, files.filter(state=state) if state in batches.STATES else files, 50)
    batches.disclose_names(request.user, page)
    context = {"batch": batch, "progress": batches.progress(batch), "state": state, "page": page}
    return render(request, "uploads/batch.html", context)


def batch_progress(request: Request, pk: int) -> HttpResponse:
    batch = get_object_or_404(Batch.objects.visible_to(request.user), pk=pk)
    return render(request, "uploads/progress.html", {"batch": batch, "progress": batches.progress(batch)})
