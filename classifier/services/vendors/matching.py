"""Links vendors' reports to their images, whichever arrives first, and again whenever a case changes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q
from django.utils import timezone
from more_itertools import chunked, map_reduce

from classifier.imaging.radiograph import ImageKind
from classifier.models import Case, Copy, ReportedImage, Status, Upload, VendorProduct, VendorReport
from classifier.services import blinding
from classifier.services.radiology.matching import patient_key
from classifier.services.vendors import scores
from classifier.vendor_results import Said, is_side_view

State = ReportedImage.State
AT_ONCE = 200


class Arrival(NamedTuple):
    """An upload that has the same identifier as an image in a vendor's report."""

    case: int
    study_uid: str
    series_uid: str
    view: str
    image_kind: str
    patient_id: str
    header_patient_id: str
    case__patient: int
    case__status: str


class Match(NamedTuple):
    state: ReportedImage.State
    cases: set[int]
    """The primary key of the matched case or, if the match failed, the keys of the candidate cases."""
    is_side_view: bool = False


def patient_match(patient_id: str) -> str:
    return patient_key(patient_id) if patient_id else ""


def _arrivals(identifiers: Collection[str]) -> dict[str, list[Arrival]]:
    found = defaultdict(list)
    uploads = Upload.objects.exclude(case=None)
    for uid, *values in uploads.filter(sop_uid__in=identifiers).values_list("sop_uid", *Arrival._fields):
        found[uid].append(Arrival(*values))
    for identifier in (each for each in identifiers if "-" in each):
        with suppress(ValueError):
            theirs = uploads.filter(case__in=Case.objects.with_id(UUID(identifier)))
            found[identifier] = list(map(Arrival._make, theirs.values_list(*Arrival._fields)))
    return found


def find(images: Sequence[ReportedImage]) -> list[Match]:
    """Return the matching case for each reported image, based on its identifiers. Nothing is written.

    A product copies the patient id from the image's header. The id is therefore accepted if the image arrived
    with it, even if the case has since been corrected, or if it is one of the patient's ids.
    """
    arrivals = _arrivals({each.identifier for each in images} - {""})
    patients = {each.case__patient for theirs in arrivals.values() for each in theirs}
    ids_of = defaultdict(set)
    for patient, patient_id in (
        Case.objects.filter(patient__in=patients).values_list("patient", "patient_id").distinct()
    ):
        ids_of[patient].add(patient_id)

    def ids(arrival: Arrival) -> set[str]:
        stated = {arrival.patient_id, arrival.header_patient_id, *ids_of[arrival.case__patient]}
        return set(map(patient_match, stated)) - {""}

    def match(image: ReportedImage) -> Match:
        if not (known := arrivals.get(image.identifier)):
            return Match(State.WAITING, set())
        named = image.report.patient_match
        theirs = [each for each in known if not named or named in (ids(each) or [named])]
        if not theirs:
            return Match(State.OTHER_PATIENT, _cases(known))
        # Faulty devices reuse a SOP Instance UID, so the study must agree, and the series settles a tie.
        fitting = [each for each in theirs if not image.study_uid or each.study_uid in ("", image.study_uid)]
        if not fitting:
            return Match(State.OTHER_STUDY, _cases(theirs))
        fitting = [each for each in fitting if each.case__status != Status.REFUSED] or fitting
        fitting = [each for each in fitting if named in ids(each)] or fitting
        fitting = [each for each in fitting if each.series_uid == image.series_uid != ""] or fitting
        if len(cases := _cases(fitting)) > 1:
            return Match(State.SEVERAL_CASES, cases)
        return Match(State.LINKED, cases, all(map(_is_not_the_frontal, fitting)))

    return list(map(match, images))


def _cases(arrivals: Iterable[Arrival]) -> set[int]:
    return {each.case for each in arrivals}


def _is_not_the_frontal(arrival: Arrival) -> bool:
    return is_side_view(arrival.view) or arrival.image_kind in (
        ImageKind.SUBTRACTION,
        ImageKind.COLOUR_CAPTURE,
    )


def _within_report(report: VendorReport, matches: dict[ReportedImage, Match]) -> dict[ReportedImage, Match]:
    """Adjust the matches of a report that covers several images.

    Only frontal images are linked. If there are several and the report does not say which one a finding is
    on, none is linked.
    """
    if len(matches) == 1:
        return matches
    aside = {image for image, match in matches.items() if image.is_side_view or match.is_side_view}
    is_unattributed = len(matches) - len(aside) > 1 and any(
        not each.images and each.said in (Said.PRESENT, Said.SUSPECTED, Said.ONLY_A_NUMBER)
        for each in report.statements
    )

    def state_of(image: ReportedImage, match: Match) -> ReportedImage.State:
        if image in aside:
            return State.SIDE_VIEW
        return State.UNATTRIBUTED if is_unattributed and match.state == State.LINKED else match.state

    return {image: match._replace(state=state_of(image, match)) for image, match in matches.items()}


def match_reports(keys: Collection[int], also: Collection[int] = ()) -> None:
    """Link these reports again, and update the scores of the affected cases and the cases in `also`.

    The caller must hold the case lock.
    """
    changed = set(also)
    for chunk in chunked(keys, AT_ONCE):
        images = list(ReportedImage.objects.filter(report__in=chunk).select_related("report"))
        pairs = map_reduce(zip(images, find(images), strict=True), lambda pair: pair[0].report)
        for report, theirs in pairs.items():
            matches = _within_report(report, dict(theirs))
            for image, match in matches.items():
                changed |= _link(image, match)
            is_matched = any(each.state == State.LINKED for each in matches.values())
            if is_matched == bool(report.unmatched_since):
                report.unmatched_since = None if is_matched else timezone.now()
                report.save(update_fields=["unmatched_since"])
    for cases in chunked(changed, AT_ONCE):
        scores.derive(cases)


def _link(image: ReportedImage, match: Match) -> set[int]:
    """Store a match, and return the keys of the cases that have gained or lost the report."""
    before, after = image.case_id, min(match.cases) if match.state == State.LINKED else None
    if (before, image.state) != (after, match.state):
        if before and image.report.senders.exists():
            blinding.keep_witnesses(Case.objects.get(pk=before))
        image.case_id, image.state = after, match.state
        image.save(update_fields=["case", "state"])
    return {each for each in (before, after) if each and before != after}


def identifiers_of(cases: Sequence[Case]) -> set[str]:
    """Return everything by which a report can refer to these cases."""
    uids = Upload.objects.filter(case__in=cases).exclude(sop_uid="").values_list("sop_uid", flat=True)
    copies = Copy.objects.filter(case__in=cases).values_list("uuid", flat=True)
    return {*uids, *map(str, copies), *(str(each.uuid) for each in cases)}


def match_cases(cases: Sequence[Case]) -> None:
    """Match the vendors' reports for new or changed cases. The caller must hold the case lock."""
    for chunk in chunked(cases if VendorProduct.objects.exists() else [], AT_ONCE):
        images = ReportedImage.objects.filter(Q(identifier__in=identifiers_of(chunk)) | Q(case__in=chunk))
        if reports := set(images.values_list("report", flat=True)):
            match_reports(reports, also=[each.pk for each in chunk])
