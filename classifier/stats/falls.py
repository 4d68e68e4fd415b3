"""Detects a fall in the proportion of correct results in a sequence, and a later recovery.

Each candidate change point gets a likelihood-ratio test. The proportion before it is standardised to the mix
of X-ray rooms after it, so that a weekend of portable X-rays does not look like a fall.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FEWEST_BEFORE, FEWEST_AFTER, FEWEST_IN_ROOM, MOST_RESULTS = 50, 20, 20, 20_000
LEAST_FALL = 0.1
# A fall has ended once the proportion correct is this close to its baseline.
RECOVERED_WITHIN = LEAST_FALL / 2
# The log likelihood ratio that is needed to report a recovery.
EVIDENCE_OF_RECOVERY = 9.0
MOST_DIPS = 3
# The candidate change points, each given as the number of results after it. They are in descending order and
# about 4% apart.
_LENGTHS = np.unique(np.geomspace(FEWEST_AFTER, MOST_RESULTS, 180).round().astype(np.intp))[::-1]

Flags = NDArray[np.bool_]
Rooms = NDArray[np.integer]


@dataclass(frozen=True)
class Baseline:
    """The proportion of correct results before a fall, both overall and in each room that was in use."""

    overall: float
    by_room: Mapping[int, float]

    def expected(self, rooms: Rooms) -> NDArray[np.float64]:
        codes, places = np.unique(rooms, return_inverse=True)
        return np.array([self.by_room.get(code, self.overall) for code in codes.tolist()], float)[places]


@dataclass(frozen=True)
class Fall:
    start: int
    """The index of the first result after the change."""
    before: float
    after: float
    baseline: Baseline


class _Splits:
    """Compares the results before and after each possible change point."""

    def __init__(self, right: Flags, rooms: Rooms, fewest_before: int) -> None:
        lengths = _LENGTHS[len(right) - fewest_before >= _LENGTHS]
        self.starts = len(right) - lengths
        codes, sizes = np.unique(rooms, return_counts=True)
        self._codes = codes[sizes >= FEWEST_IN_ROOM]
        # The last column holds the rooms that are too small to have a baseline of their own.
        columns = np.where(np.isin(rooms, self._codes), np.searchsorted(self._codes, rooms), len(self._codes))
        shape = (len(lengths) + 1, len(self._codes) + 1)
        rows = np.repeat(np.arange(shape[0]), np.diff([0, *self.starts, len(right)]))
        counts, hits = (
            np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape).cumsum(axis=0)
            for weights in (None, right)
        )
        earlier = np.maximum(counts[:-1], 1)
        # A room that is new at a change point is compared with all of the results before it.
        self._is_known = counts[:-1] > 0
        self._is_known[:, -1] = False
        self._overall = hits[:-1].sum(axis=1) / self.starts
        self._shares = np.where(self._is_known, hits[:-1] / earlier, self._overall[:, None])

        mix = (counts[-1] - counts[:-1]) / lengths[:, None]
        self.before = (mix * self._shares).sum(axis=1)
        self.after = (hits[-1] - hits[:-1]).sum(axis=1) / lengths
        # The effective sample size: how many results would give an unweighted proportion the same precision.
        effective = 1 / (
            (self._is_known * mix**2 / earlier).sum(axis=1)
            + (~self._is_known * mix).sum(axis=1) ** 2 / self.starts
        )
        pooled = (effective * self.before + lengths * self.after) / (effective + lengths)
        self.evidence = (
            (effective + lengths) * _entropy(pooled)
            - effective * _entropy(self.before)
            - lengths * _entropy(self.after)
        )

    def strongest(self, allowed: Flags, least_evidence: float) -> int | None:
        """Return the allowed change point with the most evidence, if any has enough."""
        evidence = self.evidence * allowed
        return int(evidence.argmax()) if evidence.max(initial=0) >= least_evidence else None

    def baseline(self, at: int) -> Baseline:
        known = self._is_known[at, :-1]
        by_room = zip(self._codes[known].tolist(), self._shares[at, :-1][known].tolist(), strict=True)
        return Baseline(float(self._overall[at]), dict(by_room))


def _entropy(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    shares = np.clip(shares, 1e-12, 1 - 1e-12)
    return -shares * np.log(shares) - (1 - shares) * np.log1p(-shares)


def find_fall(right: Flags, rooms: Rooms, least_evidence: float) -> Fall | None:
    """Return a fall that continues to the end of these results, or None.

    The results must be in time order. `least_evidence` is the log likelihood ratio that a fall must reach.
    """
    kept = np.arange(len(right))[-MOST_RESULTS:]
    for _ in range(MOST_DIPS):
        if len(kept) < FEWEST_BEFORE + FEWEST_AFTER:
            break
        splits = _Splits(right[kept], rooms[kept], FEWEST_BEFORE)
        if (at := splits.strongest(splits.before - splits.after >= LEAST_FALL, least_evidence)) is None:
            break
        earlier, later = np.split(kept, [splits.starts[at]])
        if (end := find_recovery(right[later], rooms[later], splits.baseline(at))) is None:
            return Fall(int(later[0]), float(splits.before[at]), float(splits.after[at]), splits.baseline(at))
        kept = np.r_[earlier, later[end:]]  # Remove a dip that has ended, since it could hide a later fall.
    return None


def find_recovery(right: Flags, rooms: Rooms, baseline: Baseline) -> int | None:
    """Return the index from which results are back at the baseline, or None if they have not recovered.

    `right` and `rooms` hold the results since the fall began. The index is that of the first result examined
    if they no longer show a fall at all, for example because the reports have been corrected.
    """
    skipped = max(0, len(right) - MOST_RESULTS)
    right, rooms = right[skipped:], rooms[skipped:]
    if not len(right):
        return 0
    shortfalls = (baseline.expected(rooms) - right)[::-1].cumsum() / np.arange(1, len(right) + 1)
    is_back = shortfalls[::-1] <= RECOVERED_WITHIN
    if is_back[0]:
        return skipped
    splits = _Splits(right, rooms, FEWEST_AFTER)
    at = splits.strongest((splits.after > splits.before) & is_back[splits.starts], EVIDENCE_OF_RECOVERY)
    return None if at is None else skipped + int(splits.starts[at])
