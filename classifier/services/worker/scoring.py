"""Claims queued cases, scores them and stores the outcomes. Bulk cases are claimed and stored in groups."""

import math
import time
from typing import TYPE_CHECKING

from more_itertools import chunked

from classifier.models import CachedPicture, Case, Priority, Worker
from classifier.services.shared import jobs, wakeups
from classifier.services.worker import outcomes
from classifier.services.worker.decoding import decode_all, elapsed_ms, with_pictures_stored
from classifier.services.worker.outcomes import Decoded, Outcome

if TYPE_CHECKING:
    from classifier.services.worker.process import LoadedModel, WorkerProcess

LARGEST_GROUP = 64
GROUP_SECONDS = 3.0
"""A group ends early after this long, so that results appear steadily even when images are slow to decode."""
CHECK_SECONDS = 0.05
"""The shortest time between two checks for urgent work."""


def score_next(process: "WorkerProcess") -> bool:
    """Claim, score and store the next queued cases. Return whether there were any."""
    model = process.active_model()
    cases = _claim(process, model.scorer.batch_size)
    scored: list[Outcome] = []
    started = checked = time.monotonic()
    left = cases
    for batch in chunked(cases, model.scorer.batch_size):
        scored += _score(decode_all(batch, process.options.threads or 1), model)
        left = left[len(batch) :]
        if left and time.monotonic() - checked >= CHECK_SECONDS:
            checked = time.monotonic()
            if process.stopping or checked - started >= GROUP_SECONDS or _is_urgent_work_waiting():
                _hand_back(left, process)
                break
    outcomes.store(with_pictures_stored(scored), model)
    return bool(cases)


def _claim(process: "WorkerProcess", batch_size: int) -> list[Case]:
    """Claim one batch of urgent cases, or else this process's share of the bulk ones."""
    in_order = Case.objects.order_by("priority", "pk")
    if urgent := jobs.claim(in_order.filter(priority__lt=Priority.BULK), process.id, batch_size):
        return urgent
    bulk = in_order.filter(priority=Priority.BULK)
    processes = max(1, Worker.objects.ready().count())
    share = math.ceil(jobs.due(bulk)[: LARGEST_GROUP * processes].count() / processes)
    return jobs.claim(bulk, process.id, max(share, batch_size)) if share else []


def _is_urgent_work_waiting() -> bool:
    urgent = Case.objects.filter(priority__lt=Priority.BULK)
    return jobs.due(urgent).exists() or jobs.due(CachedPicture.objects.all()).exists()


def _hand_back(cases: list[Case], process: "WorkerProcess") -> None:
    """Queue the rest of a group again, and wake another process if the others have run out of work."""
    others_are_idle = not jobs.due(Case.objects.all()).exists()
    jobs.put_back(Case.objects.filter(pk__in=[case.pk for case in cases], claim=process.id))
    if others_are_idle:
        wakeups.wake(wakeups.SCORING)


def _score(decoded: list[Decoded], model: "LoadedModel") -> list[Outcome]:
    """Score a batch. If that fails, score its cases one at a time, so that only the faulty case fails."""
    started = time.perf_counter()
    try:
        results = model.scorer.score([each.film for each in decoded]) if decoded else []
    except Exception:
        if len(decoded) == 1:
            outcomes.fail(decoded[0].case)
            return []
        return [outcome for each in decoded for outcome in _score([each], model)]
    total_ms = elapsed_ms(started)
    return [Outcome(*pair, total_ms // len(decoded)) for pair in zip(decoded, results, strict=True)]
