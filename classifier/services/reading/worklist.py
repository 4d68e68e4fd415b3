"""Hands each reviewer their next cases, in their own shuffled order, without collisions."""

import random
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.db.models.expressions import Combinable
from django.utils import timezone

from classifier.models import Assignment, Case, CaseQuerySet, Read, SiteSettings, Sitting, User
from classifier.models.cases import SHUFFLE_PRIME
from classifier.services.reading import reads
from classifier.services.shared.errors import Refusal

# The film on the screen and two that are loading behind it.
AHEAD = 3
KEPT_FOR = timedelta(minutes=10)
CANDIDATES = 50


def current_sitting(user: User) -> Sitting:
    return Sitting.objects.get_or_create(user=user, ended_at=None)[0]


def awaiting(user: User) -> CaseQuerySet:
    """The cases that still need a read and have none from this reviewer."""
    own = Read.objects.answers().filter(case=OuterRef("pk"), reviewer=user)
    return Case.objects.unconfirmed().filter(Q(readers=0) | ~Exists(own))


def next_cases(sitting: Sitting) -> list[Case]:
    """The same cases until they are read or skipped, so a closed browser resumes where it was."""
    user = sitting.user
    kept = sitting.assignments.filter(skipped=False)
    candidates = (
        awaiting(user)
        .exclude(pk__in=sitting.assignments.values("case"))
        .order_by(_own_order(user))
        .values_list("pk", flat=True)
    )
    # Found before the lock is taken, since it is the one query that grows with the site.
    wanted = [*kept.values_list("case", flat=True), *candidates[:CANDIDATES]]
    with transaction.atomic():
        site = SiteSettings.objects.select_for_update().get()
        cases = awaiting(user).in_bulk(wanted)
        others = Assignment.objects.filter(case__in=wanted, skipped=False, until__gt=timezone.now())
        taken = list(others.exclude(sitting=sitting).values_list("case", flat=True))
        free = [cases[pk] for pk in wanted if pk in cases and taken.count(pk) < _places(cases[pk], site)][
            :AHEAD
        ]
        kept.delete()
        until = timezone.now() + KEPT_FOR
        assignments = [Assignment(sitting=sitting, case=case, until=until) for case in free]
        Assignment.objects.bulk_create(assignments, ignore_conflicts=True)
    return free


def _own_order(user: User) -> Combinable:
    """Multiplying by a constant modulo a prime permutes the cases, differently for each constant."""
    return F("shuffle") * random.Random(user.pk).randrange(2, SHUFFLE_PRIME) % SHUFFLE_PRIME


def _places(case: Case, site: SiteSettings) -> int:
    return 1 if case.disputed else (case.reads_required or site.reads_required) - case.readers


def skip(sitting: Sitting, case: Case) -> None:
    """Until the sitting ends."""
    Assignment.objects.update_or_create(
        sitting=sitting, case=case, defaults={"skipped": True, "until": timezone.now()}
    )


@transaction.atomic
def undo(sitting: Sitting) -> None:
    """Takes back the sitting's last read or skip, and makes that case the next."""
    read = sitting.reads.current().last()
    skipped = sitting.assignments.filter(skipped=True).order_by("until").last()
    if skipped and not (read and read.created_at > skipped.until):
        case = skipped.case
    elif read:
        reads.undo_read(sitting.user, read)
        case = read.case
    else:
        raise Refusal("There is nothing to undo.")
    later = list(sitting.assignments.filter(skipped=False).exclude(case=case).values_list("case", flat=True))
    sitting.assignments.filter(case__in=[case.pk, *later]).delete()
    until = timezone.now() + KEPT_FOR
    Assignment.objects.bulk_create(
        Assignment(sitting=sitting, case_id=pk, until=until) for pk in [case.pk, *later]
    )


@transaction.atomic
def finish(sitting: Sitting) -> None:
    sitting.assignments.all().delete()
    Sitting.objects.filter(pk=sitting.pk).update(ended_at=timezone.now())
