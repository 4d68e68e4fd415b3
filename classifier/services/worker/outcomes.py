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

OUR_FAULT = "CXRweb failed while scoring this image. You can retry it."
MEASURES = ("height", "width", "pixel_hash", "fingerprint", "frame")
WRITTEN = (*MEASURES, "status", "reason", "result", "conflicts_with", "claim", "lease_until", "not_before")
# Only these fields are loaded, because a case has many and they are read under the case lock. Django fetches
# any other field on first use.
READ = (*MEASURES, "reason", "uuid", "identified", "patient", "study", "sop_uid")


@dataclass(frozen=True, eq=False)
class Decoded:
    """The data that a worker keeps about a decoded case until its outcome is stored."""

    case: Case
    film: ScoringInput
    png: bytes
    """The downscaled image, encoded for storage."""
    measures: dict[str, Any]
    """Values of the case's fields that are computed from its pixels. The keys are among `MEASURES`."""
    headers: dict[str, HeaderSummary] | None = None
    """The headers of the case's files, if the case is from an earlier release that did not store them."""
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
    """Store the outcome of each case that this worker still has a claim on.

    If one outcome cannot be stored, only that case fails.
    """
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
        # Match vendors' results again, so that a damaged file does not stop a result from being linked to an
        # intact image with the same UID.
        vendor_matching.match_cases([case])
    _log_finished(case, status)


def _log_finished(case: Case, status: str) -> None:
    logger.info("Case finished", extra={"case": case.uuid, "status": status})


def _store_together(outcomes: Sequence[Outcome], model: "LoadedModel") -> list[Case]:
    """Store in one transaction the outcomes that cannot change any case's identity, and return those cases.

    The other cases stay claimed, to be stored one at a time.
    """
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
    """Store one case's outcome, complete its identity, and merge it with any other case of the same image."""
    decoded, result = outcome.decoded, outcome.as_rows(model)
    with jobs.finishing(decoded.case) as case:
        if not case:
            # The case was erased or merged while its downscaled image was being written.
            if not Case.objects.filter(pk=decoded.case.pk).exists():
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
    """Hold derived images, update deliveries, and queue events and shadow jobs for these new outcomes.

    `by_id` is keyed by the case id that the sender was given. Events use that id, even if the case has been
    merged into another.
    """
    cases = list(by_id.values())
    for withdrawn in overlays.hold_in_studies_of(cases):
        owed_results.recall(withdrawn)
    owed_results.review_all(cases)
    if scored := {uuid: case for uuid, case in by_id.items() if case.status == Status.SCORED}:
        events.announce(Event.Kind.SCORED, scored)
        shadows.queue_for_all(list(scored.values()))
