"""Stores the outcomes of claimed cases, as many as possible in one transaction."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import UUID

from classifier.imaging.headers import HeaderSummary
from classifier.imaging.scoring_input import ScoringInput
from classifier.models import Case, Event, Prediction, Status
from classifier.network.results import Held, Score
from classifier.services.cases import copies, headers, overlays, owed_results
from classifier.services.shared import events, files, jobs, rows
from classifier.services.shared.locks import case_lock
from classifier.services.vendors import matching as vendor_matching
from classifier.services.versions import provenance
from classifier.services.worker import predictions, shadows

if TYPE_CHECKING:
    from classifier.services.worker.process import LoadedModel

logger = logging.getLogger(__name__)

OUR_FAULT = "CXRweb failed while scoring this image. It can be retried."
MEASURES = ("height", "width", "pixel_hash", "fingerprint", "frame")
WRITTEN = (*MEASURES, "status", "reason", "result", "conflicts_with", "claim", "lease_until", "not_before")
# A case has many fields, and the lock is held while they are loaded. Any other is fetched if it is used.
READ = (*MEASURES, "reason", "uuid", "identified", "patient", "study", "sop_uid")


@dataclass(frozen=True, eq=False)
class Decoded:
    """What is kept of a decoded case until its outcome is stored."""

    case: Case
    film: ScoringInput
    png: bytes
    """The small picture, as it is stored."""
    measures: dict[str, Any]
    """The case's fields that follow from its pixels, which are among `MEASURES`."""
    headers: dict[str, HeaderSummary] | None = None
    """Its files' headers, if it is from an earlier release that did not keep them."""
    decode_ms: int = 0


@dataclass(frozen=True, eq=False)
class Outcome:
    decoded: Decoded
    result: Score | Held
    score_ms: int

    def as_rows(self, model: "LoadedModel") -> Prediction | Held:
        if isinstance(self.result, Held):
            return self.result
        case, decode_ms = self.decoded.case, self.decoded.decode_ms
        prediction = predictions.prediction_of(case, self.result, model, decode_ms, self.score_ms)
        return predictions.with_overlay(prediction, self.result)


def store(outcomes: Sequence[Outcome], model: "LoadedModel") -> None:
    """Store each outcome whose claim still holds. One that cannot be stored fails its own case only."""
    try:
        stored = _store_together(outcomes, model) if outcomes else []
    except jobs.DATABASE_AWAY:
        raise
    except Exception:
        logger.exception("A group's outcomes could not be stored together")
        stored = []
    for case in stored:
        _log_finished(case, case.status)
    for outcome in (each for each in outcomes if each.decoded.case not in stored):
        try:
            _store_alone(outcome, model)
        except jobs.DATABASE_AWAY:
            raise
        except Exception:
            fail(outcome.decoded.case)


def fail(case: Case) -> None:
    logger.exception("A case failed", extra={"case": case.uuid})
    stop(case, Status.FAILED, OUR_FAULT)


def stop(case: Case, status: Status, reason: str) -> None:
    with case_lock():
        jobs.finish(case, status, reason)
        # A damaged file must not keep a vendor's result from the intact image with the same UID.
        vendor_matching.match_cases([case])
    _log_finished(case, status)


def _log_finished(case: Case, status: str) -> None:
    logger.info("Case finished", extra={"case": case.uuid, "status": status})


def _store_together(outcomes: Sequence[Outcome], model: "LoadedModel") -> list[Case]:
    """Store and return the cases that cannot change any case's identity. The others are left claimed."""
    decoded = {each.decoded.case.pk: each.decoded for each in outcomes}
    results = {each.decoded.case.pk: each.as_rows(model) for each in outcomes}
    claimed = Case.objects.filter(pk__in=decoded, claim=outcomes[0].decoded.case.claim).only(*READ)
    with case_lock():
        cases = [_measured(case, decoded[case.pk]) for case in claimed.order_by("pk")]
        twins = copies.with_possible_twins(cases)
        cases = [case for case in cases if case.identified and case not in twins]
        for case in cases:
            case.conflicts_with_id = case.claim = case.lease_until = case.not_before = None
        _save(cases, results, model)
        _follow_up({case.uuid: case for case in cases})
    return cases


def _store_alone(outcome: Outcome, model: "LoadedModel") -> None:
    """Store one case, completing its identity and joining it to any other case of the same image."""
    decoded, result = outcome.decoded, outcome.as_rows(model)
    with jobs.finishing(decoded.case) as case:
        if not case:
            if not Case.objects.filter(pk=decoded.case.pk).exists():  # It went while its picture was written.
                files.discard([decoded.case.small_key])
            return
        if decoded.headers is not None and not case.identified:
            headers.complete(case, decoded.headers)
            case.save()
        case.conflicts_with = copies.rival_of(_measured(case, decoded))
        _save([case], {case.pk: Held(copies.CONFLICT) if case.conflicts_with else result}, model)
        _follow_up({case.uuid: copies.join_twins(case)})
    _log_finished(case, case.status)


def _measured(case: Case, decoded: Decoded) -> Case:
    for name, value in decoded.measures.items():
        setattr(case, name, value)
    return case


def _save(cases: list[Case], results: dict[int, Prediction | Held], model: "LoadedModel") -> None:
    scored = [result for case in cases if isinstance(result := results[case.pk], Prediction)]
    keys = predictions.store(scored, model.version_id)
    for case in cases:
        if isinstance(result := results[case.pk], Held):
            case.status, case.reason, case.result_id = Status.HELD, result.reason, None
        else:
            case.status, case.result_id = Status.SCORED, keys[case.pk]
    rows.update(cases, WRITTEN)
    provenance.note_cases(cases)


def _follow_up(by_id: dict[UUID, Case]) -> None:
    """Do what follows from these new outcomes. Each is announced by the id that its sender was given."""
    cases = list(by_id.values())
    for withdrawn in overlays.hold_in_studies_of(cases):
        owed_results.recall(withdrawn)
    owed_results.review_all(cases)
    if scored := {uuid: case for uuid, case in by_id.items() if case.status == Status.SCORED}:
        events.announce(Event.Kind.SCORED, scored)
        shadows.queue_for_all(list(scored.values()))
