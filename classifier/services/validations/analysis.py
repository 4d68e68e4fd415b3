"""The figures of a validation's report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from classifier.labels import sides_of
from classifier.models import BaseRead, Finding, ModelVersion, Participant, Validation
from classifier.services.metrics.cohort import Standing
from classifier.services.metrics.columns import CountedCases
from classifier.services.metrics.subgroups import GROUPINGS, Breakdown, breakdown_of
from classifier.services.validations import references
from classifier.services.validations.data import LEFT_OUT, Call, CohortImage
from classifier.services.validations.plans import criteria_of
from classifier.stats import curves, paired
from classifier.stats.agreement import kappa
from classifier.stats.intervals import Estimate, proportion
from classifier.stats.planning import Outcome
from classifier.stats.summary import Detection, Indeterminate, Summary, detection, indeterminate, summarise

# The sensitivity at which the World Health Organization compares triage tests.
MATCHED_SENSITIVITY = 0.9
WORST_ERRORS = 10
# A model's or reader's name, and their answer for each image (None if they were not given the image).
Rater = tuple[str, Sequence[Call | None]]


@dataclass(frozen=True)
class Judged:
    criterion: str
    metric: str
    found: Estimate
    outcome: Outcome


@dataclass(frozen=True)
class Error:
    case: str
    reference: str
    present: bool
    score: float | None


@dataclass(frozen=True)
class ModelFigures:
    name: str
    checksum: str
    threshold: float | None
    """None if the model gives no numeric scores, or decides by comparing its three class probabilities."""
    gives_numbers: bool
    learnt_from: int
    not_scored: int
    summary: Summary
    detection: Detection
    indeterminate: Indeterminate
    roc: curves.Roc
    at_90_sensitivity: curves.Threshold | None
    criteria: list[Judged]
    breakdown: Breakdown
    errors: list[Error]


@dataclass(frozen=True)
class ReaderFigures:
    name: str
    adjudicates: bool
    reads: int
    adjudications: int
    not_blind: int
    detection: Detection
    indeterminate: Indeterminate


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    n: int
    differences: paired.Differences


@dataclass(frozen=True)
class Agreement:
    first: str
    second: str
    same: Estimate
    kappa: Estimate


@dataclass(frozen=True)
class Analysis:
    """The figures for one finding."""

    target: str
    name: str
    flow: dict[str, int]
    models: list[ModelFigures]
    readers: list[ReaderFigures]
    comparisons: list[Comparison]
    agreement: list[Agreement]


def analyse(validation: Validation, finding: Finding, films: Sequence[CohortImage]) -> Analysis:
    standings = Counter(film.standing for film in films)
    flow = validation.locked["flow"] | {"gone": validation.locked["flow"]["cohort"] - len(films)}
    versions = references.models_for(validation, finding.code)
    participants = list(validation.participants.all())
    kept = [film for film in films if film.standing != Standing.EXCLUDED]
    by_model = {each.name: [film.models[each.name] for film in kept] for each in versions}
    answers = [film.readers for film in kept]
    by_reader = {str(each): [given.get(str(each)) for given in answers] for each in participants}
    readers = [str(each) for each in participants if each.reads]
    models: list[Rater] = list(by_model.items())
    others: list[Rater] = [(name, by_reader[name]) for name in readers]
    comparisons = (_compare(kept, *pair) for pair in (*combinations(models, 2), *product(models, others)))
    return Analysis(
        target=finding.code,
        name=finding.name,
        flow=flow | {standing: standings[standing] for standing in (*LEFT_OUT, Standing.COUNTED.value)},
        models=[_model(validation, finding.code, each, kept, by_model[each.name]) for each in versions],
        readers=[_reader(each, kept, by_reader[str(each)]) for each in participants],
        comparisons=[each for each in comparisons if each.n],
        agreement=[
            both for pair in combinations(readers, 2) if (both := _agreement(kept, by_reader, *pair)).same.n
        ],
    )


def _answered(
    films: Sequence[CohortImage], *raters: Sequence[Call | None], counted: bool = True
) -> list[tuple[Any, ...]]:
    """Return each image that all of these raters answered, with their calls."""
    return [
        (film, *calls)
        for film, *calls in zip(films, *raters, strict=True)
        if (film.standing == Standing.COUNTED or not counted)
        and all(call and call.positive is not None for call in calls)
    ]


def _truth(rows: Sequence[tuple[Any, ...]]) -> tuple[np.ndarray, np.ndarray]:
    present, patients = [film.present for film, *_ in rows], [film.patient for film, *_ in rows]
    return np.array(present, bool), np.array(patients, np.int64)


def _called(rows: Sequence[tuple[Any, ...]], rater: int = 1) -> np.ndarray:
    return np.array([row[rater].positive for row in rows], bool)


def _scores(rows: Sequence[tuple[Any, ...]], rater: int = 1) -> np.ndarray:
    return np.array([row[rater].score for row in rows], float)


def _indeterminate(films: Sequence[CohortImage], calls: Sequence[Call | None]) -> Indeterminate:
    """Return the figures that result if indeterminate images are counted as wrong.

    An image is indeterminate if the rater was given it and gave no answer, or if its reference is unusable.
    """
    given = [
        (film, call)
        for film, call in zip(films, calls, strict=True)
        if call
        and call.standing != Standing.TRAINED_ON
        and film.standing not in (Standing.NO_REFERENCE, Standing.UNCERTAIN)
    ]
    return indeterminate(
        [-1 if film.present is None else film.present for film, _ in given],
        [-1 if call.positive is None else call.positive for _, call in given],
        [film.patient for film, _ in given],
    )


def _model(
    validation: Validation,
    target: str,
    version: ModelVersion,
    films: Sequence[CohortImage],
    calls: Sequence[Call],
) -> ModelFigures:
    rows, labels = _answered(films, calls), sides_of(target)
    called, scores, (present, patients) = _called(rows), _scores(rows), _truth(rows)
    found, has_numbers = detection(present, called, patients), version.gives_numbers(target)
    # Without numbers no image can be ranked, which leaves the curve empty and the AUC undefined.
    kept = slice(None if has_numbers else 0)
    ranked = present[kept], scores[kept], patients[kept]
    roc = curves.roc(*ranked)
    figures = {"sensitivity": found.sensitivity, "specificity": found.specificity, "auc": roc.auc_interval}
    facts = {
        fact: np.array([getattr(film.case, fact) for film, _ in rows], object)
        for fact in (*GROUPINGS, "date")
    }
    wrong = [at for at in np.argsort(-np.abs(scores - present), kind="stable") if called[at] != present[at]]
    unjudged = _indeterminate(films, calls)
    return ModelFigures(
        name=version.name,
        checksum=version.checksum,
        threshold=version.threshold_for(target),
        gives_numbers=has_numbers,
        learnt_from=sum(call.standing == Standing.TRAINED_ON for call in calls),
        not_scored=unjudged.no_result,
        summary=summarise(present, called, patients, labels),
        detection=found,
        indeterminate=unjudged,
        roc=roc,
        at_90_sensitivity=curves.at_sensitivity(*ranked, MATCHED_SENSITIVITY),
        criteria=[
            Judged(str(each), each.metric, figures[each.metric], each.outcome(figures[each.metric]))
            for each in criteria_of(validation, target)
        ],
        breakdown=breakdown_of(
            CountedCases(labels, present.astype(np.intp), called.astype(np.intp), patients, facts)
        ),
        errors=[
            Error(str(rows[at][0].case), rows[at][0].reference, bool(present[at]), rows[at][1].score)
            for at in wrong[:WORST_ERRORS]
        ],
    )


def _reader(
    participant: Participant, films: Sequence[CohortImage], calls: Sequence[Call | None]
) -> ReaderFigures:
    own = [
        read
        for film in films
        for read in film.reads
        if read.participant == participant and not read.superseded_at
    ]
    rows = _answered(films, calls)
    present, patients = _truth(rows)
    adjudications = sum(read.kind == BaseRead.Kind.ADJUDICATION for read in own)
    return ReaderFigures(
        name=str(participant),
        adjudicates=participant.adjudicates,
        reads=len(own) - adjudications,
        adjudications=adjudications,
        not_blind=sum(not read.blind for read in own),
        detection=detection(present, _called(rows), patients),
        indeterminate=_indeterminate(films, calls),
    )


def _compare(films: Sequence[CohortImage], first: Rater, second: Rater) -> Comparison:
    (model, its_calls), (other, their_calls) = first, second
    rows = _answered(films, its_calls, their_calls)
    present, patients = _truth(rows)
    have_numbers = bool(rows) and all(call.score is not None for call in rows[0][1:])
    scores = (_scores(rows), _scores(rows, 2)) if have_numbers else ()
    return Comparison(
        model,
        other,
        len(rows),
        paired.differences(present, (_called(rows), _called(rows, 2)), patients, scores),
    )


def _agreement(
    films: Sequence[CohortImage], calls: Mapping[str, Sequence[Call | None]], one: str, other: str
) -> Agreement:
    rows = _answered(films, calls[one], calls[other], counted=False)
    first, second, patients = _called(rows), _called(rows, 2), _truth(rows)[1]
    return Agreement(one, other, proportion(first == second, patients), kappa(first, second, patients))
