"""Prevents duplicate form submissions: the first is processed, and repeats get the same redirect."""

import time

from django.db.models import Min
from django.db.models.functions import Now

from classifier.models import Process, Submission

PATIENCE_SECONDS = 60
PAUSE_SECONDS = 0.1


def begin(key: str) -> str | None:
    """Register a form submission, and return None if it is the first with this key and should be processed.

    For a repeat, wait for the first submission and return the URL that it redirected to. Return an empty
    string if the first is still running after `PATIENCE_SECONDS`.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        submission, is_first = Submission.objects.get_or_create(key=key, defaults={"created_at": Now()})
        if is_first:
            return None
        if submission.location or time.monotonic() > deadline:
            return submission.location
        _forget_if_interrupted(key)
        time.sleep(PAUSE_SECONDS)


def _forget_if_interrupted(key: str) -> None:
    """Delete an unfinished submission that began before every running web server started.

    The server that was handling it has stopped, so it will never finish.
    """
    servers = Process.objects.alive().filter(part=Process.Part.WEB)
    if since := servers.aggregate(since=Min("started_at"))["since"]:
        interrupted = Submission.objects.filter(key=key, location="", created_at__lt=since)
        if interrupted.exists():
            interrupted.delete()


def end(key: str, location: str) -> None:
    """Record the URL that a submission redirected to.

    An empty `location` means that nothing was changed, so the same form may be submitted again.
    """
    if location:
        Submission.objects.filter(key=key).update(location=location)
    else:
        Submission.objects.filter(key=key).delete()
