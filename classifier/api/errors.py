"""Converts errors to API responses with a suitable HTTP status and message."""

import logging
from typing import Any

from django.conf import settings
from django.core.exceptions import (
    ObjectDoesNotExist,
    RequestDataTooBig,
    TooManyFieldsSent,
    TooManyFilesSent,
    ValidationError,
)
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.defaults import page_not_found
from rest_framework import exceptions
from rest_framework.exceptions import NotAuthenticated
from rest_framework.response import Response
from rest_framework.serializers import as_serializer_error
from rest_framework.views import exception_handler

from classifier.imaging.limits import TooLarge
from classifier.services.shared.errors import Question, Refusal, StorageDown
from classifier.services.shared.jobs import DATABASE_AWAY
from classifier.sheets.tables import BadTable
from cxrweb.middleware import to_sign_in

logger = logging.getLogger(__name__)

STATUSES = {BadTable: 400, Refusal: 409, TooLarge: 413, StorageDown: 503}


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Return a 404 for a path that matches no URL pattern, as JSON if it is an API request."""
    if request.path.startswith("/api/v1/") and "text/html" not in request.headers.get("Accept", ""):
        return JsonResponse({"detail": "Not found."}, status=404)
    return page_not_found(request, exception)


def explain(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    request = context["request"]
    if isinstance(error, NotAuthenticated) and "text/html" in request.headers.get("Accept", ""):
        # A browser followed a download link while signed out.
        return to_sign_in(request._request, is_page=False)
    if isinstance(error, ValidationError):  # raised by a model's own validation
        error = exceptions.ValidationError(as_serializer_error(error))
    if isinstance(error, Question):
        return Response({"detail": str(error), "confirm_with": error.confirm_with}, 409)
    if isinstance(error, FileNotFoundError | ObjectDoesNotExist):  # the object was erased during the request
        error = Http404()
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return Response({"detail": str(error)}, status)
    if isinstance(error, TooManyFilesSent | TooManyFieldsSent | RequestDataTooBig):
        most = settings.DATA_UPLOAD_MAX_NUMBER_FILES
        return Response({"detail": f"The request is too large. Send at most {most} files at once."}, 413)
    if isinstance(error, (*DATABASE_AWAY, OSError)):
        logger.error("A request met an outage", exc_info=error)
        down = StorageDown() if isinstance(error, OSError) else "The database cannot be reached. Try again."
        return Response({"detail": str(down)}, 503)
    return exception_handler(error, context)
