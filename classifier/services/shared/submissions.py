"""Lets the first of several identical submissions act, and tells the others how it ended."""

import time

from classifier.models import Submission

PATIENCE_SECONDS = 60
PAUSE_SECONDS = 0.1


def begin(key: str) -> str | None:
    """None for the one that may act. For a repeat: where the first led, or "" if it is still busy."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        submission, is_first = Submission.objects.get_or_create(key=key)
        if is_first:
            return None
        if submission.location or time.monotonic() > deadline:
            return submission.location
        time.sleep(PAUSE_SECONDS)


def end(key: str, location: str) -> None:
    """Without a location nothing was done, and the form may be sent again."""
    if location:
        Submission.objects.filter(key=key).update(location=location)
    else:
        Submission.objects.filter(key=key).delete()
