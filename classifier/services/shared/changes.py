"""The feed of changed cases.

Database triggers record changes to a case's own row. This module records the other changes, such as who may
see a case.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID, uuid4

from django.db.models import Exists, Min, OuterRef, Q, QuerySet
from more_itertools import chunked

from classifier.models import Action, AuditEvent, Case, Change, Departure, SiteSettings, Upload, User
from classifier.services.shared.locks import case_lock

AT_ONCE = 500


def note(cases: Iterable[Case]) -> None:
    """Add these cases to the change feed, because who may see them has changed.

    The caller must hold the case lock.
    """
    for chunk in chunked(cases, AT_ONCE):
        Change.objects.filter(case__in=[case.uuid for case in chunk]).delete()
        Change.objects.bulk_create(Change(case=case.uuid, gone=False, date=case.date) for case in chunk)


def note_departures(uploads: QuerySet[Upload]) -> None:
    """Record which users and DICOM nodes sent these uploads, so that the feed can tell them if a case goes.

    Call this before the uploads are deleted or moved to another case.
    """
    senders = uploads.exclude(case=None).exclude(user=None, peer=None).order_by()
    rows = senders.values_list("case__uuid", "user", "peer").distinct()
    Departure.objects.bulk_create(
        Departure(case=case, user_id=user, peer_id=peer) for case, user, peer in rows
    )


def note_access(uploads: QuerySet[Upload], losing: Iterable[User]) -> None:
    """Record that access to these uploads' cases has changed, and that the users in `losing` have lost it."""
    cases = list(Case.objects.filter(pk__in=uploads.values("case")).only("uuid", "date").order_by("pk"))
    for user in losing:
        Departure.objects.bulk_create((Departure(case=case.uuid, user=user) for case in cases), AT_ONCE)
    note(cases)


@case_lock()
def restart() -> None:
    """Rebuild the change feed after a restore from a backup.

    The triggers have listed only the cases that exist, so this adds the cases that have gone. It also marks
    the point of the restore, so that clients with older cursors start again.
    """
    marker = Change.objects.create(case=uuid4(), gone=True)
    SiteSettings.objects.update(restored_change=Change.objects.aggregate(first=Min("pk"))["first"] - 1)
    marker.delete()
    known = AuditEvent.objects.filter(action__in=[Action.UPLOADED, Action.ERASED])
    gone = (
        known.exclude(Exists(Change.objects.filter(case=OuterRef("case"))))
        .order_by()
        .values_list("case", flat=True)
    )
    Change.objects.bulk_create((Change(case=each, gone=True) for each in gone.distinct() if each), AT_ONCE)


@dataclass(frozen=True)
class Page:
    changes: list[Change]
    cursor: int
    more: bool
    restored: bool


def since(user: User, cursor: int) -> Page:
    """Return the next page of changes that the user may see.

    A case to which the user has lost access is reported as gone.
    """
    restored = SiteSettings.load().restored_change
    start = max(cursor, restored)
    page = list(Change.objects.filter(pk__gt=start).order_by("pk")[:AT_ONCE])
    shown = page if user.is_reviewer else _for_clinician(user, page)
    return Page(shown, page[-1].pk if page else start, len(page) == AT_ONCE, 0 < cursor < restored)


def _for_clinician(user: User, page: list[Change]) -> list[Change]:
    ids = [each.case for each in page]
    theirs: set[UUID] = set(
        Upload.objects.known_to(user).filter(case__uuid__in=ids).values_list("case__uuid", flat=True)
    )
    departed = Departure.objects.filter(Q(user=user) | Q(peer__in=user.peers.all()), case__in=ids)
    gone = set(departed.values_list("case", flat=True)) - theirs
    return [Change(case=each, gone=each in gone) for each in ids if each in theirs or each in gone]
