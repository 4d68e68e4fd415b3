"""Loads a cohort's cases as NumPy columns, which is the form that the statistics functions expect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from classifier.labels import meanings_for
from classifier.models import AnnotatedCases
from classifier.services.shared.snapshot import snapshot

ROWS_AT_ONCE = 2000
AGE_BANDS = {"0-17": (0, 17), "18-39": (18, 39), "40-64": (40, 64), "65+": (65, 150)}
Table = dict[str, NDArray[np.object_]]


def columns_of(cases: AnnotatedCases, *names: str) -> dict[str, NDArray[np.object_]]:
    """Read the named columns of the cases into arrays.

    A large site has millions of values. To save memory, rows are read in chunks, and equal values in a chunk
    share one object.
    """
    rows = cases.order_by().values_list(*names).iterator(ROWS_AT_ONCE)
    columns: list[list[Any]] = [[] for _ in names]
    with snapshot():  # PgBouncer keeps a server-side cursor only within a transaction.
        for chunk in chunked(rows, ROWS_AT_ONCE):
            for column, values in zip(columns, zip(*chunk, strict=True), strict=True):
                column.extend(map({}.setdefault, values, values))
    return {
        name: np.fromiter(column, object, len(column)) for name, column in zip(names, columns, strict=True)
    }


@dataclass(frozen=True, eq=False)
class CountedCases:
    """Cases as parallel arrays. `confirmed` (the reference) and `predicted` are indices into `labels`."""

    labels: tuple[str, ...]
    confirmed: NDArray[np.intp]
    predicted: NDArray[np.intp]
    patients: NDArray[np.int64]
    columns: dict[str, NDArray[np.object_]]

    COLUMNS = ("reference", "called", "patient_key")

    @classmethod
    def of(cls, labels: tuple[str, ...], table: dict[str, NDArray[np.object_]]) -> "CountedCases":
        reference, called, patients = (table[name] for name in cls.COLUMNS)
        others = {name: column for name, column in table.items() if name not in cls.COLUMNS}
        return cls(
            labels,
            class_indices(reference, labels),
            class_indices(called, labels),
            patients.astype(np.int64),
            others,
        )


def class_indices(values: NDArray[np.object_], labels: tuple[str, ...]) -> NDArray[np.intp]:
    """Return each value's index among the labels, or -1 if it is not one of them."""
    indices = np.full(len(values), -1)
    for index, label in enumerate(labels):
        indices[values == label] = index
    return indices


def age_band(age: int | None) -> str:
    return next(
        (band for band, (low, high) in AGE_BANDS.items() if age is not None and low <= age <= high), ""
    )


def codes_of(
    values: Sequence[Any] | NDArray[np.object_], name: Callable[[Any], str] = str
) -> tuple[list[str], NDArray[np.intp]]:
    """Group the values by `name(value)`. Return the groups' names, and each value's index among them."""
    places: dict[str, int] = {}
    place_of = {value: places.setdefault(name(value), len(places)) for value in set(values)}
    return list(places), np.fromiter(map(place_of.__getitem__, values), np.intp, len(values))


def rows_of(table: Table, wanted: NDArray[np.bool_] | NDArray[np.intp]) -> Table:
    return {name: column[wanted] for name, column in table.items()}


def is_among(values: NDArray[np.object_], wanted: Sequence[str]) -> NDArray[np.bool_]:
    return class_indices(values, tuple(map(str, wanted))) >= 0


def presence(answers: NDArray[np.object_], finding: str) -> NDArray[np.intp]:
    """Return 1 where an answer says that the finding is present, 0 where absent, and otherwise -1."""
    meanings = meanings_for(finding)
    return np.array([*meanings.values(), -1], np.intp)[class_indices(answers, tuple(meanings))]
