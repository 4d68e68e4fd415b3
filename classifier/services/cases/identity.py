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
    """The details that distinguish two people who have the same patient id."""

    issuer: str
    birth_key: str


def _are_namesakes(one: Upload | _Person, other: Upload | _Person) -> bool:
    """Return whether two records with the same patient id describe different people.

    The id issuers are compared if both records have one. Otherwise the birth dates are compared.
    """
    pairs = ((fold(one.issuer), fold(other.issuer)), (one.birth_key, other.birth_key))
    return first((ours != theirs for ours, theirs in pairs if ours and theirs), False)


class Identity:
    """The patient and study details of one case, as derived from its uploads and corrections.

    Each detail takes its value from the latest correction to it. Without a correction, it comes from the
    first upload that has a value. Uploads that name the case's patient are tried first, and then uploads
    without a patient id. A correction that clears a detail overrules only the uploads that it applies to, so
    a later upload can fill the detail in again.
    """

    def __init__(self, history: Iterable[tuple[Upload, Iterable[Correction]]]) -> None:
        """Build the identity from (upload, corrections of that upload) pairs, oldest upload first."""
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
        """Return the first value of this detail among the uploads that no correction has cleared."""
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
        """Return the uploads that describe the case's patient, even if the patient id has been corrected."""
        named = [each for each in self.uploads if each.patient_id]
        by_header = [
            each
            for each in named
            if self._has_our_id(each) and not _are_namesakes(each, self._decided_person)
        ]
        typed = [
            each for each in named if same(each.patient_id, self.patient_id) and not self._has_our_id(each)
        ]
        # If a header has the case's id, ignore uploads whose header id was replaced by a typed id, because
        # those headers describe another patient's study.
        if by_header:
            return [
                each for each in named if each in by_header or (each in typed and not each.header_patient_id)
            ]
        if typed:
            return typed
        # The id was corrected, so the details come from the uploads to which the correction was applied.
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
        """Return the uploads from which the details are taken, in order of precedence."""
        return [*self._named, *(each for each in self.uploads if not each.patient_id)]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """Return the values for the case's fields, keyed by field name."""
        facts = {fact: self._stated(fact, self.sources) for fact in ("accession", "site", *STUDY_FACTS)}
        # An issuer qualifies the id in the header, so it does not apply to a different id that a user typed.
        with_own_id = [
            each
            for each in self._named or self.sources
            if same(each.patient_id, each.header_patient_id) or self._has_our_id(each)
        ]
        # The header's birth date is used even with a typed id, unless the sender confirmed that files which
        # name several patients belong to one.
        with_birth = with_own_id + [each for each in self._named if not each.same_patient]
        facts |= {
            "issuer": self._stated("issuer", with_own_id),
            "birth_key": self._stated("birth_key", with_birth),
        }
        return facts | {"patient_id": self.patient_id} | self._decided

    def is_overruled(self, upload: Upload) -> bool:
        """Return whether a user has decided that the image is not of the patient whom this upload names."""
        return any(
            each.kind == Correction.Kind.RESOLVED or not same(each.facts["patient_id"], upload.patient_id)
            for each in self._corrections_of(upload)
            if "patient_id" in each.facts
        )

    @cached_property
    def _merged(self) -> list[Upload]:
        """Return the uploads that a merge or split has assigned to this patient, whatever id they give."""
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
        """Return whether this upload's sender may see the case without learning about another patient."""
        fact = "patient_id" if self.patient_id else "accession"
        if upload in self._merged or not (self.facts[fact] or self.is_overruled(upload)):
            return True
        if same(getattr(upload, fact), self.facts[fact]) or self._has_our_id(upload):
            return not self._names_a_namesake(upload)
        # After a correction, its author still sees the case. If the author is a reviewer, so does everyone
        # who sent the wrong value.
        correction = self._was_corrected_to(upload, fact) or self._was_corrected_to(upload, "patient_id")
        author = correction.user if correction else None
        return author is not None and Upload.objects.known_to(author).filter(pk=upload.pk).exists()

    def _has_overruled(self, other: "Identity") -> bool:
        """Return whether a correction has already rejected the other identity's patient id for this image."""
        if other._last_id_decision not in (None, *self.corrections):
            return False  # A user has decided that the image does belong to the other patient.
        return any(
            each.kind == Correction.Kind.RESOLVED or other._has_our_id(upload)
            for upload, corrections in self.history
            if same(upload.patient_id, other.patient_id)
            for each in corrections
            if "patient_id" in each.facts and upload.created_at < each.created_at
        )

    def can_absorb(self, other: "Identity") -> bool:
        """Return whether a case of the same image with the other identity can be merged without conflict."""
        if not (self.patient_id and other.patient_id):
            return True
        if not (same(self.patient_id, other.patient_id) or self._has_overruled(other)):
            return False
        ours: list[Upload | _Person] = [each for each in self.uploads if other._has_our_id(each)]
        theirs: list[Upload | _Person] = [each for each in other.sources if other._has_our_id(each)]
        if same(self.patient_id, other.patient_id):
            # An image that was reassigned along with its study has no header with this id, so the details in
            # the reviewer's decision are compared instead.
            ours, theirs = ours or [self._decided_person], theirs or [other._decided_person]
        return not ours or any(not any(_are_namesakes(one, each) for each in theirs) for one in ours)
