"""A validation's plan: checking it, sizing it, drawing its cohort, and locking both."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from classifier.labels import COVID19
from classifier.models import (
    Action,
    Backfill,
    CaseQuerySet,
    CohortCase,
    Finding,
    ModelVersion,
    Participant,
    Status,
    Task,
    User,
    Validation,
)
from classifier.models.validations import MOST_CASES
from classifier.services import blinding
from classifier.services.reading.rules import MOST_FINDINGS
from classifier.services.shared import audit, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.validations import references
from classifier.services.worker import backfill
from classifier.stats.planning import METRICS, Criterion

LOCKED = "This validation has started, so its plan is locked."


@dataclass(frozen=True)
class People:
    readers: Sequence[User] = ()
    adjudicators: Sequence[User] = ()

    @property
    def everyone(self) -> list[User]:
        """Return each person once, even if they both read and adjudicate."""
        return list(dict.fromkeys([*self.readers, *self.adjudicators]))


@dataclass(frozen=True)
class Selection:
    """What a plan's filters select."""

    cases: CaseQuerySet
    in_words: list[tuple[str, str]]


@dataclass(frozen=True)
class Draw:
    cases: list[int]
    films_a_patient: float
    flow: dict[str, int]
    """The number of images that the filters selected, and the number left out at each later step."""


def criteria_of(validation: Validation, target: str) -> list[Criterion]:
    return [Criterion(**each) for each in validation.criteria if each.get("target", "") in ("", target)]


def people_of(validation: Validation) -> People:
    everyone = list(validation.participants.select_related("user")) if validation.pk else []
    return People(
        [each.user for each in everyone if each.reads], [each.user for each in everyone if each.adjudicates]
    )


@case_lock()
def save(user: User, validation: Validation, versions: Sequence[ModelVersion], people: People) -> Validation:
    if Validation.objects.filter(pk=validation.pk, started_at__isnull=False).exists():
        raise Refusal(LOCKED)
    if not validation.pk:
        validation.lead = user
    validation.full_clean(exclude=["targets"])
    # An admin may have removed a model, or one of its findings, since the form was checked.
    current = ModelVersion.objects.in_bulk([each.pk for each in versions])
    if removed := [each for each in versions if each.pk not in current]:
        raise ValidationError({"versions": f"{_listed(removed)} has just been removed."})
    versions = [current[each.pk] for each in versions]
    if faults := _faults(validation, versions, people):
        raise ValidationError(faults)
    validation.save()
    validation.versions.set(versions)
    validation.participants.all().delete()
    everyone = people.everyone
    # Participants are numbered at random, because the report uses the numbers to keep them anonymous.
    for number, each in enumerate(random.sample(everyone, len(everyone)), 1):
        roles = {"reads": each in people.readers, "adjudicates": each in people.adjudicators}
        validation.participants.create(user=each, number=number, **roles)
    return validation


def _faults(validation: Validation, versions: Sequence[ModelVersion], people: People) -> dict[str, str]:
    by_readers, reads = validation.by_readers, validation.reads_required
    readers, adjudicators = set(people.readers), set(people.adjudicators)
    has_a_third = adjudicators - readers or len(adjudicators) > reads
    findings, criteria = validation.findings, [Criterion(**each) for each in validation.criteria]
    unscored = [each for each in findings if not any(each.code in one.findings for one in versions)]
    unused = [each for each in versions if set(each.findings).isdisjoint(validation.targets)]
    checks = [
        ("versions", unscored, f"None of these models has scores for {_listed(unscored)}."),
        ("versions", unused, f"{_listed(unused)} has no scores for any of these findings."),
        ("versions", not versions, "Choose at least one model."),
        (
            "targets",
            not 0 < len(set(findings)) == len(validation.targets) <= MOST_FINDINGS,
            f"Choose from 1 to {MOST_FINDINGS} different findings.",
        ),
        (
            "reference",
            validation.reference == Validation.Standard.PCR and validation.targets != [COVID19],
            "PCR is a reference for COVID-19 alone.",
        ),
        (
            "readers",
            (by_readers or readers) and len(readers) < reads,
            f"Choose at least {reads}: one for each read.",
        ),
        (
            "readers",
            not all(each.is_reviewer and each.is_active for each in readers | adjudicators),
            "Readers and adjudicators must be active reviewers or admins.",
        ),
        (
            "adjudicators",
            by_readers and reads > 1 and not has_a_third,
            "Choose someone who will not have read the case.",
        ),
        (
            "adjudicators",
            adjudicators and not (readers and reads > 1),
            "With one read per image there is no dispute to adjudicate.",
        ),
        (
            "criteria",
            not all(each.metric in METRICS and 0 < each.above < each.expected < 1 for each in criteria),
            "The figure that you expect must be above the pass mark, and below 100%.",
        ),
        (
            "criteria",
            any(each.target not in ("", *validation.targets) for each in criteria),
            "A criterion is for a finding that the validation does not ask about.",
        ),
    ]
    return {field: message for field, is_wrong, message in checks if is_wrong}


def _listed(things: Iterable[object]) -> str:
    return ", ".join(map(str, things))


def draw(validation: Validation, selection: Selection) -> Draw:
    """Select the cohort. The same images and seed give the same cohort on any machine.

    An image that the built-in model held or failed on is eligible if it already has a reference, so that a
    model's failure to give a result counts against it.
    """
    candidates = selection.cases.filter(conflicts_with=None)
    unscored = candidates.filter(status__in=[Status.HELD, Status.FAILED])
    with_reference = references.available(validation, unscored)
    columns = ("pk", "patient_key", "sha256")
    films = [
        *candidates.filter(status=Status.SCORED).values_list(*columns),
        *(film for film in unscored.values_list(*columns) if film[0] in with_reference),
    ]

    def lot(*key: object) -> bytes:
        return hashlib.sha256(repr((validation.seed, *key)).encode()).digest()

    films.sort(key=lambda film: lot(film[2]))
    eligible = len(films)
    if validation.one_film_a_patient:
        # Shuffle by patient. Otherwise patients with many images would be more likely to be selected.
        films = sorted({film[1]: film for film in films}.values(), key=lambda film: lot(film[1]))
    drawn, selected = films[: validation.sample_size], selection.cases.count()
    flow = {
        "selected": selected,
        "not_scored": selected - eligible,
        "repeats": eligible - len(films),
        "not_sampled": len(films) - len(drawn),
        "cohort": len(drawn),
    }
    squares = sum(count**2 for count in Counter(patient for _, patient, _ in drawn).values())
    return Draw([pk for pk, _, _ in drawn], squares / len(drawn) if drawn else 1, flow)


def sizes(validation: Validation, films_a_patient: float) -> list[tuple[str, int]]:
    """Return each criterion in words, with the number of images that it needs."""
    findings = validation.findings
    return [
        (
            f"{finding}: {each}" if len(findings) > 1 else str(each),
            each.films_needed(each.prevalence or validation.prevalence, films_a_patient),
        )
        for finding in findings
        for each in criteria_of(validation, finding.code)
    ]


def in_words(validation: Validation, selection: Selection) -> list[tuple[str, str]]:
    people, size, findings = people_of(validation), validation.sample_size, validation.findings
    steps = [
        "one image per patient" * validation.one_film_a_patient,
        f"a random sample of {size:,}" if size else "",
    ]
    sampling = (
        f"{_listed(filter(None, steps)).capitalize()}, with seed {validation.seed}" if any(steps) else "All"
    )
    reading = (
        f"{len(people.readers)}, with {validation.reads_required} per image" if people.readers else "None"
    )
    return [
        ("Target", _listed(findings)),
        ("Models", _listed(each.title or each.name for each in validation.versions.order_by("pk"))),
        ("Reference", validation.get_reference_display()),
        ("Filters", "; ".join(f"{name}: {value}" for name, value in selection.in_words) or "None"),
        ("Images", sampling),
        ("Readers", reading),
        ("Adjudicators", str(len(people.adjudicators) or "None")),
        ("Expected prevalence", _listed(_prevalence(validation, each) for each in findings)),
    ]


def _prevalence(validation: Validation, finding: Finding) -> str:
    own = next((each.prevalence for each in criteria_of(validation, finding.code) if each.prevalence), None)
    return f"{100 * (own or validation.prevalence):g}%" + f" for {finding}" * (len(validation.targets) > 1)


def _what_decides_the_draw(validation: Validation) -> list[object]:
    fields = ("filters", "sample_size", "seed", "one_film_a_patient", "reference", "targets")
    return [getattr(validation, field) for field in fields]


def start(user: User, validation: Validation, selection: Selection) -> None:
    """Lock the plan, the cohort and its references, and assign the images to the readers."""
    drawn = draw(validation, selection)  # This reads every selected case, so it comes before the lock.
    if not 0 < len(drawn.cases) <= MOST_CASES:
        raise Refusal(
            f"A cohort must have from 1 to {MOST_CASES:,} images. This one would have {len(drawn.cases):,}."
        )
    with case_lock():
        as_drawn = _what_decides_the_draw(validation)
        validation.refresh_from_db()
        if validation.started_at:
            return
        if as_drawn != _what_decides_the_draw(validation):
            raise Refusal("The plan has just been changed. Review it before you start.")
        cases = selection.cases.only("uuid").in_bulk(drawn.cases)
        members = CohortCase.objects.bulk_create(
            CohortCase(validation=validation, case_id=pk) for pk in drawn.cases if pk in cases
        )
        references.lock(validation, references.unused(validation))
        participants = list(validation.participants.select_related("user"))
        for participant in participants:
            blinding.begin_reading(participant)
        _share_out(members, [each for each in participants if each.reads], validation.reads_required)
        locked = {
            "plan": in_words(validation, selection),
            "sizes": sizes(validation, drawn.films_a_patient),
            "flow": drawn.flow,
            "cohort_checksum": _sha256(sorted(str(case.uuid) for case in cases.values())),
        }
        validation.locked = locked | {"checksum": _sha256([locked, validation.criteria])}
        validation.started_at = timezone.now()
        validation.save()
        _score_the_rest(validation)
        audit.record(
            user,
            Action.CHANGED_VALIDATION,
            detail=f"Started validation {validation.pk}, of {len(members):,} cases",
        )


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _share_out(members: Sequence[CohortCase], readers: Sequence[Participant], reads: int) -> None:
    """Give the cases to the readers in turn, so that all have the same load."""
    turns = cycle(readers)
    Task.objects.bulk_create(
        Task(member=member, participant=reader, place=random.random())
        for member in members
        for reader in islice(turns, reads)
    )


def _score_the_rest(validation: Validation) -> None:
    for version in validation.versions.whose_kind(scores_images=True):
        if backfill.unscored_by(version.pk).filter(memberships__validation=validation).exists():
            backfill.check_can_score(version)
            Backfill.objects.create(version=version, validation=validation, after=0)
            transaction.on_commit(lambda: wakeups.wake(wakeups.SCORING))


@case_lock()
def discard(validation: Validation) -> None:
    if not Validation.objects.filter(pk=validation.pk, started_at=None).delete()[0]:
        raise Refusal("A validation that has started stays on record. Stop it instead.")
