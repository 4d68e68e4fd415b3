import logging
from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRefresh

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        # A polling fragment would otherwise draw the sign-in page inside itself.
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        return super().handle_no_permission(request, view_func)


def no_store(get_response: View) -> View:
    """Keeps patients' pages and films out of the caches of shared workstations."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        add_never_cache_headers(response)
        return response

    return middleware


class GoneMiddleware(MiddlewareMixin):
    """A file or row that was erased while the request ran is not found, and is no fault of the server's."""

    def process_exception(self, request: HttpRequest, error: Exception) -> None:
        if isinstance(error, FileNotFoundError | ObjectDoesNotExist):
            logger.warning("A request missed a file or row", exc_info=error)
            raise Http404 from error
