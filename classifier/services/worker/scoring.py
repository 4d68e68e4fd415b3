"""A worker's use of a claim: decode, store the small picture, score, and write one outcome."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from django.conf import settings

from classifier.imaging import rendering
from classifier.imaging.decoding import decode
from classifier.imaging.film import Film
from classifier.imaging.fingerprint import pixel_hash
from classifier.imaging.headers import HeaderSummary
from classifier.imaging.radiograph import OutOfMemory, Unreadable
from classifier.models import Case, Event, FeatureSummary, Overlay, Prediction, Status
from classifier.network.familiarity import summary_of
from classifier.network.results import Classified, Held, Score
from classifier.services.cases import copies, headers, overlays, owed_results
from classifier.services.shared import events, files, jobs
from classifier.services.shared.locks import case_lock
from classifier.services.vendors import matching as vendor_matching
from classifier.services.versions import provenance
from classifier.services.worker import derived_files, shadows

if TYPE_CHECKING:
    from classifier.services.worker.process import LoadedModel, WorkerProcess

logger = logging.getLogger(__name__)

OUR_FAULT = "CXRweb failed while scoring this image. It can be retried."


@dataclass(frozen=True, eq=False)
class Decoded:
    """What is kept of a decoded case while its batch-mates are decoded."""

    case: Case
    film: Film
    measures: dict[str, Any]
    """The case's fields that follow from its pixels."""
    headers: dict[str, HeaderSummary] | None = None
    """Its files' headers, if it is from an earlier release that did not keep them."""
    decode_ms: int = 0


def score_next(process: "WorkerProcess") -> bool:
    """Takes the next cases to their outcomes. False if none was waiting."""
    model = process.active_model()
    cases = jobs.claim(Case.objects.order_by("priority", "pk"), process.id, model.scorer.batch_size)
    if decoded := [each for case in cases if (each := _decode(case))]:
        _score(decoded, model)
    return bool(cases)


def _elapsed_ms(since: float) -> int:
    return round(1000 * (time.perf_counter() - since))


def _decode(case: Case) -> Decoded | None:
    if case.original_removed and case.has_picture:
        return _attempt(case, lambda: _kept(case, derived_files.film_of(case, case.released), {}))
    return _attempt(case, lambda: _from_original(case))


def _from_original(case: Case) -> Decoded:
    started = time.perf_counter()
    radiograph = decode(files.read_original(case), settings.LIMITS)
    film = Film.of(radiograph, case.released)
    measures = {
        "height": radiograph.pixels.shape[0],
        "width": radiograph.pixels.shape[1],
        "pixel_hash": pixel_hash(radiograph.pixels),
        "fingerprint": film.fingerprint,
    }
    unread = None if case.identified else headers.read_again(case)
    return replace(_kept(case, film, measures), headers=unread, decode_ms=_elapsed_ms(started))


def _kept(case: Case, film: Film, measures: dict[str, Any]) -> Decoded:
    files.write(case.small_key, rendering.to_png(film.small))
    return Decoded(case, film, measures | {"frame": film.frame})


def _attempt(case: Case, read: Callable[[], Decoded]) -> Decoded | None:
    try:
        return read()
    except Unreadable as error:
        _stop(case, Status.FAILED if isinstance(error, OutOfMemory) else Status.REFUSED, str(error))
    except FileNotFoundError:
        _stop(case, Status.FAILED, files.LOST)
    except OSError:
        logger.exception("Storage failed; the case will wait", extra={"case": case.uuid})
        jobs.put_back(jobs.while_claimed(case), settings.SWEEP_INTERVAL)
    except Exception:
        _fail(case)
    return None


def _score(decoded: list[Decoded], model: "LoadedModel") -> None:
    started = time.perf_counter()
    try:
        results = model.scorer.score([each.film for each in decoded])
    except Exception:
        if len(decoded) == 1:
            _fail(decoded[0].case)
        else:
            for each in decoded:
                _score([each], model)
        return
    score_ms = _elapsed_ms(started) // len(decoded)
    for each, result in zip(decoded, results, strict=True):
        try:
            _finish(each, result, model, score_ms)
        except jobs.DATABASE_AWAY:
            raise
        except Exception:
            _fail(each.case)


def _fail(case: Case) -> None:
    logger.exception("A case failed", extra={"case": case.uuid})
    _stop(case, Status.FAILED, OUR_FAULT)


def _stop(case: Case, status: Status, reason: str) -> None:
    with case_lock():
        jobs.finish(case, status, reason)
        # A damaged file must not keep a vendor's result from the intact image with the same UID.
        vendor_matching.match_cases([case])
    logger.info("Case finished", extra={"case": case.uuid, "status": status})


def _finish(decoded: Decoded, result: Score | Held, model: "LoadedModel", score_ms: int) -> None:
    with jobs.finishing(decoded.case) as case:
        if not case:
            if not Case.objects.filter(pk=decoded.case.pk).exists():  # It went while its picture was written.
                files.discard([decoded.case.small_key])
            return
        if decoded.headers is not None and not case.identified:
            headers.complete(case, decoded.headers)
        for name, value in decoded.measures.items():
            setattr(case, name, value)
        provenance.note_case(case)
        case.conflicts_with = copies.rival_of(case)
        if case.conflicts_with:
            result = Held(copies.CONFLICT)
        if isinstance(result, Held):
            case.status, case.reason = Status.HELD, result.reason
        else:
            prediction = prediction_of(case, result, model, decoded.decode_ms, score_ms)
            case.status, case.result = Status.SCORED, _store(prediction, result)
        case.save()
        remaining = copies.join_twins(case)
        for withdrawn in overlays.hold_in_study_of(remaining):
            owed_results.recall(withdrawn)
        owed_results.review(remaining)
        if remaining.status == Status.SCORED:
            # The sender of a copy waits for the id that they were given.
            events.announce(Event.Kind.SCORED, [case.uuid])
            shadows.queue_for_all(remaining)
    logger.info("Case finished", extra={"case": case.uuid, "status": case.status})


def prediction_of(
    case: Case, score: Score, model: "LoadedModel", decode_ms: int = 0, score_ms: int = 0
) -> Prediction:
    return new_prediction(case, Classified(score, model.scorer.engine), model.version_id, decode_ms, score_ms)


def new_prediction(
    case: Case, result: Classified, version_id: int, decode_ms: int = 0, score_ms: int = 0
) -> Prediction:
    """Return a prediction with its feature summary. Neither is saved."""
    score = result.score
    normal, pneumonia, covid19 = score.probabilities
    prediction = Prediction(
        case=case,
        version_id=version_id,
        label=score.label,
        p_normal=normal,
        p_pneumonia=pneumonia,
        p_covid19=covid19,
        uncertain=score.uncertain,
        doubt=score.doubt,
        engine=result.engine,
        decode_ms=decode_ms,
        score_ms=score_ms,
    )
    filters = summary_of(score.features).astype("<f2").tobytes()
    prediction.summary = FeatureSummary(filters=filters, strangeness=score.strangeness)
    return prediction


def _store(prediction: Prediction, score: Score) -> Prediction:
    """Save and return the prediction. A case that was scored, held and then released keeps its first one."""

    def rounded(values: object) -> list:
        return np.asarray(values, float).round(3).tolist()

    earlier = Prediction.objects.filter(case=prediction.case, version=prediction.version_id)
    if kept := earlier.first():
        if Overlay.objects.filter(prediction=kept).exists():
            return kept
        prediction = kept
    else:
        prediction.save()
        prediction.summary.save(force_insert=True)
    Overlay.objects.create(
        prediction=prediction,
        heat_map=[] if score.heat_map is None else rounded(score.heat_map),
        heat_box=rounded(score.heat_box),
        outline=[rounded(lung) for lung in score.outline],
    )
    return prediction
