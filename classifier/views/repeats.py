from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpResponseBase
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac

from classifier.services.shared import submissions
from classifier.views.common import Request, View

ALREADY_DONE = "That had been sent already, and was done once."
UNFINISHED = "That is still being done, or was interrupted. Check its result before you try again."


def once(view: View) -> View:
    """Make a view act once on a form that is sent twice, and redirect the repeat to the first result.

    Each rendering of a form has its own CSRF token, so the same fields from a new page do act. A view has
    acted if it redirects, or names its `Content-Location`.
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
