"""Helpers shared by the page views, for permissions, visible cases, paging and error messages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django_htmx.middleware import HtmxDetails

from classifier.filters.leaders import LeadersFirst
from classifier.models import Case, CaseQuerySet, User
from classifier.services import blinding
from classifier.services.shared import counting
from classifier.services.shared.errors import Refusal

View = Callable[..., HttpResponseBase]


class Request(HttpRequest):
    """A request from a signed-in user, with the attributes that the middleware adds."""

    user: User
    htmx: HtmxDetails


def require(allowed: bool) -> None:
    if not allowed:
        raise PermissionDenied


def _only_for(role: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: Request, **kwargs: Any) -> HttpResponseBase:
            require(getattr(request.user, role))
            return view(request, **kwargs)

        return guarded

    return decorate


for_reviewers = _only_for("is_reviewer")
for_admins = _only_for("is_admin")


def visible_cases(request: Request) -> CaseQuerySet:
    return blinding.visible_cases(request.user)


def visible_case(request: Request, uuid: UUID) -> Case:
    return blinding.find_case(request.user, uuid)


def disclosed_case(request: Request, uuid: UUID) -> Case:
    return blinding.disclose(request.user, [visible_case(request, uuid)])[0]


def back_to(request: Request, case: Case) -> HttpResponse:
    """Redirect to the case's page, keeping the case list's filters in the query string."""
    return redirect(reverse("case", args=[case.uuid], query=request.GET))


def mark_of(*shown: object) -> str:
    """Return a hash of the values that a page shows.

    The page's form sends it back as `shown`, so that `is_stale` can detect changes made in the meantime.
    """
    return salted_hmac("shown", repr(shown), algorithm="sha256").hexdigest()


def is_stale(request: Request, mark: str) -> bool:
    return request.POST.get("shown", mark) != mark


def page_of(request: Request, items: Any, size: int = 25, is_costly: bool = False) -> Page:
    """Return the page that the request asks for. Its paginator's `total` is a `Count`."""
    asked = request.GET.get("page", "")
    before = (int(asked) - 1) * size if asked.isdecimal() and len(asked) < 10 and int(asked) else 0
    paginator: Any = Paginator(items, size)
    is_query = isinstance(items, QuerySet | LeadersFirst)
    paginator.total = counting.count(items, before, is_costly) if is_query else counting.Count(len(items))
    paginator.count = paginator.total.number
    return paginator.get_page(asked)


@contextmanager
def reporting_outcome(request: Request, success: str = "") -> Iterator[None]:
    """Show the user a success or error message on their next page, depending on how the block ends."""
    try:
        yield
    except Refusal as refusal:
        messages.error(request, str(refusal))
    except ValidationError as error:  # another user saved a conflicting record after the form was validated
        messages.error(request, " ".join(error.messages))
    else:
        if success:
            messages.success(request, success)
