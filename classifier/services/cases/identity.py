"""Derives a case's patient and study details from its uploads and corrections. It writes nothing."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

from more_itertools import first, first_true, last

from classifier.identifiers import fold, same
from classifier.models import Case, Correction, Upload
from classifier.models.facts import DISTINGUISHING_FACTS, STUDY_FACTS, blank
from classifier.services.shared.keys import Hasher

OTHER_ID = "The image's header has a different patient id from the case."
OTHER_PERSON = "The image's header has a different birth date or id issuer from the case."
OTHER_ACCESSION = "The image's header has a different accession number from the one entered for the case."

# An issuer and a birth date's key.
Evidence = tuple[str, str]


def _evidence(holder: Upload | Case) -> Evidence:
    return fold(holder.issuer), holder.birth_key


def _contradict(one: Evidence, other: Evidence) -> bool:
    """Compare the issuers or, unless both have one, the birth dates."""
    return next((ours != theirs for ours, theirs in zip(one, other, strict=True) if ours and theirs), False)


def aliases_of(cases: Sequence[Case]) -> list[str]:
    """Return the keys by which a merge or a split remembers its patient's identities."""
    hashed = Hasher()
    known = {(fold(case.patient_id), _evidence(case)) for case in cases}
    return sorted({*map(hashed, known), *(hashed(patient_id) for patient_id, _ in known)} - {""})


class Identity:
    """Whose image one case is.

    The latest correction of a detail decides it. Otherwise the first upload that states it does, among those
    that name the case's patient, and then among those that name nobody.
    """

    def __init__(self, history: Iterable[tuple[Upload, Iterable[Correction]]]) -> None:
        """Take each of the case's uploads, oldest first, with the corrections that apply to it."""
        self._history = [(upload, list(corrections)) for upload, corrections in history]
        self.uploads: list[Upload] = [upload for upload, _ in self._history]
        corrections = {each for _, theirs in self._history for each in theirs}
        self.corrections: list[Correction] = sorted(corrections, key=lambda each: each.pk)
        self.decided: dict[str, str] = {}
        for correction in self.corrections:
            if "patient_id" in correction.facts:
                self.decided = {k: v for k, v in self.decided.items() if k not in DISTINGUISHING_FACTS}
            self.decided |= correction.facts
        self.decision = last((each for each in self.corrections if each.kind in each.GROUPING_KINDS), None)
        first_id = first_true((upload.patient_id for upload in self.uploads), "")
        self.patient_id: str = self.decided.get("patient_id", first_id)

    @classmethod
    def of(cls, case: Case) -> Self:
        uploads = Upload.objects.filter(case=case).prefetch_related("corrections")
        return cls([(upload, upload.corrections.all()) for upload in uploads])

    @cached_property
    def _named(self) -> list[Upload]:
        """The uploads that describe the case's patient, who may since have been given another id."""
        decided = (fold(self.decided.get("issuer", "")), self.decided.get("birth_key", ""))
        named = [each for each in self.uploads if each.patient_id]
        ours = [
            each
            for each in named
            if same(each.patient_id, self.patient_id) or self._vouches(each)
            if not (self._vouches(each) and _contradict(_evidence(each), decided))
        ]
        if any(map(self._vouches, ours)):
            return [each for each in ours if self._vouches(each) or not each.header_patient_id]
        if ours:
            return ours
        # The id was corrected. The uploads that the correction was made on still describe the image.
        corrected = self._corrected_by(self._last_correction_of("patient_id"))
        return [each for each in named if each in corrected] or named

    @cached_property
    def sources(self) -> list[Upload]:
        """The uploads from which the details are taken, in order of precedence."""
        return [*self._named, *(each for each in self.uploads if not each.patient_id)]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The values of the case's fields."""

        def stated(fact: str, uploads: Sequence[Upload]) -> Any:
            values = (getattr(upload, fact) for upload in uploads)
            return first(
                (each for each in values if each not in ("", None)),
                blank(fact),
            )

        facts = {fact: stated(fact, self.sources) for fact in ("accession", "site", *STUDY_FACTS)}
        # An issuer belongs to the header's id, so it says nothing about an id that was typed over that one.
        as_sent = [
            each for each in self._named or self.sources if not _is_typed_over(each) or self._vouches(each)
        ]
        typed_over = [each for each in self._named if not each.same_patient]
        facts["issuer"] = stated("issuer", as_sent)
        facts["birth_key"] = stated("birth_key", as_sent + typed_over)
        facts |= {"patient_id": self.patient_id} | self.decided
        # A conflict may have been resolved for an image without a header, whose DICOM file came later.
        vouching = list(filter(self._vouches, self._named))
        return facts | {fact: facts[fact] or stated(fact, vouching) for fact in DISTINGUISHING_FACTS}

    def _vouches(self, upload: Upload) -> bool:
        """Return whether the upload's own header has the case's patient id."""
        return bool(self.patient_id) and same(upload.header_patient_id, self.patient_id)

    def _last_correction_of(self, fact: str) -> Correction | None:
        return last((each for each in self.corrections if fact in each.facts), None)

    def _corrected_by(self, correction: Correction | None) -> list[Upload]:
        return [upload for upload, theirs in self._history if correction in theirs]

    def _is_alias(self, value: object) -> bool:
        return self.decision is not None and Hasher()(value) in self.decision.aliases

    def objection_to(self, upload: Upload) -> str:
        """Return why the upload's header contradicts the case, or an empty string if it does not."""
        named = upload.header_patient_id
        if named and not same(named, self.patient_id) and not self._is_alias(fold(named)):
            return OTHER_ID
        if self._names_a_namesake(upload):
            return OTHER_PERSON
        accession = self.facts["accession"]
        is_entered = "accession" in self.decided or not any(
            same(each.header_accession, accession) for each in self.uploads
        )
        if (
            upload.header_accession
            and accession
            and is_entered
            and not same(upload.header_accession, accession)
        ):
            return OTHER_ACCESSION
        return ""

    def _names_a_namesake(self, upload: Upload) -> bool:
        """Return whether the upload's header has the case's patient id, but for another person."""
        ours = (fold(self.facts["issuer"]), self.facts["birth_key"])
        return (
            self._vouches(upload)
            and _contradict(_evidence(upload), ours)
            and not self._is_alias((fold(self.patient_id), _evidence(upload)))
        )

    def is_known_to_sender_of(self, upload: Upload) -> bool:
        """Return whether showing the case to this upload's sender tells them of no one else's patient."""
        fact = "patient_id" if self.patient_id else "accession"
        stated = getattr(upload, fact)
        if not self.facts[fact] and not (upload.patient_id and self._last_correction_of("patient_id")):
            return True
        if same(stated, self.facts[fact]) or self._vouches(upload) or self._is_alias(fold(stated)):
            return not self._names_a_namesake(upload)
        # A correction reaches its author, and a reviewer's reaches everyone who sent the wrong value.
        correction = self._last_correction_of(fact) or self._last_correction_of("patient_id")
        if not (correction and correction.kind == Correction.Kind.CORRECTED and correction.user):
            return False
        return upload in self._corrected_by(correction) and (
            correction.user.is_reviewer
            or Upload.objects.known_to(correction.user).filter(pk=upload.pk).exists()
        )

    def can_absorb(self, other: "Identity") -> bool:
        """Return whether the same image under the other identity raises no question that is still open."""
        if not (self.patient_id and other.patient_id):
            return True
        theirs = [_evidence(each) for each in other.sources if other._vouches(each)]
        ours = [_evidence(each) for each in self.uploads if other._vouches(each)]
        ids = (self.patient_id, *(upload.patient_id for upload in self.uploads))
        is_a_namesake = ours and all(any(_contradict(one, each) for each in theirs) for one in ours)
        return any(same(each, other.patient_id) for each in ids) and not is_a_namesake


def _is_typed_over(upload: Upload) -> bool:
    return not same(upload.patient_id, upload.header_patient_id)
