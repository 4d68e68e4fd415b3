"""The figures of a validation's report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from classifier.labels import SIDES
from classifier.models import Answered, ModelVersion, Validation
from classifier.services.metrics.cohort import Films
from classifier.services.metrics.subgroups import GROUPINGS, Breakdown, breakdown_of
from classifier.services.validations.data import COUNTED, LEFT_OUT, Call, Film
from classifier.services.validations.plans import criteria_of
from classifier.stats import curves, paired
from classifier.stats.agreement import kappa
from classifier.stats.intervals import Estimate, proportion
from classifier.stats.planning import Outcome
from classifier.stats.summary import Detection, Summary, detection, summarise

WORST_ERRORS = 10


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
    score: float


@dataclass(frozen=True)
class ModelFigures:
    name: str
    checksum: str
    learnt_from: int
    not_scored: int
    summary: Summary
    detection: Detection
    roc: curves.Roc
    criteria: list[Judged]
    breakdown: Breakdown
    errors: list[Error]


@dataclass(frozen=True)
class ReaderFigures:
    name: str
    reads: int
    adjudications: int
    not_blind: int
    detection: Detection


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
    flow: dict[str, int]
    models: list[ModelFigures]
    readers: list[ReaderFigures]
    comparisons: list[Comparison]
    agreement: list[Agreement]


def analyse(validation: Validation, films: Sequence[Film]) -> Analysis:
    counted, standings = (
        [film for film in films if film.standing == COUNTED],
        Counter(film.standing for film in films),
    )
    flow = validation.locked["flow"] | {"gone": validation.locked["flow"]["cohort"] - len(films)}
    versions = list(validation.versions.defer("manifest").order_by("pk"))
    models, participants = [version.name for version in versions], list(validation.participants.all())
    readers = [str(each) for each in participants if each.reads]
    kept = [film for film in films if film.standing != "excluded"]
    pairs = [(a, b, "models") for a, b in combinations(models, 2)] + [
        (a, b, "readers") for a, b in product(models, readers)
    ]
    return Analysis(
        flow=flow | {standing: standings[standing] for standing in (*LEFT_OUT, COUNTED)},
        models=[_model(validation, version, counted) for version in versions],
        readers=[_reader(str(each), kept) for each in participants],
        comparisons=[each for pair in pairs if (each := _compare(counted, *pair)).n],
        agreement=[both for pair in combinations(readers, 2) if (both := _agreement(kept, *pair)).same.n],
    )


def _truth(films: Sequence[Film]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([film.present for film in films], bool), np.array(
        [film.case.patient_key for film in films], np.int64
    )


def _called(calls: Sequence[Call]) -> np.ndarray:
    return np.array([call.positive for call in calls], bool)


def _scores(calls: Sequence[Call]) -> np.ndarray:
    return np.array([call.score for call in calls], float)


def _model(validation: Validation, version: ModelVersion, counted: Sequence[Film]) -> ModelFigures:
    films = [film for film in counted if version.name in film.models]
    calls, (present, patients) = [film.models[version.name] for film in films], _truth(films)
    called, scores, labels = _called(calls), _scores(calls), SIDES[validation.target]
    found, roc = detection(present, called, patients), curves.roc(present, scores, patients)
    figures = {"sensitivity": found.sensitivity, "specificity": found.specificity, "auc": roc.auc_interval}
    facts = {
        fact: np.array([getattr(film.case, fact) for film in films], object) for fact in (*GROUPINGS, "date")
    }
    wrong = [at for at in np.argsort(-np.abs(scores - present), kind="stable") if called[at] != present[at]]
    learnt_from = sum(version.name in film.learnt_from for film in counted)
    return ModelFigures(
        name=version.name,
        checksum=version.checksum,
        learnt_from=learnt_from,
        not_scored=len(counted) - len(films) - learnt_from,
        summary=summarise(present, called, patients, labels),
        detection=found,
        roc=roc,
        criteria=[
            Judged(str(each), each.metric, figures[each.metric], each.outcome(figures[each.metric]))
            for each in criteria_of(validation)
        ],
        breakdown=breakdown_of(
            Films(labels, present.astype(np.intp), called.astype(np.intp), patients, facts)
        ),
        errors=[
            Error(str(films[at].case), films[at].reference, bool(present[at]), float(scores[at]))
            for at in wrong[:WORST_ERRORS]
        ],
    )


def _reader(name: str, kept: Sequence[Film]) -> ReaderFigures:
    own = [
        read
        for film in kept
        for read in film.reads
        if str(read.participant) == name and not read.superseded_at
    ]
    films = [film for film in kept if film.standing == COUNTED and name in film.readers]
    present, patients = _truth(films)
    adjudications = sum(read.kind == Answered.Kind.ADJUDICATION for read in own)
    found = detection(present, _called([film.readers[name] for film in films]), patients)
    return ReaderFigures(
        name, len(own) - adjudications, adjudications, sum(not read.blind for read in own), found
    )


def _compare(counted: Sequence[Film], model: str, other: str, among: str) -> Comparison:
    films = [film for film in counted if model in film.models and other in getattr(film, among)]
    first, second = [film.models[model] for film in films], [getattr(film, among)[other] for film in films]
    present, patients = _truth(films)
    scores = (_scores(first), _scores(second)) if among == "models" else ()
    return Comparison(
        model,
        other,
        len(films),
        paired.differences(present, (_called(first), _called(second)), patients, scores),
    )


def _agreement(kept: Sequence[Film], one: str, other: str) -> Agreement:
    films = [film for film in kept if {one, other} <= film.readers.keys()]
    first, second = (_called([film.readers[name] for film in films]) for name in (one, other))
    patients = _truth(films)[1]
    return Agreement(one, other, proportion(first == second, patients), kappa(first, second, patients))
