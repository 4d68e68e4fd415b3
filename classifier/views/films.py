"""Serves images rendered from the data that the worker stored. These views never open an uploaded file."""

from uuid import UUID

from django.core.files.storage import default_storage
from django.http import Http404, HttpResponse, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404

from classifier.imaging import picture, rendering
from classifier.imaging.framing import into_frame
from classifier.imaging.lungs import WHOLE_FILM
from classifier.imaging.radiograph import Grey
from classifier.imaging.steps import preprocessing_steps
from classifier.models import Action, Case, Overlay, Prediction
from classifier.services import blinding
from classifier.services.cases import pictures
from classifier.services.shared import audit, files
from classifier.views.common import Request, disclosed_case


def _with_picture(case: Case) -> Case:
    if not case.has_picture:
        raise Http404
    return case


def _viewable(request: Request, uuid: UUID) -> Case:
    return _with_picture(get_object_or_404(blinding.viewable_cases(request.user).with_id(uuid)))


def _with_overlay(request: Request, uuid: UUID) -> tuple[Case, Prediction, Overlay]:
    case = _with_picture(disclosed_case(request, uuid))
    if not case.disclosed:
        raise blinding.Blinded(blinding.CLOSED_CASE)
    if not case.result:
        raise Http404
    return case, case.result, get_object_or_404(Overlay, prediction=case.result)


def _small(case: Case) -> Grey:
    try:
        return files.small_picture(case)
    except FileNotFoundError:
        pictures.request(case)
        raise


def thumbnail(request: Request, uuid: UUID) -> HttpResponse:
    case = _viewable(request, uuid)
    left, top, right, bottom = case.frame or WHOLE_FILM
    size = (right - left) * (case.width or 1), (bottom - top) * (case.height or 1)
    png = rendering.thumbnail(_small(case), *size)
    return HttpResponse(png, "image/png")


def pixels(request: Request, uuid: UUID) -> HttpResponseBase:
    """Send the full image, or reply 202 while a worker prepares it.

    The reading room adds `preload` to the query, and reports separately when it displays the image.
    """
    case = _viewable(request, uuid)
    audit.record_viewing(request.user, case, Action.PRELOADED if "preload" in request.GET else Action.VIEWED)
    try:
        packed = default_storage.open(case.picture_key)
    except FileNotFoundError:
        if not (job := pictures.request(case)):
            raise
        return HttpResponse(status=202) if job.is_waiting else HttpResponse(job.reason, "text/plain", 409)
    pictures.note_use(case)
    return StreamingHttpResponse(picture.stream(packed), "application/octet-stream")


def overlay(request: Request, uuid: UUID) -> JsonResponse:
    drawn = _with_overlay(request, uuid)[2]
    return JsonResponse({"heat_map": drawn.heat_map, "heat_box": drawn.heat_box, "outline": drawn.outline})


def step(request: Request, uuid: UUID, name: str) -> HttpResponse:
    case, result, drawn = _with_overlay(request, uuid)
    audit.record_viewing(request.user, case)
    preprocessing = result.version.manifest["preprocessing"]
    outline = [into_frame(lung, case.frame or WHOLE_FILM) for lung in drawn.outline]
    for each in preprocessing_steps(_small(case), preprocessing, outline):
        if each.name == name:
            return HttpResponse(rendering.to_png(each.picture), "image/png")
    raise Http404
