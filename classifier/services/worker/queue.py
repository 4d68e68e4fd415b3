"""Requeues held and failed cases at a user's request, and waits for a case's result."""

import time
from uuid import UUID

from classifier.models import Action, Case, CaseQuerySet, Priority, Status, User
from classifier.services.shared import audit, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock


def release(user: User, case: Case) -> None:
    """Queue a held case for scoring, because a reviewer has confirmed that it is a frontal chest X-ray."""
    if case.conflicts_with_id:
        raise Refusal(
            "This image is here under two patient ids, so it cannot be released. Choose the right patient "
            "instead."
        )
    held = Case.objects.filter(pk=case.pk, status=Status.HELD)
    if not _queue_again(user, held, Action.RELEASED, released=True, priority=Priority.SINGLE):
        raise Refusal("Only a held case can be released.")


def retry(user: User, case: Case) -> None:
    if not retry_failed(user, Case.objects.filter(pk=case.pk)):
        raise Refusal("Only a failed case can be retried.")


def retry_failed(user: User, cases: CaseQuerySet) -> int:
    return _queue_again(user, cases.filter(status=Status.FAILED), Action.RETRIED)


def _queue_again(user: User, cases: CaseQuerySet, action: Action, **changes: object) -> int:
    with case_lock():
        audit.record_each(user, action, cases.only("uuid"))
        count = cases.update(status=Status.QUEUED, reason="", attempts=0, **changes)
    wakeups.announce_cases(count)
    return count


def await_outcome(uuid: UUID, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and Case.objects.with_id(uuid).waiting().exists():
        time.sleep(0.04)
