"""Who is blind in a validation. `Case.objects.visible_to` hides its cases from them everywhere else."""

from collections.abc import Iterable

from django.db.models import Exists, OuterRef, Q

from classifier.models import Case, Exposure, Member, Participant, Read, Reference, User, Validation
from classifier.services.reading import exposure
from classifier.services.shared.errors import Refusal

STILL_BLIND = "You are still reading some of these films blind. Finish that first."


def note_what_was_seen(participant: Participant) -> None:
    """Under the lock, just before they become blind. Afterwards they could see nothing more."""
    user, case = User.objects.get(pk=participant.user_id), OuterRef("case")
    saw = Q(case__sent_at__isnull=False)
    for rows in (
        Exposure.objects.filter(case=case, user=user),
        Read.objects.filter(case=case, reviewer=user, undone=False),
        Reference.objects.filter(case=case, user=user),
        Member.objects.filter(case=case, seen_by=user),
    ):
        saw |= Q(Exists(rows))
    if user.metrics_seen_at:
        # Figures have shown them nothing of a case since another validation hid it.
        hidden = Member.hidden_from(user)
        saw |= Q(case__confirmed_since__lte=user.metrics_seen_at) & (
            Q() if hidden is None else ~Q(case__in=hidden)
        )
    mark_seen(user, participant.validation.members.filter(saw).values_list("pk", flat=True))


def mark_seen(user: User, members: Iterable[int]) -> None:
    link = Member.seen_by.through
    link.objects.bulk_create((link(member_id=pk, user_id=user.pk) for pk in members), ignore_conflicts=True)


def is_blind_to(user: User, validation: Validation) -> bool:
    """In it, or in another that shares a case with it."""
    hidden = Member.hidden_from(user)
    return hidden is not None and validation.members.filter(case__in=hidden).exists()


def open_results(user: User, validation: Validation) -> None:
    """Before they are shown. It is recorded, as for any result that is asked for."""
    if is_blind_to(user, validation):
        raise Refusal(STILL_BLIND)
    if not validation.closed_at:
        raise Refusal("Results are shown once the validation is closed.")
    exposure.reveal(user, Case.objects.filter(memberships__validation=validation))
