"""A worker's use of a claim: decode, store the picture, score, and write one outcome."""

import logging
import time
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
from django.conf import settings

from classifier.imaging import picture, rendering
from classifier.imaging.decoding import decode
from classifier.imaging.fingerprint import fingerprint
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Facts, Grey, Unreadable
from classifier.models import Case, Overlay, Prediction, Status
from classifier.network.results import Held, Score
from classifier.services.shared import files
from classifier.services.shared.patients import patient_key
from classifier.services.versions import provenance
from classifier.services.worker import queue

if TYPE_CHECKING:
    from classifier.services.worker.process import LoadedModel, WorkerProcess

logger = logging.getLogger(__name__)

OUR_FAULT = "CXRweb failed while scoring this film. It can be retried."
FILE_MISSING = "The stored file is missing. Restore it from a backup and retry, or erase the case."


@dataclass(frozen=True, eq=False)
class Film:
    """What is kept of a decoded film while its batch-mates are decoded."""

    case: Case
    small: Grey
    shape: tuple[int, ...]
    facts: Facts
    hold_reason: str
    decode_ms: int


def score_next(process: "WorkerProcess") -> bool:
    """Takes the next cases to their outcomes. False if none was waiting."""
    model = process.active_model()
    cases = queue.claim(process.id, model.scorer.batch_size)
    films = [film for case in cases if (film := _decode(case))]
    for film in films:
        if film.hold_reason:
            _finish(film, Held(film.hold_reason), model, 0)
    if suitable := [film for film in films if not film.hold_reason]:
        _score(suitable, model)
    return bool(cases)


def _elapsed_ms(since: float) -> int:
    return round(1000 * (time.perf_counter() - since))


def _decode(case: Case) -> Film | None:
    started = time.perf_counter()
    try:
        film = decode(files.read(case.original_key), settings.LIMITS)
        small = shrink(film.display())
        files.write(case.picture_key, picture.pack(film))
        files.write(case.small_key, rendering.to_png(small))
    except Unreadable as error:
        _stop(case, Status.REFUSED, str(error))
    except FileNotFoundError:
        _stop(case, Status.FAILED, FILE_MISSING)
    except OSError:
        logger.exception("Storage failed; the case will wait", extra={"case": case.uuid})
        queue.put_back(Case.objects.filter(pk=case.pk, claim=case.claim), settings.SWEEP_INTERVAL)
    except Exception:
        _fail(case)
    else:
        hold_reason = "" if case.released else film.hold_reason
        return Film(case, small, film.pixels.shape, film.facts, hold_reason, _elapsed_ms(started))
    return None


def _score(films: list[Film], model: "LoadedModel") -> None:
    started = time.perf_counter()
    try:
        results = model.scorer.score([film.small for film in films], [film.case.released for film in films])
    except Exception:
        if len(films) == 1:
            _fail(films[0].case)
        else:
            for film in films:
                _score([film], model)
        return
    score_ms = _elapsed_ms(started) // len(films)
    for film, result in zip(films, results, strict=True):
        try:
            _finish(film, result, model, score_ms)
        except queue.DATABASE_AWAY:
            raise
        except Exception:
            _fail(film.case)


def _fail(case: Case) -> None:
    logger.exception("A case failed", extra={"case": case.uuid})
    _stop(case, Status.FAILED, OUR_FAULT)


def _stop(case: Case, status: Status, reason: str) -> None:
    with queue.finishing(case) as row:
        if row:
            row.status, row.reason = status, reason
    logger.info("Case finished", extra={"case": case.uuid, "status": status})


def _finish(film: Film, result: Score | Held, model: "LoadedModel", score_ms: int) -> None:
    with queue.finishing(film.case) as row:
        if not row:
            return
        for fact, value in asdict(film.facts).items():
            if getattr(row, fact) in ("", None):
                setattr(row, fact, value)
        row.date = row.study_date or row.date
        row.patient_key = patient_key(row)
        row.height, row.width = film.shape
        row.fingerprint = fingerprint(film.small)
        provenance.note_case(row)
        if isinstance(result, Held):
            row.status, row.reason = Status.HELD, result.reason
        else:
            row.status = Status.SCORED
            prediction = prediction_of(row, result, model, film.decode_ms, score_ms)
            prediction.save()
            _store_overlay(prediction, result)
            row.result = prediction
    logger.info("Case finished", extra={"case": row.uuid, "status": row.status})


def prediction_of(
    case: Case, score: Score, model: "LoadedModel", decode_ms: int = 0, score_ms: int = 0
) -> Prediction:
    normal, pneumonia, covid19 = score.probabilities
    return Prediction(
        case=case,
        version_id=model.version_id,
        label=score.label,
        p_normal=normal,
        p_pneumonia=pneumonia,
        p_covid19=covid19,
        uncertain=score.uncertain,
        doubt=score.doubt,
        engine=model.scorer.engine,
        decode_ms=decode_ms,
        score_ms=score_ms,
    )


def _store_overlay(prediction: Prediction, score: Score) -> None:
    def rounded(values: object) -> list:
        return np.asarray(values, float).round(3).tolist()

    Overlay.objects.create(
        prediction=prediction,
        heat_map=[] if score.heat_map is None else rounded(score.heat_map),
        heat_box=rounded(score.heat_box),
        outline=[rounded(lung) for lung in score.outline],
    )
