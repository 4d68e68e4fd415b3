"""Tracks falls in the sensitivity or specificity of a site or an X-ray room: which are new or have ended.

The two measures are monitored separately, because overall agreement also changes with prevalence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

import numpy as np
from numpy.typing import NDArray

from classifier.stats import falls
from classifier.stats.falls import Baseline, Flags

# One image that has a radiology report. `day` is the ordinal of its study date, and `right` says whether the
# model agreed with the report.
OUTCOME = np.dtype(
    [("day", "<i4"), ("case", "<i8"), ("room", "<u4"), ("version", "<i4"), ("positive", "?"), ("right", "?")]
)
MOST_WEEKS, MOST_OUTCOMES, MOST_ROOMS = 104, 200_000, 100
# No alert is raised for a fall whose latest reported image is more than this many days older than the site's
# latest image.
STALE_DAYS = 28
NO_LIMIT = 2**63 - 1

Outcomes = NDArray[np.void]


class Measure(StrEnum):
    SENSITIVITY = "sensitivity"
    SPECIFICITY = "specificity"


# The log likelihood ratio that is needed to report a fall. benchmarks/report_alerts.py measures the effect of
# these values. Negative reports are far more common than positive ones, so specificity has more opportunities
# for a false alert, and enough data for a stricter limit.
LEAST_EVIDENCE = {Measure.SENSITIVITY: 10.0, Measure.SPECIFICITY: 14.0}


class State(Enum):
    OPEN = auto()
    ACCEPTED = auto()
    """The lower performance has been accepted as the new baseline."""
    ENDED = auto()
    """The fall has ended or been fixed, and its images are left out of every baseline."""


@dataclass(frozen=True, eq=False)
class Episode:
    """A fall for which an alert has been raised. `room` is None if it affects the whole site."""

    measure: Measure
    room: int | None
    first_day: int
    first_case: int
    before: float
    after: float
    baseline: Baseline
    state: State = State.OPEN
    last_day: int = NO_LIMIT
    last_case: int = NO_LIMIT

    def applies_to(self, outcomes: Outcomes) -> Flags:
        return np.ones(len(outcomes), bool) if self.room is None else outcomes["room"] == self.room

    def has_begun(self, outcomes: Outcomes) -> Flags:
        days, cases = outcomes["day"], outcomes["case"]
        return (days > self.first_day) | ((days == self.first_day) & (cases >= self.first_case))

    def covers(self, outcomes: Outcomes) -> Flags:
        lasts = (outcomes["day"] <= self.last_day) & (outcomes["case"] <= self.last_case)
        return self.applies_to(outcomes) & self.has_begun(outcomes) & lasts

    def spoils(self, outcomes: Outcomes) -> Flags:
        """Return a mask of the outcomes to leave out of future baselines because of this episode."""
        if self.state is State.ACCEPTED:
            return self.applies_to(outcomes) & ~self.has_begun(outcomes)
        return self.covers(outcomes)


@dataclass(frozen=True)
class Review:
    new: list[Episode]
    over: list[Episode]


def review(outcomes: Outcomes, episodes: Sequence[Episode], latest_day: int) -> Review:
    """Return the new falls, and the open falls that have ended.

    The outcomes must come from one model version, sorted by study date and then by arrival. `latest_day` is
    the day of the site's latest image, whether or not that image has a report.
    """
    found = Review([], [])
    for measure in Measure:
        own = outcomes.compress(outcomes["positive"] == (measure is Measure.SENSITIVITY))
        watch = _Watch(measure, own, [each for each in episodes if each.measure is measure], latest_day)
        if over := [each for each in watch.open if watch.is_over(each)]:
            # New falls are left to the next review, which will exclude the images of those that ended.
            found.over.extend(over)
        else:
            found.new.extend(watch.new_falls())
    return found


class _Watch:
    """Looks for new and ended falls in one measure.

    One cause should raise only one alert. A room with its own fall is therefore left out of the site's
    results, and a fall in a room is not reported if an open site-wide fall already explains it.
    """

    def __init__(self, measure: Measure, outcomes: Outcomes, past: list[Episode], latest_day: int) -> None:
        self._measure, self._outcomes, self._latest_day = measure, outcomes, latest_day
        self.open = [each for each in past if each.state is State.OPEN]
        self._usable = np.ones(len(outcomes), bool)
        for episode in past:
            if episode.state is not State.OPEN:
                self._usable &= ~episode.spoils(outcomes)
        self._apart = [each.room for each in past if each.room is not None and each.state is not State.ENDED]

    def _without(self, rooms: Sequence[int]) -> Flags:
        return ~np.isin(self._outcomes["room"], rooms)

    def is_over(self, episode: Episode, without: Sequence[int] = ()) -> bool:
        wanted = episode.covers(self._outcomes)
        if episode.room is None:
            wanted &= self._without([*self._apart, *without])
        since = self._outcomes.compress(wanted)
        if without and len(since) < falls.FEWEST_BEFORE:
            return False
        return falls.find_recovery(since["right"], since["room"], episode.baseline) is not None

    def new_falls(self) -> Iterator[Episode]:
        announced = {each.room: each for each in self.open}
        of_site, fallen = announced.get(None), []
        for room in self._rooms():
            found = room not in announced and self._find(room, self._outcomes["room"] == room)
            if found and (not of_site or self.is_over(of_site, without=[room])):
                fallen.append(room)
                yield found
        if not of_site and (found := self._find(None, self._without([*self._apart, *fallen]))):
            yield found

    def _rooms(self) -> list[int]:
        """Return the busiest rooms, or none if there is only one, which the site-wide test covers."""
        codes, sizes = np.unique(self._outcomes["room"], return_counts=True)
        return codes[np.argsort(-sizes)][:MOST_ROOMS].tolist() if len(codes) > 1 or self._apart else []

    def _find(self, room: int | None, wanted: Flags) -> Episode | None:
        own = self._outcomes.compress(wanted & self._usable)
        if not len(own) or own["day"][-1] < self._latest_day - STALE_DAYS:
            return None
        if not (fall := falls.find_fall(own["right"], own["room"], LEAST_EVIDENCE[self._measure])):
            return None
        day, case = (int(own[name][fall.start]) for name in ("day", "case"))
        return Episode(self._measure, room, day, case, fall.before, fall.after, fall.baseline)


def ending_of(episode: Episode, outcomes: Outcomes) -> tuple[int, int]:
    """Return the `last_day` and `last_case` of an episode that is over."""
    since = outcomes.compress(episode.covers(outcomes))
    return int(since["day"].max(initial=0)), int(since["case"].max(initial=0))
