"""Decides which images show the same person. The result does not depend on the order of the images.

This module does not use the database or the file store. The user documentation describes the rules.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from more_itertools import flatten, map_reduce

# Images with the same patient id are compared on the first of these details that both images have.
EVIDENCE = ("issuer", "birth", "site")


@dataclass(frozen=True)
class Image:
    """The patient details of one case. Text is normalised with `fold`, and a missing value is empty."""

    key: int
    patient_id: str
    issuer: str
    birth: str
    site: str
    study_uid: str
    demographics: tuple[Hashable, ...]
    """Details that distinguish people to whom an anonymiser gave the same study UID. None means unknown."""
    decision: int | None
    """The primary key of the merge or split that assigns this image to a patient, if there is one."""


@dataclass(eq=False)
class Person:
    images: list[Image]
    is_unclear: bool = False
    """Whether these images could belong to several other people, so that a user has to choose."""


def people_in(images: Iterable[Image]) -> list[Person]:
    """Group images by the person that they show.

    `images` must include every image that shares a patient id, a merge or a split with any image in it.
    """
    by_decision = map_reduce(images, lambda image: image.decision)
    undecided = by_decision.pop(None, [])
    decided = [Person(theirs) for theirs in by_decision.values()]
    people = list(decided)
    for patient_id, named in map_reduce(undecided, lambda image: image.patient_id).items():
        if patient_id:
            known = [
                person for person in decided if any(each.patient_id == patient_id for each in person.images)
            ]
            people += _link(_studies(named), known)
        else:
            people += (Person(images) for images in _unnamed(named))
    return people


def _values(images: Iterable[Image], fact: str) -> set[str]:
    return {getattr(image, fact) for image in images} - {""}


def _unnamed(images: Sequence[Image]) -> Iterator[list[Image]]:
    """Group images without a patient id by study, splitting a study whose details show several people."""
    for study in map_reduce(images, lambda image: image.study_uid or image.key).values():
        alike = map_reduce(study, lambda image: (image.birth or None, *image.demographics))
        is_one_person = all(len(set(values) - {None}) < 2 for values in zip(*alike, strict=True))
        yield from [study] if is_one_person else alike.values()


def _studies(images: Sequence[Image]) -> list[list[Image]]:
    """Group images by study, separating the images of a study whose id issuers or birth dates differ."""
    studies = []
    for study in map_reduce(images, lambda image: image.study_uid or image.key).values():
        is_one_person = all(len(_values(study, fact)) < 2 for fact in ("issuer", "birth"))
        studies += [study] if is_one_person else [[image] for image in study]
    return studies


def _link(studies: list[list[Image]], decided: list[Person]) -> list[Person]:
    """Assign the studies of one patient id to people, and return the people who had to be created.

    `decided` holds the people defined by a merge or split, and matching studies are added to them. Studies
    are handled in rounds, starting with the strongest kind of `EVIDENCE`. Each round is compared only with
    the people known before it.
    """
    if len(studies) == 1 and not decided:
        return [Person(studies[0])]
    patient_id = studies[0][0].patient_id
    studies = _follow_decisions(studies, decided)
    rounds = map_reduce(studies, lambda study: next((fact for fact in EVIDENCE if _values(study, fact)), ""))
    new: list[Person] = []
    unclear: list[Person] = []
    for fact in (*EVIDENCE, ""):
        if fact not in rounds:
            continue
        known = {person: _evidence(person.images, patient_id) for person in (*decided, *new)}
        alike = map_reduce(rounds[fact], lambda study: fact and min(_values(study, fact)))  # noqa: B023
        choices = [(each, _fitting(_evidence(flatten(each), patient_id), known)) for each in alike.values()]
        claims = Counter(fitting[0] for _, fitting in choices if len(fitting) == 1)
        for cluster, fitting in choices:
            if len(fitting) > 1:
                unclear += (Person(study, is_unclear=True) for study in cluster)
            # Two people who differ in this detail must not be merged through a third person who lacks it.
            elif fitting and (claims[fitting[0]] == 1 or known[fitting[0]][fact]):
                fitting[0].images += flatten(cluster)
            else:
                new.append(Person(list(flatten(cluster))))
    return new + unclear


def _follow_decisions(studies: list[list[Image]], decided: list[Person]) -> list[list[Image]]:
    """Add each study to the person in `decided` with exactly the same details, and return the other studies.

    A study that matches several people is not added to any of them.
    """

    def details(images: Iterable[Image]) -> set[tuple[str, ...]]:
        vouched = (each for each in images if each.issuer or each.birth)
        return {(each.patient_id, each.issuer, each.birth, each.site) for each in vouched}

    known, rest = {person: details(person.images) for person in decided}, []
    for study in studies:
        owners = [person for person, theirs in known.items() if theirs & details(study)]
        if len(owners) == 1:
            owners[0].images += study
        else:
            rest.append(study)
    return rest


Evidence = dict[str, set[str]]


def _evidence(images: Iterable[Image], patient_id: str) -> Evidence:
    named = [image for image in images if image.patient_id == patient_id]
    return {fact: _values(named, fact) for fact in EVIDENCE}


def _fitting(ours: Evidence, known: dict[Person, Evidence]) -> list[Person]:
    """Return the people whose evidence matches or, if there are none, those who cannot be compared."""

    def verdict(theirs: Evidence) -> bool | None:
        return next(
            (bool(ours[fact] & theirs[fact]) for fact in EVIDENCE if ours[fact] and theirs[fact]), None
        )

    by_verdict = map_reduce(known, lambda person: verdict(known[person]))
    return by_verdict.get(True) or by_verdict.get(None) or []
