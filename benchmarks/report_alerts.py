"""Measures how soon a fall in agreement with reports raises an alert, and how often false alerts occur.

python -m benchmarks.report_alerts

It applies monitoring's test, `stats/fall_review.py`, to a simulated department without using a database.
The threshold was chosen with `--first-seed 0`, so the default seeds are ones that it was not tuned on.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from classifier.stats import fall_review
from classifier.stats.fall_review import OUTCOME, Episode, Measure, Outcomes, State

REPORTS_A_YEAR, DAYS_A_YEAR = 40_000, 365
REPORTS_A_DAY = REPORTS_A_YEAR // DAYS_A_YEAR
ROOM_SHARES = np.array([0.3, 0.25, 0.2, 0.12, 0.08, 0.05])
WATCHED_ROOM, WITHIN = 2, 150


@dataclass(frozen=True)
class Department:
    prevalence: float = 0.1
    sensitivity: tuple[float, ...] = (0.9,) * len(ROOM_SHARES)
    specificity: tuple[float, ...] = (0.85,) * len(ROOM_SHARES)
    weekend_shares: tuple[float, ...] = tuple(ROOM_SHARES)

    def fallen(self, measure: Measure, by: float, room: int | None = None) -> "Department":
        shares = (each - by * (room in (None, at)) for at, each in enumerate(getattr(self, measure)))
        return replace(self, **{measure.value: tuple(shares)})  # type: ignore[arg-type]


def simulate(seed: int, *periods: tuple[Department, int]) -> Outcomes:
    """Return simulated outcomes for consecutive periods. Each period is a department and a report count."""
    dice, made = np.random.default_rng(seed), np.zeros(sum(count for _, count in periods), OUTCOME)
    made["case"] = np.arange(len(made))
    made["day"] = made["case"] * DAYS_A_YEAR // REPORTS_A_YEAR
    parts = np.split(made, np.cumsum([count for _, count in periods])[:-1])
    for (department, count), part in zip(periods, parts, strict=True):
        weekday, weekend = (
            dice.choice(len(ROOM_SHARES), count, p=each) for each in (ROOM_SHARES, department.weekend_shares)
        )
        part["room"] = np.where(part["day"] % 7 < 5, weekday, weekend)
        part["positive"] = dice.random(count) < department.prevalence
        shares = np.array([department.specificity, department.sensitivity])
        part["right"] = dice.random(count) < shares[part["positive"].astype(int), part["room"]]
    return made


def alerts_in(outcomes: Outcomes, start: int, every: int) -> Iterator[tuple[int, Episode]]:
    """Run the alert test periodically from report `start`, and yield the report count and each new alert."""
    episodes: list[Episode] = []
    for count in range(start + every, len(outcomes) + 1, every):
        seen = outcomes[max(0, count - 7 * fall_review.MOST_WEEKS * REPORTS_A_DAY) : count]
        found = fall_review.review(seen, episodes, int(seen["day"][-1]))
        for over in found.over:
            day, case = fall_review.ending_of(over, seen)
            episodes[episodes.index(over)] = replace(over, state=State.ENDED, last_day=day, last_case=case)
        episodes += found.new
        yield from ((count, each) for each in found.new)


def reports_to_alert(
    seed: int,
    department: Department,
    measure: Measure = Measure.SENSITIVITY,
    room: int | None = None,
    past: int = REPORTS_A_YEAR,
) -> float:
    """Return how many positive reports a fall of 20 points takes to raise an alert, with daily reviews.

    For specificity they are negative reports. For a fall in one room, they are that room's.
    """
    is_positive = measure is Measure.SENSITIVITY
    share = department.prevalence if is_positive else 1 - department.prevalence
    length = int(4 * WITHIN / share / (1 if room is None else ROOM_SHARES[room]))
    outcomes = simulate(seed, (department, past), (department.fallen(measure, 0.2, room), length))
    for count, episode in alerts_in(outcomes, past, REPORTS_A_DAY):
        if episode.measure is measure and (room is None or episode.room in (None, room)):
            since = outcomes[past:count]
            return int(((since["positive"] == is_positive) & (room is None or since["room"] == room)).sum())
    return inf


def false_alerts(seed: int, before: Department, during: Department, every: int = REPORTS_A_DAY) -> int:
    """Count the alerts of the site and all its rooms in a year, after three months of reports."""
    past = REPORTS_A_YEAR // 4
    return len(list(alerts_in(simulate(seed, (before, past), (during, REPORTS_A_YEAR)), past, every)))


RARE, USUAL, COMMON = Department(0.05), Department(0.1), Department(0.2)
UNEVEN = Department(
    sensitivity=(0.9, 0.85, 0.92, 0.95, 0.75, 0.97),
    specificity=(0.92, 0.9, 0.85, 0.6, 0.88, 0.5),
    weekend_shares=(0.1, 0, 0.1, 0.5, 0, 0.3),
)
FALLS: dict[str, dict] = {
    "Sensitivity, prevalence 5%": {"department": RARE},
    "Sensitivity, prevalence 20%": {"department": COMMON},
    "Sensitivity, in one room": {"department": USUAL, "room": WATCHED_ROOM},
    "Sensitivity, in one room, prevalence 5%": {"department": RARE, "room": WATCHED_ROOM},
    "Sensitivity, after about 500 positive reports": {"department": USUAL, "past": 5000},
    "Sensitivity, after about 200 positive reports": {"department": USUAL, "past": 2000},
    "Specificity": {"department": USUAL, "measure": Measure.SPECIFICITY},
}
STEADY = {
    "Prevalence 5%": (RARE, RARE),
    "Prevalence 20%": (COMMON, COMMON),
    "Prevalence rises from 5% to 20%": (RARE, COMMON),
    "Rooms differ, and weekends use the worst": (UNEVEN, UNEVEN),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=200, help="runs of each fall")
    parser.add_argument("--years", type=int, default=25, help="years of each steady department")
    parser.add_argument(
        "--every", type=int, default=REPORTS_A_DAY, help="reports between tests in a steady year"
    )
    options = parser.parse_args()
    seeds = iter(range(options.first_seed, 2**31))
    for name, fall in FALLS.items() if options.runs else ():
        counts = np.array([reports_to_alert(next(seeds), **fall) for _ in range(options.runs)])
        found = f"{(counts <= WITHIN).sum()} of {options.runs} within {WITHIN} reports"
        median, ninth = np.quantile(counts, [0.5, 0.9], method="inverted_cdf")
        print(f"{name}: {found}, median {median:g}, nine in ten within {ninth:g}", flush=True)
    for name, (before, during) in STEADY.items() if options.years else ():
        years = [false_alerts(next(seeds), before, during, options.every) for _ in range(options.years)]
        print(
            f"{name}: {sum(years)} false alerts in {len(years)} years, most in a year {max(years)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
