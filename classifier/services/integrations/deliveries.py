"""Sends what is owed to a destination, and keeps trying while it is down."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, F, Min, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from classifier.dicomnet import client
from classifier.models import Action, Delivery, Destination, JobStatus, Member, Participant, Peer, User
from classifier.services.shared import audit, jobs
from classifier.services.shared.errors import NotReady, Refusal
from classifier.services.shared.locks import case_lock

State = Delivery.Status
DISCARDABLE = {"waiting": State.QUEUED, "held": State.HELD, "failed": State.FAILED}
# A refusal may be due to a setting that someone will fix. A destination that is down is tried for ever.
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
    """Return the deliveries that nothing here is holding back."""
    if not isinstance(destination, Peer):
        return destination.deliveries.filter(webhook__paused=False)
    senders = Peer.objects.filter(
        Q(results_to=destination) | Q(pk=destination.pk, results_to=None), paused=False
    )
    sending = senders.exclude(sends=Peer.Sends.NOTHING)
    return destination.deliveries.filter(~_is_withheld(), peer__paused=False, upload__peer__in=sending)


def _is_withheld() -> Exists:
    """Match a result while anyone is reading its case blind in a validation."""
    blind = Participant.objects.blind().values("validation")
    return Exists(Member.objects.filter(case=OuterRef("upload__case"), exclusion="", validation__in=blind))


def attempt_each(destination: Destination, claim: UUID, send: Callable[[Delivery], None]) -> None:
    """Send each delivery that is due. If the destination is down, put it back and raise Unreachable."""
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


@case_lock()
def retry(user: User, destination: Any) -> int:
    """Try everything that is waiting or has failed again at once. Return the number of results or events."""
    type(destination)._default_manager.filter(pk=destination.pk).update(not_before=None)
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Tried deliveries to {destination} again")
    again = destination.deliveries.filter(status__in=[State.QUEUED, State.FAILED])
    count = count_results(again)
    again.update(status=State.QUEUED, attempts=0, not_before=None)
    return count


@case_lock()
def set_paused(user: User, destination: Destination, paused: bool) -> None:
    """Pause or resume a destination. While it is paused, its deliveries and pulls wait."""
    row = type(destination)._default_manager.filter(pk=destination.pk, paused=not paused)
    if row.update(paused=paused, problem="", failures=0, not_before=None):
        audit.record(
            user, Action.CHANGED_CONNECTION, detail=f"{'Paused' if paused else 'Resumed'} {destination}"
        )
    destination.refresh_from_db()


@case_lock()
def discard(user: User, peer: Peer, states: Collection[str], before: datetime | None = None) -> int:
    """Give up the node's results that are in these `DISCARDABLE` states, and return their number."""
    chosen = peer.deliveries.filter(status__in=[DISCARDABLE[state] for state in states])
    chosen = chosen.filter(created_at__lte=before) if before else chosen
    if count := count_results(chosen):
        chosen.update(status=State.DISCARDED)
        audit.record(user, Action.CHANGED_CONNECTION, detail=f"Discarded results for {peer}: {count}")
    return count


def count_results(deliveries: QuerySet[Delivery]) -> int:
    """Count a result's report and heat map as one."""
    return deliveries.values("upload", "event").distinct().count()


def tally(destination: Any) -> dict[str, Any]:
    """Count the destination's results or events by state. `paused` is a part of `waiting`."""
    everything, unsent = destination.deliveries, {"status__in": [State.QUEUED, State.RUNNING]}
    waiting, owed = everything.filter(**unsent), owed_to(destination).filter(**unsent)
    unfinished = Delivery.objects.filter(upload=OuterRef("upload"), peer=OuterRef("peer")).exclude(
        status=State.DONE
    )
    done = everything.filter(~Exists(unfinished), status=State.DONE).exclude(kind=Delivery.Kind.CAPTURE)
    not_withheld = count_results(waiting.exclude(_is_withheld()))
    return {
        "done": done.count(),
        "failed": count_results(everything.filter(status=State.FAILED)),
        "held": count_results(everything.filter(status=State.HELD)),
        "withheld": count_results(waiting.filter(_is_withheld())),
        "waiting": not_withheld,
        "paused": max(0, not_withheld - count_results(owed)),
        **owed.aggregate(oldest=Min("created_at")),
    }


def log_of(destination: Any) -> QuerySet[Delivery]:
    listed = destination.deliveries.exclude(status=State.AWAITING)
    return listed.select_related("upload__case", "event").order_by("-pk")
