from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from classifier.models import Action, AuditedCases, AuditEvent, Case, Copy, ModelVersion, User
from classifier.models.originals import id_range

ONE_VIEWING = timedelta(minutes=5)


def record(
    user: User | None,
    action: Action,
    case: Case | None = None,
    detail: str = "",
    version: ModelVersion | None = None,
) -> AuditEvent:
    return AuditEvent.objects.create(
        user=user,
        action=action,
        case=case.uuid if case else None,
        model=version.name if version else "",
        detail=detail,
    )


def record_each(user: User | None, action: Action, cases: Iterable[Case], detail: str = "") -> None:
    events = (AuditEvent(user=user, action=action, case=case.uuid, detail=detail) for case in cases)
    AuditEvent.objects.bulk_create(events)


def record_viewing(user: User, case: Case, action: Action = Action.VIEWED) -> None:
    """Record in the audit trail that the user viewed or preloaded a case.

    Repeats within `ONE_VIEWING` are not recorded, so a page, its image and a client's polling count as one
    view.
    """
    earlier = AuditEvent.objects.filter(case=case.uuid, user=user, action=action)
    if not earlier.filter(at__gt=timezone.now() - ONE_VIEWING).exists():
        record(user, action, case)


def add_cases(event: AuditEvent, ids: Iterable[UUID]) -> None:
    AuditedCases.objects.create(event=event, ids="".join(f" {each.hex}" for each in ids))


def events_of_case(start: str) -> QuerySet[AuditEvent]:
    """Return the audit events of a case, given its id or the start of its id.

    The events of copies that were merged into the case are included. Events are found even after the case has
    been erased.
    """
    cases = Case.objects.with_short_id(start)
    joined = {
        *cases.values_list("uuid", flat=True),
        *Copy.objects.filter(case__in=cases).values_list("uuid", flat=True),
    }
    listed = Q(pk__in=[])
    for digits in {start.lower().replace("-", ""), *(each.hex for each in joined)}:
        listed |= Q(ids__contains=f" {digits}")
    among_many = list(AuditedCases.objects.filter(listed).values_list("event", flat=True))
    return AuditEvent.objects.filter(
        Q(case__range=id_range(start)) | Q(case__in=joined) | Q(pk__in=among_many)
    )


def search(case: str = "", **given: object) -> QuerySet[AuditEvent]:
    """Return audit events filtered by case id (or its start), `user`, `action`, `date_from` and `date_to`."""
    lookups = {"user": "user", "action": "action", "date_from": "at__date__gte", "date_to": "at__date__lte"}
    events = events_of_case(case) if case else AuditEvent.objects.all()
    return events.filter(**{lookups[name]: value for name, value in given.items() if value}).select_related(
        "user"
    )
