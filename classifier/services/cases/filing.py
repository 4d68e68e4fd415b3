"""Updates cases, and everything that depends on their patient, after their identity changes.

Callers must hold the case lock.
"""

from collections.abc import Collection, Sequence
from copy import copy

from classifier.identifiers import fold
from classifier.models import Case, Correction, Upload
from classifier.services.cases import overlays, owed_results, patients
from classifier.services.cases.identity import Identity
from classifier.services.radiology import matching
from classifier.services.shared import changes
from classifier.services.vendors import matching as vendor_matching


def take_identity(case: Case, identity: Identity) -> None:
    for fact, value in identity.facts.items():
        setattr(case, fact, value)
    case.date = case.study_date or case.upload_date


def settle(cases: Sequence[Case], leaving: Collection[int] = ()) -> None:
    """Recompute and save these cases' details after a change to their uploads or corrections.

    This also updates their patients, who may see them, their matched reports and their pending deliveries.
    """
    earlier = list(map(copy, cases))
    identities = [_identity_of(case) for case in cases]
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
    ids = [{then.patient_id} ^ {now.patient_id} for then, now in zip(earlier, cases, strict=True)]
    matching.match_cases([*earlier, *cases], changed_ids=set().union(*ids))
    vendor_matching.match_cases(cases)
    for case in cases:
        overlays.hold_in_studies_of([case])
        owed_results.review(case)


def _identity_of(case: Case) -> Identity:
    """Return the case's identity, after unlinking any correction that a new upload should not have inherited.

    Later uploads of a study inherit that study's corrections. A repeated upload of an image must not inherit
    a correction that excluded the image, or that belongs to a study which the image has since left.
    """
    identity = Identity.of(case)
    first_of_study: dict[tuple[object, ...], list[Correction]] = {}
    is_changed = False
    for upload, corrections in identity.history if identity.corrections else []:
        applying = first_of_study.setdefault(_study_as_sent(upload), corrections)
        if inherited := [c for c in corrections if c not in applying and c.created_at < upload.created_at]:
            upload.corrections.remove(*inherited)
            is_changed = True
    return Identity.of(case) if is_changed else identity


def _study_as_sent(upload: Upload) -> tuple[object, ...]:
    # An anonymiser may give the same study UID to different patients, so the UID alone is not enough.
    demographics = () if upload.patient_id else (upload.sex, upload.age, upload.study_date)
    return upload.study_uid or upload.pk, fold(upload.patient_id), upload.birth_key, *demographics


def corrected_studies(uploads: Sequence[Upload]) -> set[str]:
    """Return the study UIDs of these uploads that have a whole-study correction.

    `corrections_of_study` need not be called for any other study.
    """
    theirs = Upload.objects.filter(study_uid__in={each.study_uid for each in uploads} - {""})
    return set(theirs.filter(corrections__whole_study=True).values_list("study_uid", flat=True))


def corrections_of_study(upload: Upload) -> list[Correction]:
    """Return the corrections that this upload inherits from earlier uploads of the same study."""
    if not upload.study_uid:
        return []
    corrected = Upload.objects.filter(study_uid=upload.study_uid, corrections__whole_study=True).distinct()
    histories = [
        list(earlier.corrections.all())
        for earlier in corrected.prefetch_related("corrections")
        if _study_as_sent(earlier) == _study_as_sent(upload)
    ]
    # Ignore images whose patient id was corrected individually, because they no longer represent the study.
    staying = [theirs for theirs in histories if all(each.whole_study for each in _of_id(theirs))]
    latest = max(
        staying, key=lambda theirs: ([each.pk for each in _of_id(theirs)][-1:], theirs[-1].pk), default=[]
    )
    return [each for each in latest if each.whole_study]


def _of_id(corrections: list[Correction]) -> list[Correction]:
    return [each for each in corrections if "patient_id" in each.facts]
