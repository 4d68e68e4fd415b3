from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpResponseBase
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac

from classifier.services.shared import submissions
from classifier.views.common import Request, View

ALREADY_DONE = "This form had been sent already, so the action was carried out only once."
UNFINISHED = "This action is still running or was interrupted. Check its result before you try again."


def once(view: View) -> View:
    """Decorate a view so that submitting the same form twice performs the action only once.

    The repeat is redirected to the result of the first submission. Each rendering of a form has its own CSRF
    token, so the same values from a newly loaded page count as a new submission. A view is considered to have
    performed its action if it redirects or sets `Content-Location`.
    """

    @wraps(view)
    def guarded(request: Request, **kwargs: Any) -> HttpResponseBase:
        if "csrfmiddlewaretoken" not in request.POST:
            return view(request, **kwargs)
        sent = f"{request.get_full_path()} {request.POST.urlencode()}"
        key = salted_hmac("submission", sent, algorithm="sha256").hexdigest()
        if (location := submissions.begin(key)) is not None:
            messages.info(
                request,
                ALREADY_DONE if location else UNFINISHED,
            )
            return redirect(location or "home")
        location = ""
        try:
            response = view(request, **kwargs)
            location = response.get("Location") or response.get("Content-Location") or ""
            return response
        finally:
            submissions.end(key, location)

    return guarded
