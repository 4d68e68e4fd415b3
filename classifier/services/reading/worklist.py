"""Reserves each reviewer's next cases, in a random order, so that no case gets more readers than needed."""

import random
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from classifier.models import Assignment, Case, CaseQuerySet, Read, ReadingSession, SiteSettings, User
from classifier.models.cases import SHUFFLE_PRIME
from classifier.services import blinding
from classifier.services.reading import reads
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock, fresh

# The number of cases to reserve: the one on the screen and two that are preloaded.
AHEAD = 3
KEPT_FOR = timedelta(minutes=10)
CANDIDATES = 50
STRETCH = 1000


def current_session(user: User, on_disagreements: bool = False) -> ReadingSession:
    """Return the user's open session, after switching it to or from the Disagreements list if need be."""
    session = ReadingSession.objects.get_or_create(user=user, ended_at=None)[0]
    if session.on_disagreements != on_disagreements:
        with case_lock():  # Cases reserved or skipped in one list must not carry over to the other.
            session.assignments.all().delete()
            session.on_disagreements = on_disagreements
            session.save(update_fields=["on_disagreements"])
    return session


def awaiting(user: User, among: CaseQuerySet | None = None) -> CaseQuerySet:
    """Return the cases that still need a read and have none from this reviewer."""
    own = Read.objects.current().filter(case=OuterRef("pk"), reviewer=user)
    return (
        (Case.objects.all() if among is None else among)
        .filter(blinding.is_not_hidden(user))
        .unconfirmed()
        .filter(Q(readers=0) | ~Exists(own), conflicts_with=None)
    )


def next_cases(session: ReadingSession, disagreements: CaseQuerySet | None = None) -> list[Case]:
    """Reserve and return the next cases. They stay the same until they are read or skipped.

    With `disagreements`, only those cases are handed out.
    """
    user = session.user
    kept = session.assignments.filter(skipped=False)
    unseen = awaiting(user, disagreements).exclude(pk__in=session.assignments.values("case"))
    wanted = [*kept.values_list("case", flat=True), *_first_in_own_order(user, unseen)]
    with case_lock():
        site = SiteSettings.load()
        cases = awaiting(user, disagreements).in_bulk(wanted)
        others = Assignment.objects.filter(case__in=wanted, skipped=False, until__gt=timezone.now())
        taken = list(others.exclude(session=session).values_list("case", flat=True))
        free = [cases[pk] for pk in wanted if pk in cases and taken.count(pk) < _places(cases[pk], site)][
            :AHEAD
        ]
        kept.delete()
        until = timezone.now() + KEPT_FOR
        assignments = [Assignment(session=session, case=case, until=until) for case in free]
        Assignment.objects.bulk_create(assignments, ignore_conflicts=True)
    return free


def _first_in_own_order(user: User, cases: CaseQuerySet) -> list[int]:
    """Return the keys of the first cases in this reader's own random order.

    Each reader starts at a different place among the shuffled cases. Multiplying by the reader's constant,
    modulo a prime, then permutes the cases that follow.
    """
    own = random.Random(user.pk).randrange(2, SHUFFLE_PRIME)
    ring = cases.order_by("shuffle").values_list("shuffle", "pk")
    stretch = list(ring.filter(shuffle__gte=own)[:STRETCH])
    stretch += ring.filter(shuffle__lt=own)[: STRETCH - len(stretch)]
    return [pk for _, pk in sorted(stretch, key=lambda row: row[0] * own % SHUFFLE_PRIME)[:CANDIDATES]]


def _places(case: Case, site: SiteSettings) -> int:
    return 1 if case.readers else site.reads_required


@case_lock()
def skip(session: ReadingSession, case: Case) -> None:
    """Put a case aside until the session ends."""
    Assignment.objects.update_or_create(
        session=session, case=fresh(case), defaults={"skipped": True, "until": timezone.now()}
    )


def last_step(session: ReadingSession) -> Read | Assignment | None:
    """Return the read or skip that an undo would take back."""
    shown = blinding.is_not_hidden(session.user, "case")
    reads_here = session.reads.current().filter(shown, from_disagreements=session.on_disagreements)
    read = reads_here.select_related("case").last()
    skipped = session.assignments.filter(shown, skipped=True).select_related("case").order_by("until").last()
    return skipped if skipped and not (read and read.created_at > skipped.until) else read


@case_lock()
def undo(session: ReadingSession, case: Case) -> None:
    """Undo this session's read or skip of the case, and show the case next. Repeating this is harmless."""
    case = fresh(case)
    if read := session.reads.current().filter(case=case).first():
        reads.undo_read(session.user, read)
    elif case.reads.current().filter(reviewer=session.user).exists():
        raise Refusal("You have since answered this case elsewhere. Correct it on the case's page.")
    later = list(session.assignments.filter(skipped=False).exclude(case=case).values_list("case", flat=True))
    session.assignments.filter(case__in=[case.pk, *later]).delete()
    until = timezone.now() + KEPT_FOR
    Assignment.objects.bulk_create(
        Assignment(session=session, case_id=pk, until=until) for pk in [case.pk, *later]
    )


@case_lock()
def finish(session: ReadingSession) -> None:
    session.assignments.all().delete()
    ReadingSession.objects.filter(pk=session.pk).update(ended_at=timezone.now())
