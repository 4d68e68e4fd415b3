"""Derives a case's patient and study details from its uploads and corrections. It writes nothing."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

from more_itertools import first, last

from classifier.identifiers import fold, same
from classifier.models import Case, Correction, Upload
from classifier.models.facts import DISTINGUISHING_FACTS, STUDY_FACTS, blank

OTHER_ID = "The image's header has a different patient id from the case."
OTHER_PERSON = "The image's header has a different birth date or id issuer from the case."
OTHER_ACCESSION = "The image's header has a different accession number from the one entered for the case."


class _Person(NamedTuple):
    """What tells apart two people who have the same id."""

    issuer: str
    birth_key: str


def _are_namesakes(one: Upload | _Person, other: Upload | _Person) -> bool:
    """Return whether their issuers differ or, unless both have one, their birth dates."""
    pairs = ((fold(one.issuer), fold(other.issuer)), (one.birth_key, other.birth_key))
    return first((ours != theirs for ours, theirs in pairs if ours and theirs), False)


class Identity:
    """The patient and study details of one case, as derived from its uploads and corrections.

    The latest correction of a detail decides it. Otherwise the first upload that states it does, among those
    that name the case's patient, and then among those that name nobody. A correction that clears a detail
    overrules only the uploads that it applies to, so a later upload can fill it in.
    """

    def __init__(self, history: Iterable[tuple[Upload, Iterable[Correction]]]) -> None:
        """Take each of the case's uploads, oldest first, with the corrections that apply to it."""
        self.history = [(upload, list(corrections)) for upload, corrections in history]
        self.uploads = [upload for upload, _ in self.history]
        self.corrections = sorted({each for _, theirs in self.history for each in theirs}, key=lambda c: c.pk)
        self.decision = last((each for each in self.corrections if each.kind in each.GROUPING_KINDS), None)
        decided: dict[str, str] = {}
        for correction in self.corrections:
            if "patient_id" in correction.facts:
                decided |= dict.fromkeys(DISTINGUISHING_FACTS, "")
            decided |= correction.facts
        self._decided = {fact: value for fact, value in decided.items() if value}
        self._decided_person = _Person(decided.get("issuer", ""), decided.get("birth_key", ""))
        self.patient_id: str = self._decided.get("patient_id") or self._stated("patient_id", self.uploads)

    @classmethod
    def of(cls, case: Case) -> Self:
        uploads = Upload.objects.filter(case=case).prefetch_related("corrections")
        return cls((upload, upload.corrections.all()) for upload in uploads)

    def _corrections_of(self, upload: Upload) -> list[Correction]:
        return first((theirs for each, theirs in self.history if each is upload), [])

    def _stated(self, fact: str, uploads: Iterable[Upload]) -> Any:
        """Return the first value that one of these uploads states and that nobody has cleared."""
        standing = (
            each for each in uploads if all(c.facts.get(fact) != "" for c in self._corrections_of(each))
        )
        values = (getattr(upload, fact) for upload in standing)
        return first((each for each in values if each != blank(fact)), blank(fact))

    def _has_our_id(self, upload: Upload) -> bool:
        """Return whether the upload's own header has the case's patient id."""
        return bool(self.patient_id) and same(upload.header_patient_id, self.patient_id)

    @cached_property
    def _named(self) -> list[Upload]:
        """The uploads that describe the case's patient, even if that patient's id has been corrected."""
        named = [each for each in self.uploads if each.patient_id]
        by_header = [
            each
            for each in named
            if self._has_our_id(each) and not _are_namesakes(each, self._decided_person)
        ]
        typed = [
            each for each in named if same(each.patient_id, self.patient_id) and not self._has_our_id(each)
        ]
        if by_header:  # Then a header that was typed over describes someone else's study.
            return [
                each for each in named if each in by_header or (each in typed and not each.header_patient_id)
            ]
        if typed:
            return typed
        # The id was corrected, so the details come from the uploads that it was corrected on.
        corrected = [each for each in self.uploads if self._was_corrected_to(each, "patient_id")]
        if corrected:
            return [each for each in named if each in corrected]
        resolution = self._last_id_decision
        return [each for each in named if resolution not in self._corrections_of(each)] or named

    @property
    def _last_id_decision(self) -> Correction | None:
        return last((each for each in self.corrections if "patient_id" in each.facts), None)

    def _was_corrected_to(self, upload: Upload, fact: str) -> Correction | None:
        """Return the correction, if any, that replaced this upload's value with the case's present one."""
        correction = last((each for each in self._corrections_of(upload) if fact in each.facts), None)
        is_current = correction and same(correction.facts[fact], self._decided.get(fact, ""))
        return (
            correction if correction and is_current and correction.kind == Correction.Kind.CORRECTED else None
        )

    @cached_property
    def sources(self) -> list[Upload]:
        """The uploads from which the details are taken, in order of precedence."""
        return [*self._named, *(each for each in self.uploads if not each.patient_id)]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The values of the case's fields."""
        facts = {fact: self._stated(fact, self.sources) for fact in ("accession", "site", *STUDY_FACTS)}
        # An issuer belongs to the header's id, so it says nothing about an id that was typed over that one.
        with_own_id = [
            each
            for each in self._named or self.sources
            if same(each.patient_id, each.header_patient_id) or self._has_our_id(each)
        ]
        # A birth date still counts, unless the sender said that files with several are one patient's.
        with_birth = with_own_id + [each for each in self._named if not each.same_patient]
        facts |= {
            "issuer": self._stated("issuer", with_own_id),
            "birth_key": self._stated("birth_key", with_birth),
        }
        return facts | {"patient_id": self.patient_id} | self._decided

    def is_overruled(self, upload: Upload) -> bool:
        """Return whether someone has decided that the image is not the patient's whom this upload names."""
        return any(
            each.kind == Correction.Kind.RESOLVED or not same(each.facts["patient_id"], upload.patient_id)
            for each in self._corrections_of(upload)
            if "patient_id" in each.facts
        )

    @cached_property
    def _merged(self) -> list[Upload]:
        """The uploads that name this patient in another way, according to a merge."""
        linked = (each for each in self.uploads if self.decision in self._corrections_of(each))
        return [each for each in linked if each.patient_id and not self.is_overruled(each)]

    def objection_to(self, upload: Upload) -> str:
        """Return why the upload's header contradicts the case, or an empty string if it does not."""
        named = upload.header_patient_id
        is_merged = any(
            each.sha256 == upload.sha256 and same(each.patient_id, named) for each in self._merged
        )
        if named and not (is_merged or self._has_our_id(upload)):
            return OTHER_ID
        if not is_merged and self._names_a_namesake(upload):
            return OTHER_PERSON
        accession, stated = self.facts["accession"], upload.header_accession
        is_entered = "accession" in self._decided or not any(
            same(each.header_accession, accession) for each in self.uploads
        )
        return OTHER_ACCESSION if stated and accession and is_entered and not same(stated, accession) else ""

    def _names_a_namesake(self, upload: Upload) -> bool:
        return self._has_our_id(upload) and _are_namesakes(
            upload, _Person(self.facts["issuer"], self.facts["birth_key"])
        )

    def is_known_to_sender_of(self, upload: Upload) -> bool:
        """Return whether showing the case to this upload's sender tells them of no one else's patient."""
        fact = "patient_id" if self.patient_id else "accession"
        if upload in self._merged or not (self.facts[fact] or self.is_overruled(upload)):
            return True
        if same(getattr(upload, fact), self.facts[fact]) or self._has_our_id(upload):
            return not self._names_a_namesake(upload)
        # A correction reaches its author, and a reviewer's reaches everyone who sent the wrong value.
        correction = self._was_corrected_to(upload, fact) or self._was_corrected_to(upload, "patient_id")
        author = correction.user if correction else None
        return author is not None and Upload.objects.known_to(author).filter(pk=upload.pk).exists()

    def _has_overruled(self, other: "Identity") -> bool:
        """Return whether a correction has already rejected the other identity's patient id for this image."""
        if other._last_id_decision not in (None, *self.corrections):
            return False  # Someone has decided that it is.
        return any(
            each.kind == Correction.Kind.RESOLVED or other._has_our_id(upload)
            for upload, corrections in self.history
            if same(upload.patient_id, other.patient_id)
            for each in corrections
            if "patient_id" in each.facts and upload.created_at < each.created_at
        )

    def can_absorb(self, other: "Identity") -> bool:
        """Return whether the same image under the other identity raises no question that is still open."""
        if not (self.patient_id and other.patient_id):
            return True
        if not (same(self.patient_id, other.patient_id) or self._has_overruled(other)):
            return False
        ours: list[Upload | _Person] = [each for each in self.uploads if other._has_our_id(each)]
        theirs: list[Upload | _Person] = [each for each in other.sources if other._has_our_id(each)]
        if same(self.patient_id, other.patient_id):
            # An image that moved with its study has no header under this id, only the reviewer's decision.
            ours, theirs = ours or [self._decided_person], theirs or [other._decided_person]
        return not ours or any(not any(_are_namesakes(one, each) for each in theirs) for one in ours)
