import logging
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import ObjectDoesNotExist
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin
from django.views import csrf

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]


def to_sign_in(request: HttpRequest, is_page: bool) -> HttpResponse:
    """Redirect to the sign-in page, and set where the user returns after signing in.

    If `is_page` is true, the user returns to the requested URL. Otherwise the request was a form submission
    or an htmx request, and the user returns to the page that sent it.
    """
    back = request.get_full_path()
    if not is_page:
        came_from = urlsplit(request.headers.get("HX-Current-URL") or request.headers.get("Referer", ""))
        is_ours = came_from.netloc == request.get_host()
        back = urlunsplit(("", "", came_from.path, came_from.query, "")) if is_ours else reverse("home")
    url = reverse("login", query={"next": back} | ({"unsent": "true"} if request.method == "POST" else {}))
    # htmx would insert the sign-in page into the current page if it followed an ordinary redirect.
    return (
        HttpResponse(status=401, headers={"HX-Redirect": url})
        if "HX-Request" in request.headers
        else redirect(url)
    )


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        return to_sign_in(request, is_page=request.method == "GET" and "HX-Request" not in request.headers)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Handle a failed CSRF check, and redirect to the sign-in page if the user's session has expired."""
    is_open_to_all = request.resolver_match and request.resolver_match.url_name in {"login", "setup"}
    if request.user.is_authenticated or is_open_to_all:
        return csrf.csrf_failure(request, reason)
    return to_sign_in(request, is_page=False)


def no_store(get_response: View) -> View:
    """Tell browsers not to cache responses, so that no patient data stays on a shared workstation."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        add_never_cache_headers(response)
        return response

    return middleware


class GoneMiddleware(MiddlewareMixin):
    """Responds with 404 instead of 500 when a file or database row is erased while a request is running."""

    def process_exception(self, request: HttpRequest, error: Exception) -> None:
        if isinstance(error, FileNotFoundError | ObjectDoesNotExist):
            logger.warning("A request missed a file or row", exc_info=error)
            raise Http404 from error


class OutageMiddleware(MiddlewareMixin):
    """Shows an explanatory 503 page when the database or the file store is unavailable or full.

    The API handles these errors separately, in `classifier.api.errors`.
    """

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, FileNotFoundError) or not isinstance(
            error, OperationalError | InterfaceError | OSError
        ):
            return None
        logger.error("A request met an outage", exc_info=error)
        return HttpResponse(render_to_string("503.html"), status=503)
