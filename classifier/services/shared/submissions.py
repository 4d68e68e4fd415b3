"""Lets the first of several identical submissions act, and tells the others how it ended."""

import time

from django.db.models import Min
from django.db.models.functions import Now

from classifier.models import Process, Submission

PATIENCE_SECONDS = 60
PAUSE_SECONDS = 0.1


def begin(key: str) -> str | None:
    """Return None if this submission may act.

    For a repeat, wait and return where the first one led, or an empty string if that is still running.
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
    """Forget an unfinished submission that is older than every running web server, since none is on it."""
    servers = Process.objects.alive().filter(part=Process.Part.WEB)
    if since := servers.aggregate(since=Min("started_at"))["since"]:
        interrupted = Submission.objects.filter(key=key, location="", created_at__lt=since)
        if interrupted.exists():
            interrupted.delete()


def end(key: str, location: str) -> None:
    """Record where a submission led. Without a location, nothing was done and it may be sent again."""
    if location:
        Submission.objects.filter(key=key).update(location=location)
    else:
        Submission.objects.filter(key=key).delete()
