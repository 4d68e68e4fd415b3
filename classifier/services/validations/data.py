"""Loads a validation's images with each model's and reader's answer, for the report and the export."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from classifier.labels import DISCLAIMER, meanings_for
from classifier.models import BaseRead, Case, Validation, ValidationRead
from classifier.models.patients import pseudonym
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Standing
from classifier.services.metrics.columns import age_band
from classifier.services.metrics.frozen_exports import CaseLines, csv_header, csv_lines
from classifier.services.validations import references
from classifier.sheets.escaping import as_text

# The reasons why an image in the cohort can be left out of a finding's figures.
LEFT_OUT: dict[str, str] = {
    Standing.EXCLUDED.value: "Excluded, with a reason",
    Standing.DISPUTED.value: "Dispute not decided",
    Standing.NO_REFERENCE.value: "No reference",
    Standing.UNCERTAIN.value: "Uncertain in the radiology report",
    Standing.UNREADABLE.value: "Unreadable",
}
FACTS = ("sex", "view", "site", "device")
COLUMNS = (
    *("row", "case_id", "patient", "month", "age_band", *FACTS, "standing", "target", "reference", "present"),
    *("rater", "answer", "called", "score", "blind", "confidence", "seconds", "superseded", "notice"),
)
HEADER = csv_header(COLUMNS)


@dataclass(frozen=True)
class Call:
    """What a model or a reader said about one finding. `positive` is None if they gave no answer."""

    positive: bool | None
    score: float | None = None
    standing: str = Standing.COUNTED.value


@dataclass
class CohortImage:
    """One image in the cohort, with its reference and answers for one finding."""

    case: Case
    patient: int
    """The patient's key, as it was when the references were locked."""
    target: str
    standing: str
    reference: str
    reads: list[ValidationRead]
    models: dict[str, Call] = field(default_factory=dict)

    @property
    def present(self) -> bool | None:
        return meanings_for(self.target).get(self.reference)

    def answer_in(self, read: ValidationRead) -> str:
        return read.findings.get(self.target, read.label)

    @property
    def readers(self) -> dict[str, Call]:
        """Return each reader's own current answer."""
        return {
            str(read.participant): Call(meanings_for(self.target).get(self.answer_in(read)))
            for read in self.reads
            if read.kind == BaseRead.Kind.READ and not read.superseded_at
        }


def films_of(validation: Validation) -> dict[str, list[CohortImage]]:
    """Return the cohort's images for each finding, in cohort order. Call this inside `snapshot()`."""
    members = list(validation.members.select_related("case"))
    reads = defaultdict(list)
    for read in ValidationRead.objects.filter(member__validation=validation).select_related(
        "member", "participant"
    ):
        reads[read.member.case_id].append(read)
    selected, found = references.cases_of(validation), {}
    for code in validation.targets:
        cohort = Cohort(selected, None, code, validation=validation)
        standings = {
            pk: rest for pk, *rest in cohort.cases.values_list("pk", cohort.reference_standing, "answer")
        }
        films = {}
        for each in members:
            standing, answer = standings[each.case_id]
            films[each.case_id] = CohortImage(
                each.case, each.patient_key, code, standing, answer, reads[each.case_id]
            )
        for version in references.models_for(validation, code):
            cohort = Cohort(selected, version, code, validation=validation)
            for pk, standing, called, score in cohort.cases.values_list(
                "pk", "standing", "called", cohort.results.score
            ):
                has_result = called and standing in (Standing.COUNTED, *LEFT_OUT)
                call = (
                    Call(called == cohort.positive, score, standing)
                    if has_result
                    else Call(None, None, standing)
                )
                films[pk].models[version.name] = call
        found[code] = list(films.values())
    return found


def _flag(value: bool | None) -> str:
    return "" if value is None else str(int(value))


def _rows(film: CohortImage) -> Iterator[dict[str, Any]]:
    case, band = film.case, age_band(film.case.age)
    about = {
        "case_id": case.uuid,
        "patient": pseudonym(film.patient),
        "month": case.date.isoformat()[:7],
        "age_band": band and f"{band} years",
        **{fact: as_text(getattr(case, fact)) for fact in FACTS},
        "standing": film.standing,
        "target": film.target,
        "reference": film.reference,
        "present": _flag(film.present),
        "notice": DISCLAIMER,
    }
    yield about | {"row": "case"}
    for name, call in sorted(film.models.items()):
        why_not = call.standing if call.positive is None else ""
        yield about | {
            "row": "model",
            "rater": as_text(name),
            "answer": why_not,
            "called": _flag(call.positive),
            "score": call.score,
        }
    for read in film.reads:  # Their notes are left out, because a note may name a patient.
        yield about | {
            "row": read.kind,
            "rater": read.participant,
            "answer": film.answer_in(read),
            "called": _flag(meanings_for(film.target).get(film.answer_in(read))),
            "blind": _flag(read.blind),
            "confidence": read.confidence,
            "seconds": read.seconds,
            "superseded": _flag(bool(read.superseded_at)),
        }


def lines_of(films: dict[str, list[CohortImage]]) -> list[CaseLines]:
    """Return the export's lines after its `HEADER`."""
    is_routine = blinding.matter_to_routine_reading(films)
    return [
        CaseLines(
            same_image[0].case.uuid,
            csv_lines(COLUMNS, (row for film in same_image for row in _rows(film))),
            unblinds=is_routine and not same_image[0].case.confirmed_since,
        )
        for same_image in zip(*films.values(), strict=True)
    ]
