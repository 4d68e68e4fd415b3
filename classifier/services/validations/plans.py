"""A validation's plan: checking it, sizing it, drawing its cohort, and locking both."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from classifier.models import (
    Action,
    Backfill,
    CaseQuerySet,
    Member,
    ModelVersion,
    Participant,
    Status,
    Task,
    User,
    Validation,
)
from classifier.models.validations import MOST_CASES
from classifier.services.shared import audit, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.validations import blinding
from classifier.stats.planning import METRICS, Criterion

LOCKED = "This validation has started, so its plan is locked."


@dataclass(frozen=True)
class People:
    readers: Sequence[User] = ()
    adjudicators: Sequence[User] = ()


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
    """How many were selected, and how many each step left out."""


def criteria_of(validation: Validation) -> list[Criterion]:
    return [Criterion(**each) for each in validation.criteria]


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
    validation.full_clean()
    if faults := _faults(validation, versions, people):
        raise ValidationError(faults)
    validation.save()
    validation.versions.set(versions)
    validation.participants.all().delete()
    everyone = list(dict.fromkeys([*people.readers, *people.adjudicators]))
    # Numbered by lot, since the report's numbers stand in for names.
    for number, each in enumerate(random.sample(everyone, len(everyone)), 1):
        roles = {"reads": each in people.readers, "adjudicates": each in people.adjudicators}
        validation.participants.create(user=each, number=number, **roles)
    return validation


def _faults(validation: Validation, versions: Sequence[ModelVersion], people: People) -> dict[str, str]:
    by_readers, reads = validation.reference == Validation.Standard.READERS, validation.reads_required
    readers, adjudicators = set(people.readers), set(people.adjudicators)
    has_a_third = adjudicators - readers or len(adjudicators) > reads
    checks = [
        ("versions", not versions, "Choose at least one model."),
        (
            "versions",
            any(each.only_target not in ("", validation.target) for each in versions),
            "One of these models has scores only for the other target.",
        ),
        (
            "reference",
            validation.reference == Validation.Standard.PCR and validation.target != Validation.Target.COVID,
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
            "With one read a case there is no dispute.",
        ),
        (
            "criteria",
            not all(
                each.metric in METRICS and 0 < each.above < each.expected < 1
                for each in criteria_of(validation)
            ),
            "What you expect must be above the pass mark, and below 100%.",
        ),
    ]
    return {field: message for field, is_wrong, message in checks if is_wrong}


def draw(validation: Validation, selection: Selection) -> Draw:
    """The same films and seed give the same cohort, on any machine."""
    scored = selection.cases.filter(status=Status.SCORED, conflicts_with=None)

    def lot(*key: object) -> bytes:
        return hashlib.sha256(repr((validation.seed, *key)).encode()).digest()

    films = sorted(scored.values_list("pk", "patient_key", "sha256"), key=lambda film: lot(film[2]))
    eligible = len(films)
    if validation.one_film_a_patient:
        # By the patient's own lot, or those with many films would be likelier to be drawn.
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
    """Each criterion in words, and the films that it needs."""
    return [
        (str(each), each.films_needed(validation.prevalence, films_a_patient))
        for each in criteria_of(validation)
    ]


def in_words(validation: Validation, selection: Selection) -> list[tuple[str, str]]:
    people, size = people_of(validation), validation.sample_size
    by_lot = [
        "one film a patient" * validation.one_film_a_patient,
        f"a random sample of {size:,}" if size else "",
    ]
    sampling = (
        f"{', '.join(filter(None, by_lot)).capitalize()}, with seed {validation.seed}"
        if any(by_lot)
        else "All"
    )
    reading = f"{len(people.readers)}, with {validation.reads_required} a case" if people.readers else "None"
    return [
        ("Target", validation.get_target_display()),
        ("Models", ", ".join(map(str, validation.versions.order_by("pk")))),
        ("Reference", validation.get_reference_display()),
        ("Filters", "; ".join(f"{name}: {value}" for name, value in selection.in_words) or "None"),
        ("Films", sampling),
        ("Readers", reading),
        ("Adjudicators", str(len(people.adjudicators) or "None")),
        ("Expected prevalence", f"{100 * validation.prevalence:g}%"),
    ]


def start(user: User, validation: Validation, selection: Selection) -> None:
    drawn = draw(validation, selection)  # Before the lock, since it reads every selected case.
    if not 0 < len(drawn.cases) <= MOST_CASES:
        raise Refusal(
            f"A cohort holds from 1 to {MOST_CASES:,} scored films. This one would hold {len(drawn.cases):,}."
        )
    with case_lock():
        as_drawn = (
            validation.filters,
            validation.sample_size,
            validation.seed,
            validation.one_film_a_patient,
        )
        validation.refresh_from_db()
        if validation.started_at:
            return
        if as_drawn != (
            validation.filters,
            validation.sample_size,
            validation.seed,
            validation.one_film_a_patient,
        ):
            raise Refusal("The plan has just been changed. Look at it again.")
        cases = selection.cases.only("uuid").in_bulk(drawn.cases)
        members = Member.objects.bulk_create(
            Member(validation=validation, case_id=pk) for pk in drawn.cases if pk in cases
        )
        participants = list(validation.participants.select_related("user"))
        for participant in participants:
            blinding.note_what_was_seen(participant)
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


def _share_out(members: Sequence[Member], readers: Sequence[Participant], reads: int) -> None:
    """In turn, so that all have the same load."""
    turns = cycle(readers)
    Task.objects.bulk_create(
        Task(member=member, participant=reader, place=random.random())
        for member in members
        for reader in islice(turns, reads)
    )


def _score_the_rest(validation: Validation) -> None:
    for version in validation.versions.exclude(origin=ModelVersion.Origin.IMPORTED):
        if validation.members.exclude(case__predictions__version=version).exists():
            Backfill.objects.create(version=version, validation=validation, after=0)
            transaction.on_commit(lambda: wakeups.wake(wakeups.SCORING))


@case_lock()
def discard(validation: Validation) -> None:
    if not Validation.objects.filter(pk=validation.pk, started_at=None).delete()[0]:
        raise Refusal("A validation that has started stays on record. Stop it instead.")
