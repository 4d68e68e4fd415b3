"""Carries out pulls, which find past studies on a DICOM node and fetch them.

Every study is either fetched or listed with the reason why it was not.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import cache
from uuid import UUID

from django.conf import settings
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now
from pydicom.dataset import Dataset

from classifier.dicomnet import client, searching
from classifier.identifiers import fold
from classifier.imaging.dicom.facts import read_facts
from classifier.models import Case, JobStatus, Peer, Priority, Process, Pull, PullItem, Status, Traffic
from classifier.services.integrations import deliveries, peers, pull_arrivals, traffic
from classifier.services.shared import jobs, keys
from classifier.services.shared.locks import case_lock

State = PullItem.State
Connect = Callable[[], client.Link]
MOST_TRIES, MOST_INTERRUPTIONS = 3, 6
# Fetching waits while this many images are waiting to be scored.
BACKLOG = 200

RECEIVER_DOWN = (
    "CXRweb's DICOM receiver is not running, so nothing can be fetched. The pull continues once it is."
)
STORE_DOWN = f"{pull_arrivals.NOT_STORED} The pull continues once images can be stored again."
BACKLOGGED = "Fetching is waiting for the images that have already arrived to be scored."
MOVING = (
    "The node has been asked to send this study. An archive that reads from tape can take several minutes."
)
INCOMPLETE = (
    "The node limits the number of matches per query, and narrower queries did not return the rest, so "
    "studies may be missing. Raise its limit on C-FIND matches, or pull by accession number."
)
REPORTS_NOT_SENT = "A pull could not fetch a study's structured reports."
BAD_UID = "The node lists this study without a valid Study Instance UID, so it cannot be requested."


class _Wait(Exception):
    """The whole pull must wait for something in CXRweb, such as a stopped receiver or a long queue."""

    def __init__(self, reason: str, pause: timedelta) -> None:
        self.reason, self.pause = reason, pause


def work(peer: Peer, claim: UUID) -> None:
    """Work on one of the node's pulls for a limited time. Raise `Unreachable` if the node is down."""
    for pull in jobs.claim(peer.pulls.order_by(F("not_before").asc(nulls_first=True), "pk"), claim):
        # Each item counts its own attempts, so reset the pull's count. A restart must not make the pull fail.
        jobs.while_claimed(pull).update(attempts=1)
        reason, pause = "", settings.SWEEP_INTERVAL / 10
        try:
            _take_turn(peer, pull)
            if not _to_do(pull).exists():
                jobs.finish(pull, JobStatus.DONE)
        except client.NotOffered as error:
            jobs.finish(pull, JobStatus.FAILED, f"{error} It has to allow Query/Retrieve.")
        except _Wait as wait:
            reason, pause = wait.reason, wait.pause
        finally:
            jobs.put_back(jobs.while_claimed(pull), pause, reason=reason)


def _to_do(pull: Pull) -> QuerySet[PullItem]:
    return pull.items.filter(state__in=[State.ASKED, *([State.FOUND] if pull.batch_id else [])])


def _take_turn(peer: Peer, pull: Pull) -> None:
    end = time.monotonic() + settings.SCORING_TURN.total_seconds()
    due = _to_do(pull).filter(Q(not_before=None) | jobs.has_passed("not_before"), pull__peer__paused=False)
    with ExitStack() as links:

        @cache
        def connect() -> client.Link:
            link = links.enter_context(client.link(peers.route_to(peer), client.QUERY_CLASSES))
            deliveries.note_state(peer)
            return link

        while time.monotonic() < end:
            if item := due.filter(state=State.FOUND, answered_at__isnull=False).first():
                _judge(item)
            elif item := due.order_by("tries", "pk").first():
                if not (_look_up if item.state == State.ASKED else _move)(connect, item):
                    return  # The association may have ended.
            else:
                return


def _row(item: PullItem) -> QuerySet[PullItem]:
    return PullItem.objects.filter(pk=item.pk)


def _fail_or_retry(item: PullItem, reason: str) -> None:
    """Schedule the item for a later attempt, or mark it as failed after `MOST_TRIES` attempts."""
    tries = item.tries + 1
    if tries >= MOST_TRIES:
        _row(item).update(state=State.FAILED, reason=reason, tries=tries)
    else:
        again = {"answered_at": None, "not_before": Now() + tries * settings.LEASE / 6}
        _row(item).update(reason=f"{reason} It will be tried again.", tries=tries, **again)


def _look_up(connect: Connect, item: PullItem) -> bool:
    """List a study's series, or the studies of a day or an accession number. Return False on an error."""
    link = connect()
    try:
        if item.study_uid:
            _list_series(item, searching.chest_series(link, item.study_uid))
        elif item.study_date and not item.accession:
            _list_studies(item, searching.by_day(link, item.study_date))
        else:
            _list_studies(item, searching.by_accession(link, item.accession))
    except (client.Unreachable, client.Rejected) as error:
        _fail_or_retry(item, f"It could not be looked up. {error}")
        return False
    return True


def _list_series(item: PullItem, series: list[str]) -> None:
    if series or not item.pull.is_by_date:
        _row(item).update(
            state=State.FOUND if series else State.NO_CHEST, series_uids=series, reason="", tries=0
        )
    else:
        _row(item).delete()


@case_lock()
def _list_studies(asked: PullItem, studies: searching.Studies) -> None:
    if not _row(asked).exists():
        return
    hashed = keys.Hasher()
    found = [_item_of(asked, study, hashed) for study in studies.found]
    listed = PullItem.objects.filter(pull=asked.pull_id, study_uid__in=[each.study_uid for each in found])
    known = set(listed.exclude(study_uid="").values_list("study_uid", flat=True))
    new = {each.study_uid or each.accession: each for each in found if each.study_uid not in known}
    PullItem.objects.bulk_create(
        each for each in new.values() if asked.accession or each.state != State.NO_CHEST
    )
    if studies.may_be_incomplete:
        _row(asked).update(state=State.INCOMPLETE, reason=INCOMPLETE)
    elif asked.accession and not found:
        _row(asked).update(state=State.UNKNOWN, reason="")
    else:
        _row(asked).delete()


def _item_of(asked: PullItem, study: Dataset, hashed: keys.Hasher) -> PullItem:
    facts = read_facts(study)
    item = PullItem(
        pull_id=asked.pull_id,
        accession=facts.accession or asked.accession,
        study_date=facts.study_date,
        study_uid=facts.study_uid,
        patient_id_key=hashed(fold(facts.patient_id)),
        birth_key=hashed(facts.birth_date),
    )
    if not searching.may_have_radiographs(study):
        item.state = State.NO_CHEST
    elif not facts.study_uid:
        item.state, item.reason = State.FAILED, BAD_UID
    return item


def _receivers() -> QuerySet[Process]:
    return Process.objects.alive().filter(part=Process.Part.RECEIVER)


def _move(connect: Connect, item: PullItem) -> bool:
    """Request the study's chest series and reports with C-MOVE, and return False on an error.

    `_decide` checks later whether they arrived.
    """
    if not _receivers().filter(seen_at__gt=Now() - 5 * settings.HEARTBEAT).exists():
        raise _Wait(RECEIVER_DOWN, settings.SWEEP_INTERVAL)
    if Case.objects.filter(status=Status.QUEUED, priority=Priority.BULK)[BACKLOG:].exists():
        raise _Wait(BACKLOGGED, settings.SWEEP_INTERVAL)
    time.sleep(settings.PULL_PAUSE.total_seconds())
    link, error, tries = connect(), "", item.tries
    with case_lock():
        if not _row(item).update(moved_at=Now(), arrivals=[], error="", reason=MOVING):
            return True  # The item was deleted because its patient has just been erased.
        Pull.objects.filter(pk=item.pull_id).update(reason="")
        pull_arrivals.expect(item.study_uid, item.series_uids)
    patience = settings.MOVE_TIME_LIMIT.total_seconds()
    try:
        for series_uid in item.series_uids:
            link.move("SERIES", patience, StudyInstanceUID=item.study_uid, SeriesInstanceUID=series_uid)
        _move_reports(link, item, patience)
    except (client.Unreachable, client.Rejected) as failure:
        error = str(failure)
        # Do not retry after a timeout. That would delay the pull for as long again, and the study may still
        # arrive.
        tries = MOST_TRIES if isinstance(failure, client.TimedOut) else tries
    reason = error or "The node has answered, and CXRweb is waiting for the images."
    _row(item).update(answered_at=Now(), error=error, reason=reason, tries=tries, not_before=None)
    return not error


def _move_reports(link: client.Link, item: PullItem, patience: float) -> None:
    """Request the study's structured reports. A refusal is recorded, but does not make the study fail."""

    def note(refusal: client.Rejected) -> None:
        traffic.count(item.pull.peer or "A pull", Traffic.Outcome.REFUSED, f"{REPORTS_NOT_SENT} {refusal}")

    try:
        series_uids = searching.report_series(link, item.study_uid)
    except client.Rejected as refusal:
        return note(refusal)
    with case_lock():
        pull_arrivals.expect(item.study_uid, series_uids)
    for series_uid in series_uids:
        try:
            link.move("SERIES", patience, StudyInstanceUID=item.study_uid, SeriesInstanceUID=series_uid)
        except client.Rejected as refusal:
            note(refusal)
    return None


@case_lock()
def _decide(item: PullItem) -> bool:
    """Decide the state of a study whose C-MOVE has ended.

    Return False if CXRweb could not store the study.
    """
    for row in _row(item).annotate(now=Now()):
        assert row.moved_at and row.answered_at  # noqa: PT018
        state, reason = pull_arrivals.verdict(row)
        if pull_arrivals.was_not_stored(row):
            _row(row).update(
                answered_at=None, reason=pull_arrivals.NOT_STORED, not_before=Now() + settings.LEASE
            )
            return False
        # Some archives answer the C-MOVE first and send the images afterwards.
        is_early = not row.error and row.now < row.answered_at + settings.LEASE / 3
        receiver = _receivers().filter(started_at__lte=row.moved_at)
        if state != State.FAILED:
            _row(row).update(state=state, reason=reason)
        elif not receiver.exists():
            _interrupted(row)
        elif is_early or not receiver.filter(seen_at__gt=row.answered_at).exists():
            # Before reporting a failure of the node, wait for a heartbeat which proves that CXRweb's receiver
            # was running for the whole transfer.
            _row(row).update(not_before=Now() + settings.HEARTBEAT)
        elif row.error:
            _fail_or_retry(row, reason)
        else:
            _row(row).update(state=state, reason=reason)
    return True


def _interrupted(item: PullItem) -> None:
    """Schedule another request for a study during whose transfer CXRweb's receiver stopped.

    The number of attempts is limited, because the study itself may be what crashes the receiver.
    """
    if (count := item.interruptions + 1) >= MOST_INTERRUPTIONS:
        reason = f"CXRweb's own receiver stopped {count} times while this study was being sent."
        _row(item).update(state=State.FAILED, reason=reason)
    else:
        reason = "CXRweb's own receiver stopped, so the study will be requested again."
        _row(item).update(
            answered_at=None, reason=reason, interruptions=count, not_before=Now() + settings.LEASE
        )


def _judge(item: PullItem) -> None:
    if not _decide(item):
        raise _Wait(STORE_DOWN, settings.LEASE / 2)
