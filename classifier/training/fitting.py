"""Shared training utilities: reproducible batches prefetched on threads, progress bars and history."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any, TypeVar

import keras
import numpy as np
from joblib import cpu_count
from numpy.random import Generator
from numpy.typing import NDArray
from tqdm import tqdm

Minibatch = tuple[NDArray[Any], ...]
History = dict[str, list[float]]
Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(cpu_count(), 6)


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item], title: str) -> list[Result]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(tqdm(pool.map(function, items), desc=title, total=len(items)))


def random_batches(make: Callable[[Generator], Minibatch], seed: int) -> Iterator[Minibatch]:
    """Yield random batches indefinitely, preparing them ahead of time on several threads.

    Each batch has its own seeded generator, so the sequence does not depend on thread timing.
    """
    with ThreadPoolExecutor(THREADS) as pool:
        futures = (pool.submit(make, np.random.default_rng([seed, index])) for index in count())
        ahead = deque(next(futures) for _ in range(2 * THREADS))
        for future in futures:
            ahead.append(future)
            yield ahead.popleft().result()


def stacked(samples: Sequence[Sequence[Any]]) -> Minibatch:
    return tuple(np.stack(column) for column in zip(*samples, strict=True))


def warm_cosine(peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
    warm_up = max(1, steps // 15)
    return keras.optimizers.schedules.CosineDecay(
        peak / 100, max(1, steps - warm_up), warmup_target=peak, warmup_steps=warm_up
    )


def fit(
    model: keras.Model, batches: Iterator[Minibatch], title: str, epochs: int, steps: int, **options: Any
) -> History:
    """Run `Model.fit` with `steps` batches per epoch and a progress bar on stderr, and return the history."""
    with tqdm(desc=title, total=epochs * steps, unit=" batches") as progress:

        def counted() -> Iterator[Minibatch]:
            for batch in batches:
                progress.update(progress.n < progress.total)  # Keras prefetches, so stop at the total.
                yield batch

        def report(epoch: int, logs: dict[str, float]) -> None:
            progress.set_postfix(
                {"epoch": epoch + 1} | {k: v for k, v in logs.items() if k.startswith("val_")}
            )

        callbacks = [*options.pop("callbacks", []), keras.callbacks.LambdaCallback(on_epoch_end=report)]
        history = model.fit(
            counted(),
            epochs=epochs,
            steps_per_epoch=steps,
            shuffle=False,
            verbose=0,
            callbacks=callbacks,
            **options,
        ).history
    return {name: [float(f"{value:.4g}") for value in values] for name, values in history.items()}
