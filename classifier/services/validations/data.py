"""A validation's cases, with each model's and reader's answer. The report and the export both start here."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from classifier.labels import DISCLAIMER, LABELS, POSITIVE_CLASSES, score_for
from classifier.models import (
    Answered,
    Case,
    Member,
    Pcr,
    Prediction,
    Reference,
    TrainedPatient,
    Validation,
    ValidationRead,
)
from classifier.models.patients import pseudonym
from classifier.services.metrics.cohort import age_band
from classifier.sheets.escaping import as_text

# Why a case of the cohort is in no figure, in the order in which they are tried.
LEFT_OUT = {
    "excluded": "Excluded, with a reason",
    "no_reference": "No reference",
    "other_finding": "Another finding",
    "unreadable": "Unreadable",
}
COUNTED = "counted"
FACTS = ("sex", "view", "site", "device")
COLUMNS = (
    *("row", "case_id", "patient", "month", "age_band", *FACTS, "standing", "target", "reference", "present"),
    *("rater", "answer", "called", "score", "blind", "confidence", "seconds", "superseded", "notice"),
)


@dataclass(frozen=True)
class Call:
    positive: bool
    score: float | None = None


@dataclass
class Film:
    case: Case
    standing: str
    reference: str
    present: bool | None
    models: dict[str, Call] = field(default_factory=dict)
    """By version. None from one that has learnt from this patient."""
    learnt_from: set[str] = field(default_factory=set)
    reads: list[ValidationRead] = field(default_factory=list)
    readers: dict[str, Call] = field(default_factory=dict)
    """Each reader's own answer, where that is one of the three classes."""


def _side(validation: Validation, label: str) -> bool | None:
    if label in Pcr.values:
        return label == Pcr.POSITIVE
    return label in POSITIVE_CLASSES[validation.target] if label in LABELS else None


def films_of(validation: Validation) -> list[Film]:
    """Call it in a snapshot."""
    ours = {"case__memberships__validation": validation}
    imported = dict(
        Reference.objects.current()
        .filter(source=Reference.Source.IMPORT, **ours)
        .values_list("case", "label")
    )

    def film_of(member: Member) -> Film:
        case = member.case
        sources = {
            "readers": member.label,
            "import": imported.get(case.pk, ""),
            "confirmed": case.confirmed_label,
            "pcr": case.pcr,
        }
        present = _side(validation, label := sources[validation.reference])
        standing = (
            "excluded" if member.exclusion else COUNTED if present is not None else label or "no_reference"
        )
        return Film(case, standing, label, present)

    films = {member.case_id: film_of(member) for member in validation.members.select_related("case")}
    for version in validation.versions.defer("manifest"):
        trained = set(TrainedPatient.objects.filter(version=version).values_list("patient_key", flat=True))
        for prediction in Prediction.objects.filter(version=version, **ours):
            film = films[prediction.case_id]
            if film.case.patient_key in trained:
                film.learnt_from.add(version.name)
            else:
                score = score_for(validation.target, list(prediction.probabilities.values()))
                film.models[version.name] = Call(bool(_side(validation, prediction.label)), score)
    for read in ValidationRead.objects.filter(member__validation=validation).select_related(
        "member", "participant"
    ):
        (film := films[read.member.case_id]).reads.append(read)
        side = _side(validation, read.label)
        if read.kind == Answered.Kind.READ and not read.superseded_at and side is not None:
            film.readers[str(read.participant)] = Call(side)
    return list(films.values())


def _flag(value: bool | None) -> str:
    return "" if value is None else str(int(value))


def _rows(validation: Validation, film: Film) -> Iterator[dict[str, Any]]:
    case, band = film.case, age_band(film.case.age)
    about = {
        "case_id": case.uuid,
        "patient": pseudonym(case.patient_key),
        "month": case.date.isoformat()[:7],
        "age_band": band and f"{band} years",
        **{fact: as_text(getattr(case, fact)) for fact in FACTS},
        "standing": film.standing,
        "target": validation.target,
        "reference": film.reference,
        "present": _flag(film.present),
        "notice": DISCLAIMER,
    }
    yield about | {"row": "case"}
    for name, call in sorted(film.models.items()):
        yield about | {
            "row": "model",
            "rater": as_text(name),
            "called": _flag(call.positive),
            "score": call.score,
        }
    for read in film.reads:  # Without their notes, which may name a patient.
        yield about | {
            "row": read.kind,
            "rater": read.participant,
            "answer": read.label,
            "called": _flag(_side(validation, read.label)),
            "blind": _flag(read.blind),
            "confidence": read.confidence,
            "seconds": read.seconds,
            "superseded": _flag(bool(read.superseded_at)),
        }


def as_csv(validation: Validation, films: list[Film]) -> bytes:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    for film in films:
        writer.writerows(_rows(validation, film))
    return text.getvalue().encode("utf-8-sig")
