from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from classifier.models import Action, AuditEvent, Case, ModelVersion, User

ONE_VIEWING = timedelta(minutes=5)


def record(
    user: User | None,
    action: Action,
    case: Case | None = None,
    detail: str = "",
    version: ModelVersion | None = None,
) -> None:
    AuditEvent.objects.create(
        user=user,
        action=action,
        case=case.uuid if case else None,
        model=version.name if version else "",
        detail=detail,
    )


def record_each(user: User | None, action: Action, cases: Iterable[Case], detail: str = "") -> None:
    events = (AuditEvent(user=user, action=action, case=case.uuid, detail=detail) for case in cases)
    AuditEvent.objects.bulk_create(events)


def record_viewing(user: User, case: Case) -> None:
    """A page, its film and a client's polling are one viewing."""
    viewings = AuditEvent.objects.filter(case=case.uuid, user=user, action=Action.VIEWED)
    if not viewings.filter(at__gt=timezone.now() - ONE_VIEWING).exists():
        record(user, Action.VIEWED, case)
