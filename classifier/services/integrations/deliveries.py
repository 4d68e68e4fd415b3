"""Sends queued results and events to DICOM nodes and webhooks, and retries while a destination is down."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, F, Min, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from classifier.dicomnet import client
from classifier.models import (
    Action,
    Delivery,
    Destination,
    JobStatus,
    Peer,
    Pull,
    User,
    Webhook,
)
from classifier.services import blinding
from classifier.services.shared import audit, jobs
from classifier.services.shared.errors import NotReady, Refusal
from classifier.services.shared.locks import case_lock

State = Delivery.Status
UNSENT = (State.QUEUED, State.RUNNING)
LOGGED = [state for state in State if state != State.AWAITING]
DISCARDABLE = {"waiting": State.QUEUED, "held": State.HELD, "failed": State.FAILED}
# A refused delivery is retried for this long, because someone may fix the setting that caused the refusal. A
# destination that is down is retried indefinitely.
REFUSED_FOR = timedelta(days=3)
NO_STORE = "CXRweb's own file store cannot be reached."


class Gone(client.Unreachable):
    """The destination has replied that it accepts no more deliveries (HTTP 410 Gone)."""


def back_off(failures: int) -> timedelta:
    return min(settings.LEASE / 30 * 2 ** min(failures, 10), 2 * settings.LEASE)


def note_state(destination: Destination, problem: str = "") -> None:
    """Record why the destination cannot be reached, or clear its error if `problem` is empty."""
    row = type(destination)._default_manager.filter(pk=destination.pk)
    if problem:
        row.update(
            problem=problem, failures=F("failures") + 1, not_before=Now() + back_off(destination.failures)
        )
    else:
        _clear_problems(row)
        destination.failures = 0


def _clear_problems(destinations: QuerySet[Any]) -> None:
    """Clear these destinations' errors. A paused one keeps its message, which says why it was paused."""
    if (troubled := destinations.filter(paused=False).exclude(problem="", failures=0)).exists():
        troubled.update(problem="", failures=0, not_before=None)


def forget_idle_problems() -> None:
    """Clear the errors of destinations with no work waiting, since no later attempt would clear them."""
    unsent = Delivery.objects.filter(status__in=UNSENT)
    pulling = Pull.objects.filter(status__in=[JobStatus.QUEUED, JobStatus.RUNNING], peer=OuterRef("pk"))
    _clear_problems(Peer.objects.filter(~Exists(unsent.filter(peer=OuterRef("pk"))), ~Exists(pulling)))
    _clear_problems(Webhook.objects.filter(~Exists(unsent.filter(webhook=OuterRef("pk")))))


def owed_to(destination: Any) -> QuerySet[Delivery]:
    """Return the destination's deliveries that are not held back by a pause, routing or blinding."""
    if not isinstance(destination, Peer):
        return destination.deliveries.filter(webhook__paused=False)
    senders = Peer.objects.filter(
        Q(results_to=destination) | Q(pk=destination.pk, results_to=None), paused=False
    )
    sending = senders.exclude(sends=Peer.Sends.NOTHING)
    return destination.deliveries.filter(~_is_withheld(), peer__paused=False, upload__peer__in=sending)


def _is_withheld() -> Exists:
    """Return a condition matching deliveries whose case someone is reading blind in a validation."""
    return blinding.is_being_read_blind("upload__case")


def attempt_each(destination: Destination, claim: UUID, send: Callable[[Delivery], None]) -> None:
    """Send each delivery that is due.

    If the destination is down, requeue the delivery and raise `Unreachable`.
    """
    while claimed := jobs.claim(owed_to(destination).order_by("tries", "pk"), claim):
        (delivery,) = claimed
        mine = jobs.while_claimed(delivery)
        try:
            send(delivery)
        except client.Unreachable as error:
            refused_at = timezone.now() if isinstance(error, Gone) else None
            jobs.put_back(mine, None, reason=str(error), tries=F("tries") + 1, refused_at=refused_at)
            raise
        except (NotReady, OSError) as error:
            reason = NO_STORE if isinstance(error, OSError) else str(error)
            jobs.put_back(mine, back_off(delivery.tries), reason=reason, tries=F("tries") + 1)
        except client.Rejected as error:
            _note_refusal(delivery, str(error), is_final=timezone.now() - delivery.created_at > REFUSED_FOR)
            note_state(destination)
        except Refusal as refusal:
            _note_refusal(delivery, str(refusal), is_final=True)
        else:
            done = {"status": State.DONE, "reason": "", "done_at": timezone.now(), "refused_at": None}
            with case_lock():
                mine.update(**done, tries=F("tries") + 1, **jobs.UNCLAIMED)
            note_state(destination)


@case_lock()
def _note_refusal(delivery: Delivery, reason: str, is_final: bool) -> None:
    mine = jobs.while_claimed(delivery)
    mine.update(refused_at=timezone.now(), tries=F("tries") + 1)
    if is_final:
        jobs.finish(delivery, JobStatus.FAILED, reason)
    else:
        jobs.put_back(mine, back_off(delivery.tries), reason=reason)


def end_wait(destination: Destination) -> None:
    """Allow the next attempt on the destination at once, even if it has asked for a delay."""
    waits = ["not_before", *(["retry_after"] if isinstance(destination, Webhook) else [])]
    type(destination)._default_manager.filter(pk=destination.pk).update(**dict.fromkeys(waits))


@case_lock()
def retry(user: User, destination: Any) -> int:
    """Retry the destination's waiting and failed deliveries at once.

    Return the number of results or events.
    """
    end_wait(destination)
    audit.record(user, Action.CHANGED_CONNECTION, detail=f"Tried deliveries to {destination} again")
    again = destination.deliveries.filter(status__in=[State.QUEUED, State.FAILED])
    count = count_results(again)
    again.update(status=State.QUEUED, attempts=0, not_before=None)
    return count


@case_lock()
def set_paused(user: User | None, destination: Destination, paused: bool) -> None:
    """Pause or resume a destination. While it is paused, its deliveries and pulls wait."""
    row = type(destination)._default_manager.filter(pk=destination.pk, paused=not paused)
    if row.update(paused=paused, problem="", failures=0, not_before=None):
        audit.record(
            user, Action.CHANGED_CONNECTION, detail=f"{'Paused' if paused else 'Resumed'} {destination}"
        )
    destination.refresh_from_db()


@case_lock()
def discard(
    user: User, destination: Peer | Webhook, states: Collection[str], before: datetime | None = None
) -> int:
    """Discard the results or events in the given `DISCARDABLE` states, and return how many there were."""
    chosen = destination.deliveries.filter(status__in=[DISCARDABLE[state] for state in states])
    chosen = chosen.filter(created_at__lte=before) if before else chosen
    if count := count_results(chosen):
        chosen.update(status=State.DISCARDED)
        audit.record(
            user, Action.CHANGED_CONNECTION, detail=f"Discarded deliveries to {destination}: {count}"
        )
    return count


def count_results(deliveries: QuerySet[Delivery]) -> int:
    """Count the results or events among these deliveries. A result's report and heat map count as one."""
    return deliveries.values("upload", "event").distinct().count()


def tally(destination: Any) -> dict[str, Any]:
    """Count the destination's results or events by state. `waiting` includes `paused` and `refused`."""
    everything, unsent = destination.deliveries, {"status__in": UNSENT}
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
        "refused": count_results(owed.exclude(refused_at=None)),
        "paused": max(0, not_withheld - count_results(owed)),
        **owed.aggregate(oldest=Min("created_at")),
    }


def log_of(destination: Any, status: str = "") -> QuerySet[Delivery]:
    """Return the destination's deliveries, or those with one status, newest first."""
    listed = destination.deliveries.exclude(status=State.AWAITING)
    listed = listed.filter(status=status) if status else listed
    return listed.select_related("upload__case", "event").order_by("-pk")
