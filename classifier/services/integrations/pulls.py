"""Starts, confirms and discards pulls of past studies from a DICOM node. `pulling.py` carries them out."""

import re
from collections.abc import Sequence
from datetime import date, timedelta

from django.conf import settings
from django.db.models import Count

from classifier.models import Action, JobStatus, Peer, Pull, PullItem, User
from classifier.models.patients import FACT_LENGTH
from classifier.services.cases import batches
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

State = PullItem.State
MOST_ACCESSIONS = 20_000
MOST_DAYS = 3660


def accessions_in(text: str) -> list[str]:
    """Return the accession numbers in text that was typed, or pasted from a spreadsheet."""
    cells = (cell.strip().strip("\"'\N{BYTE ORDER MARK}").strip() for cell in re.split(r"[\r\n\t,;]", text))
    return [cell for cell in cells if cell]


@case_lock()
def start(
    user: User, peer: Peer, accessions: Sequence[str], date_from: date | None, date_to: date | None
) -> Pull:
    if not (peer.port and settings.DICOM_PORT):
        raise Refusal("A pull needs the node's port, and CXRweb's own DICOM receiver (CXRWEB_DICOM_PORT).")
    if bool(accessions) == bool(date_from or date_to):
        raise Refusal("Give either accession numbers or a range of dates.")
    items = [PullItem(accession=each) for each in dict.fromkeys(accessions)]
    if len(items) > MOST_ACCESSIONS or any(len(each) > FACT_LENGTH for each in accessions):
        raise Refusal(f"Give up to {MOST_ACCESSIONS:,} accession numbers, one per line.")
    if first := date_from or date_to:
        days = ((date_to or first) - first).days + 1
        if not 0 < days <= MOST_DAYS:
            raise Refusal(
                "The end date must not be before the start date, and the range can cover ten years at most."
            )
        items = [PullItem(study_date=first + timedelta(day)) for day in range(days)]
    pull = Pull.objects.create(peer=peer, user=user, is_by_date=bool(first))
    for item in items:
        item.pull = pull
    PullItem.objects.bulk_create(items)
    asked = f"{len(items):,} {'days' if first else 'accession numbers'}"
    audit.record(user, Action.PULLED, detail=f"{pull} from {peer}: looked up {asked}")
    return pull


@case_lock()
def fetch(user: User, pull: Pull) -> None:
    """Start fetching the studies that were found, and retry the items that failed or may be incomplete."""
    pull.refresh_from_db()
    if pull.is_waiting:
        if pull.batch:
            return
        raise Refusal("The look-up has not finished. Wait for the list of studies, and then fetch them.")
    afresh = {"reason": "", "tries": 0, "interruptions": 0, "not_before": None, "answered_at": None}
    again = pull.items.filter(state__in=[State.FAILED, *([State.INCOMPLETE] if pull.batch else [])])
    again.exclude(series_uids=[]).update(state=State.FOUND, **afresh)
    again.update(state=State.ASKED, **afresh)
    # If no study has been found yet, only the look-up is repeated, so that the admin sees the list before
    # anything is fetched.
    if not pull.batch and pull.items.filter(state=State.FOUND).exists():
        pull.batch = batches.open_batch(user, blind=True, site=pull.peer.site)
    if not pull.batch:
        pull.items.filter(state=State.INCOMPLETE).update(state=State.ASKED, **afresh)
    pull.status, pull.attempts, pull.reason, pull.not_before = JobStatus.QUEUED, 0, "", None
    pull.save()
    step = f"fetching as {pull.batch}" if pull.batch else "looking up again"
    audit.record(user, Action.PULLED, detail=f"{pull} from {pull.peer}: {step}")


@case_lock()
def discard(user: User, pull: Pull) -> None:
    """Stop the pull and delete its list of studies. Images that have already arrived are kept."""
    audit.record(user, Action.PULLED, detail=f"Discarded {pull}")
    pull.delete()


def counts(pull: Pull) -> dict[str, int]:
    found = dict(pull.items.order_by().values_list("state").annotate(Count("pk")))
    return {state: found.get(state, 0) for state in State.values}
