"""Sends what is owed to a destination, and keeps trying while it is down."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Count, Exists, F, Min, OuterRef, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from classifier.dicomnet import client
from classifier.dicomnet.tables import RESULT_CLASSES
from classifier.labels import NORMAL
from classifier.models import Action, Case, Delivery, Destination, JobStatus, Member, Participant, Peer, User
from classifier.services.integrations import peers, results
from classifier.services.shared import audit, jobs
from classifier.services.shared.errors import NotReady, Refusal
from classifier.services.shared.locks import case_lock

# A refusal may be a setting that someone will mend. Being down is never given up on.
REFUSED_FOR = timedelta(days=3)
NO_STORE = "Our own file store cannot be reached."


def back_off(failures: int) -> timedelta:
    return min(settings.LEASE / 30 * 2 ** min(failures, 10), 2 * settings.LEASE)


def note_state(destination: Destination, problem: str = "") -> None:
    row = type(destination)._default_manager.filter(pk=destination.pk)
    if problem:
        row.update(
            problem=problem, failures=F("failures") + 1, not_before=Now() + back_off(destination.failures)
        )
    elif destination.failures:
        row.update(problem="", failures=0, not_before=None)
        destination.failures = 0


def owed_to(destination: Any) -> QuerySet[Delivery]:
    return destination.deliveries.exclude(_is_withheld())


def _is_withheld() -> Exists:
    """While anyone is reading the case blind in a validation."""
    blind = Participant.objects.blind().values("validation")
    return Exists(Member.objects.filter(case=OuterRef("case"), exclusion="", validation__in=blind))


def attempt_each(destination: Destination, claim: UUID, send: Callable[[Delivery], None]) -> None:
    """Raises Unreachable, having put the delivery in hand back."""
    while claimed := jobs.claim(owed_to(destination).order_by("tries", "pk"), claim):
        (delivery,) = claimed
        mine, tried = jobs.while_claimed(delivery), {"tries": F("tries") + 1}
        try:
            send(delivery)
        except client.Unreachable as error:
            jobs.put_back(mine, None, reason=str(error), **tried)
            raise
        except (client.Rejected, NotReady, OSError) as error:
            reason = NO_STORE if isinstance(error, OSError) else str(error)
            if isinstance(error, client.Rejected) and timezone.now() - delivery.created_at > REFUSED_FOR:
                jobs.finish(delivery, JobStatus.FAILED, reason)
            else:
                jobs.put_back(mine, back_off(delivery.tries), reason=reason, **tried)
        except Refusal as refusal:
            jobs.finish(delivery, JobStatus.FAILED, str(refusal))
        else:
            with case_lock():
                mine.update(
                    status=JobStatus.DONE, reason="", done_at=timezone.now(), **tried, **jobs.UNCLAIMED
                )
            note_state(destination)


def to_peer(peer: Peer, claim: UUID) -> None:
    with client.link(peers.route_to(peer), RESULT_CLASSES) as link:
        attempt_each(peer, claim, partial(_send_result, link))


def _send_result(link: client.Link, delivery: Delivery) -> None:
    if not (case := Case.objects.with_results().filter(pk=delivery.case_id or 0).first()):
        return
    assert case.result and delivery.peer  # noqa: PT018
    header = results.header_for(case, *case.copies.order_by("pk"))
    is_wanted = delivery.peer.sends == Peer.Sends.ALL or case.result.label != NORMAL
    objects = [results.build(case, header, kind) for kind in results.KINDS if is_wanted]
    if _release(delivery, case):
        for each in objects:
            link.store(each)


@case_lock()
def _release(delivery: Delivery, case: Case) -> bool:
    """Before it goes, since it may arrive unacknowledged. Where only abnormal ones go, silence tells too."""
    jobs.put_back(jobs.while_claimed(delivery).filter(_is_withheld()))
    if not jobs.while_claimed(delivery).exists():
        return False
    if Case.objects.filter(pk=case.pk, sent_at=None).update(sent_at=timezone.now()) or not delivery.tries:
        audit.record(None, Action.SENT, case, str(delivery.peer))
    return True


@case_lock()
def retry(user: User, destination: Any) -> int:
    """All that waits or has failed, at once."""
    type(destination)._default_manager.filter(pk=destination.pk).update(not_before=None)
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Tried deliveries to {destination} again")
    again = destination.deliveries.filter(status__in=[JobStatus.QUEUED, JobStatus.FAILED])
    return again.update(status=JobStatus.QUEUED, attempts=0, not_before=None)


def tally(destination: Any) -> dict[str, Any]:
    waiting = destination.deliveries.filter(status__in=[JobStatus.QUEUED, JobStatus.RUNNING])
    return {
        "done": destination.deliveries.filter(status=JobStatus.DONE).count(),
        "failed": destination.deliveries.filter(status=JobStatus.FAILED).count(),
        "withheld": waiting.filter(_is_withheld()).count(),
        **waiting.exclude(_is_withheld()).aggregate(waiting=Count("pk"), oldest=Min("created_at")),
    }


def log_of(destination: Any) -> QuerySet[Delivery]:
    return destination.deliveries.select_related("case", "event").order_by("-pk")
