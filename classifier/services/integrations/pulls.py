"""Pulls: finds studies on a DICOM node and, once an admin has seen the list, fetches their chest X-rays."""

import re
import time
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import Count, QuerySet
from pydicom.dataset import Dataset

from classifier.dicomnet import client
from classifier.dicomnet.sorting import Sorted
from classifier.identifiers import fold
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.facts import read_facts
from classifier.imaging.dicom.hold_reasons import why_no_chest_radiograph
from classifier.models import Action, Case, JobStatus, Peer, Priority, Pull, PullItem, Status, Upload, User
from classifier.models.patients import FACT_LENGTH
from classifier.services.cases import batches
from classifier.services.integrations import deliveries, peers
from classifier.services.shared import audit, jobs, keys
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

State = PullItem.State
MOST_ACCESSIONS = 20_000
MOST_DAYS = 3660
# Fetching waits while this many films wait to be scored.
BACKLOG = 200
RADIOGRAPHS = {"CR", "DX", "DR", "RG"}


def accessions_in(text: str) -> list[str]:
    """As they are typed, or pasted from a spreadsheet."""
    cells = (cell.strip().strip("\"'\N{BYTE ORDER MARK}").strip() for cell in re.split(r"[\r\n\t,;]", text))
    return [cell for cell in cells if cell]


@case_lock()
def start(
    user: User, peer: Peer, accessions: Sequence[str], date_from: date | None, date_to: date | None
) -> Pull:
    if not (peer.port and settings.DICOM_PORT):
        raise Refusal("A pull needs the peer's port, and our own receiver (CXRWEB_DICOM_PORT).")
    if bool(accessions) == bool(date_from or date_to):
        raise Refusal("Give either accession numbers or a range of dates.")
    items = [PullItem(accession=each) for each in dict.fromkeys(accessions)]
    if len(items) > MOST_ACCESSIONS or any(len(each) > FACT_LENGTH for each in accessions):
        raise Refusal(f"Give up to {MOST_ACCESSIONS:,} accession numbers, one a line.")
    if first := date_from or date_to:
        days = ((date_to or first) - first).days + 1
        if not 0 < days <= MOST_DAYS:
            raise Refusal("The range must run forwards, for ten years at most.")
        # A day at a time, since a PACS cuts a long answer short.
        items = [PullItem(study_date=first + timedelta(day)) for day in range(days)]
    pull = Pull.objects.create(peer=peer, user=user)
    for item in items:
        item.pull = pull
    PullItem.objects.bulk_create(items)
    asked = f"{len(items):,} {'days' if first else 'accession numbers'}"
    audit.record(user, Action.PULLED, detail=f"{pull} from {peer}: looked up {asked}")
    return pull


@case_lock()
def fetch(user: User, pull: Pull) -> None:
    """The admin's word on the preview. Later, it tries what has failed again."""
    pull.refresh_from_db()
    if pull.is_waiting:
        if pull.batch:
            return
        raise Refusal("The look-up has not finished.")
    pull.items.filter(state=State.FAILED).exclude(study_uid="").update(state=State.FOUND, reason="")
    pull.items.filter(state=State.FAILED).update(state=State.ASKED, reason="")
    pull.batch = pull.batch or batches.open_batch(user, blind=True, site=pull.peer.site)
    pull.status, pull.attempts, pull.reason = JobStatus.QUEUED, 0, ""
    pull.save()
    audit.record(user, Action.PULLED, detail=f"{pull} from {pull.peer}: fetching as {pull.batch}")


@case_lock()
def discard(user: User, pull: Pull) -> None:
    """Stops it, and forgets its accession numbers. Films that have come stay."""
    audit.record(user, Action.PULLED, detail=f"Discarded {pull}")
    pull.delete()


def counts(pull: Pull) -> dict[str, int]:
    found = dict(pull.items.order_by().values_list("state").annotate(Count("pk")))
    return {state: found.get(state, 0) for state in State.values}


def _fetched_items(found: Sorted) -> QuerySet[PullItem]:
    return PullItem.objects.filter(study_uid=found.study_uid, pull__batch__isnull=False).exclude(study_uid="")


def fetching(found: Sorted) -> Pull | None:
    """Return the latest pull that has asked for this object's study."""
    return Pull.objects.filter(pk__in=_fetched_items(found).values("pull")).first()


def is_awaited(found: Sorted) -> bool:
    """Return whether an object may be the answer to a pull, although its sender does not say so.

    An archive may send a study from another AE title, after answering the C-MOVE, or after the pull is gone.
    """
    items = list(_fetched_items(found))
    if any(item.state == State.FOUND for item in items):
        return True
    was_asked_for = any(found.series_uid in item.series_uids for item in items) or (
        not items
        and found.study_uid
        and Peer.objects.filter(last_pulled=keys.key_of(found.study_uid)).exists()
    )
    arrived = Upload.objects.filter(study_uid=found.study_uid, sop_uid=found.sop_uid, route=Upload.Route.PULL)
    if pull := fetching(found):
        arrived = arrived.filter(batch=pull.batch_id)
    return bool(was_asked_for) and not arrived.exists()


def work(peer: Peer, claim: UUID) -> None:
    """One pull of a peer at a time, for a turn. Raises Unreachable."""
    for pull in jobs.claim(peer.pulls.order_by("pk"), claim):
        to_do = pull.items.filter(state__in=[State.ASKED, *([State.FOUND] if pull.batch_id else [])])
        end = time.monotonic() + settings.SCORING_TURN.total_seconds()
        try:
            with client.link(peers.route_to(peer), client.QUERY_CLASSES) as link:
                deliveries.note_state(peer)
                while time.monotonic() < end and (item := to_do.filter(pull__peer__paused=False).first()):
                    _step(link, item)
            if not to_do.exists():
                jobs.finish(pull, JobStatus.DONE)
        finally:
            jobs.put_back(jobs.while_claimed(pull))


def _step(link: client.Link, item: PullItem) -> None:
    row = PullItem.objects.filter(pk=item.pk)
    try:
        if item.state == State.ASKED:
            found = list(_studies(link, item))
            with case_lock():
                if item.accession and not found:
                    row.update(state=State.UNKNOWN)
                elif row.delete()[0]:
                    PullItem.objects.bulk_create(found)
            return
        time.sleep(settings.PULL_PAUSE.total_seconds())
        if not Case.objects.filter(status=Status.QUEUED, priority=Priority.BULK)[BACKLOG:].exists():
            Peer.objects.filter(pulls=item.pull_id).update(last_pulled=keys.key_of(item.study_uid))
            for series_uid in item.series_uids:
                link.move("SERIES", StudyInstanceUID=item.study_uid, SeriesInstanceUID=series_uid)
            row.update(state=State.FETCHED)
    except client.Rejected as error:
        row.update(state=State.FAILED, reason=str(error))


def _studies(link: client.Link, asked: PullItem) -> Iterator[PullItem]:
    if re.search(r"[*?\\]", asked.accession):  # DICOM would take them for wildcards.
        return
    day = f"{asked.study_date:%Y%m%d}" if asked.study_date else ""
    query = {
        "AccessionNumber": asked.accession,
        "StudyDate": day,
        "StudyInstanceUID": "",
        "ModalitiesInStudy": "",
        "PatientID": "",
        "PatientBirthDate": "",
    }
    for study in link.find("STUDY", **query):
        facts = read_facts(study)
        is_asked_for = asked.accession.casefold() in ("", tags.text(study, "AccessionNumber").casefold())
        if is_asked_for and facts.study_uid:
            series = _chest_series(link, study)
            if series or asked.accession:
                yield PullItem(
                    pull_id=asked.pull_id,
                    state=State.FOUND if series else State.NO_CHEST,
                    accession=facts.accession or asked.accession,
                    study_date=facts.study_date,
                    study_uid=facts.study_uid,
                    series_uids=series,
                    patient_id_key=keys.key_of(fold(facts.patient_id)),
                    birth_key=keys.key_of(facts.birth_date),
                )


def _chest_series(link: client.Link, study: Dataset) -> list[str]:
    modalities = set(tags.values(study, "ModalitiesInStudy")) - {""}
    if modalities and not modalities & RADIOGRAPHS:
        return []
    query = dict.fromkeys(("SeriesInstanceUID", "Modality", "BodyPartExamined"), "")
    return [
        tags.text(series, "SeriesInstanceUID")
        for series in link.find("SERIES", StudyInstanceUID=study.StudyInstanceUID, **query)
        if tags.text(series, "Modality") in (*RADIOGRAPHS, "") and not why_no_chest_radiograph(series)
    ]
