"""Brings cases, and everything that follows from whose they are, up to date. It needs the case lock."""

from collections.abc import Collection, Sequence

from classifier.identifiers import same
from classifier.models import Case, Correction, Upload
from classifier.services.cases import overlays, owed_results, patients
from classifier.services.cases.identity import Identity
from classifier.services.shared import changes


def take_identity(case: Case, identity: Identity) -> None:
    for fact, value in identity.facts.items():
        setattr(case, fact, value)
    case.date = case.study_date or case.upload_date


def settle(cases: Sequence[Case], leaving: Collection[int] = ()) -> None:
    """Derive and save these cases after a change to their uploads or corrections."""
    identities = [Identity.of(case) for case in cases]
    for case, identity in zip(cases, identities, strict=True):
        take_identity(case, identity)
    patients.place(cases, leaving=leaving)
    for case, identity in zip(cases, identities, strict=True):
        changed = [
            each for each in identity.uploads if each.shows_case != identity.is_known_to_sender_of(each)
        ]
        for upload in changed:
            Upload.objects.filter(pk=upload.pk).update(shows_case=not upload.shows_case)
        if changed:
            changes.note([case])
    for case in cases:
        overlays.hold_in_study_of(case)
        owed_results.review(case)


def corrections_of_study(upload: Upload) -> list[Correction]:
    """Return the corrections made to the study that this upload belongs to, which apply to it too."""
    if not upload.study_uid:
        return []
    # An anonymiser may give one study UID to strangers.
    alike = ("birth_key", *(() if upload.patient_id else ("sex", "age", "study_date")))
    links = Correction.uploads.through.objects.filter(
        upload__study_uid=upload.study_uid, correction__whole_study=True
    )
    return list(
        {
            link.correction
            for link in links.select_related("upload", "correction")
            if same(link.upload.patient_id, upload.patient_id)
            if all(getattr(link.upload, fact) == getattr(upload, fact) for fact in alike)
        }
    )
