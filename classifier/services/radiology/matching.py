"""Matches reports to images, whichever arrives first, and again whenever an image's details change."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from django.db.models import Q, QuerySet
from django.db.models.functions import Upper
from django.utils import timezone

from classifier.identifiers import fold, identifier
from classifier.models import Case, RadiologyReport, ReportKey, ReportOutcome
from classifier.services.radiology import versions
from classifier.services.radiology.versions import Link
from classifier.services.shared import rows


class Identified(Protocol):
    """A report's identifiers, whether or not it has been stored."""

    @property
    def accessions(self) -> Sequence[str]: ...
    @property
    def study_uids(self) -> Sequence[str]: ...
    @property
    def patient_ids(self) -> Sequence[str]: ...


class Candidate(NamedTuple):
    """A case that has one of a report's accession numbers or study UIDs."""

    pk: int
    accession: str
    study_uid: str
    patient_id: str
    patient_key: int


class Match(NamedTuple):
    outcome: ReportOutcome
    cases: list[int]
    """The primary keys of the matched cases or, after a patient mismatch, of the candidate cases."""


def patient_key(patient_id: str) -> str:
    # A RIS and a PACS often pad the same number differently, and a spreadsheet drops the padding.
    return f"patient {fold(patient_id).lstrip('0')}"


def study_keys(accessions: Iterable[str], study_uids: Iterable[str]) -> set[str]:
    return {
        *(f"accession {each.upper()}" for each in accessions if each),
        *(f"uid {each}" for each in study_uids if each),
    }


def keys_of(report: Identified) -> set[str]:
    return study_keys(report.accessions, report.study_uids) | set(map(patient_key, report.patient_ids))


def store_keys(reports: Sequence[RadiologyReport]) -> None:
    rows.insert(
        ReportKey, ("report_id", "key"), [(each.pk, key) for each in reports for key in keys_of(each)]
    )


def reports_with(keys: Collection[str]) -> QuerySet[RadiologyReport]:
    return RadiologyReport.objects.filter(pk__in=ReportKey.objects.filter(key__in=keys).values("report"))


def _candidates(reports: Sequence[Identified]) -> dict[str, set[Candidate]]:
    given = {each for report in reports for each in report.accessions}
    # SQLite changes the case of ASCII letters only.
    accessions = {form for each in given for form in (each.upper(), each.encode().upper().decode())}
    uids = {each for report in reports for each in report.study_uids}
    found = defaultdict(set)
    cases = Case.objects.alias(in_capitals=Upper("accession"))
    for wanted, lookup in ((accessions, "in_capitals__in"), (uids, "study__uid__in")):
        named = cases.filter(Q((lookup, wanted))).values_list(*Candidate._fields) if wanted else []
        for case in map(Candidate._make, named):
            for key in study_keys([case.accession], [case.study_uid]):
                found[key].add(case)
    return found


def find(reports: Sequence[Identified]) -> list[Match]:
    """Return the match for each report, for up to a few hundred reports at a time.

    An accession number or study UID matches unless the patient id differs. An order number, which only some
    sites use as the accession number, matches only if the patient id is the same. This function writes
    nothing and needs no lock.
    """
    by_key = _candidates(reports)
    named = {case for cases in by_key.values() for case in cases if identifier(case.patient_id)}
    # A patient who has been merged has several ids.
    ids_of = defaultdict(set)
    theirs = Case.objects.filter(patient__in={case.patient_key for case in named})
    for patient, patient_id in theirs.values_list("patient", "patient_id").distinct():
        ids_of[patient].add(patient_key(patient_id))

    def with_keys(accessions: Sequence[str], uids: Sequence[str]) -> set[Candidate]:
        return {case for key in study_keys(accessions, uids) for case in by_key.get(key, ())}

    def match(report: Identified) -> Match:
        ids = set(map(patient_key, report.patient_ids))
        certain = with_keys(report.accessions[:1], report.study_uids)
        agreeing = {
            case for case in certain if not ids or case not in named or ids & ids_of[case.patient_key]
        }
        if certain & named and not agreeing & named:  # an image with no patient id cannot resolve a mismatch
            agreeing = set()
        if not certain:
            agreeing = {
                case for case in with_keys(report.accessions[1:], ()) if ids & ids_of[case.patient_key]
            }
        if len({case.patient_key for case in agreeing & named}) > 1:
            outcome, cases = ReportOutcome.SEVERAL_PATIENTS, agreeing
        elif agreeing:
            outcome, cases = ReportOutcome.MATCHED, agreeing
        else:
            outcome, cases = ReportOutcome.OTHER_PATIENT if certain else ReportOutcome.WAITING, certain
        return Match(outcome, sorted(case.pk for case in cases))

    return list(map(match, reports))


def link(reports: Sequence[RadiologyReport], matches: Sequence[Match]) -> set[int]:
    """Link stored reports to the cases that they match, and return those cases' keys."""
    pairs = [
        (report.pk, case)
        for report, match in zip(reports, matches, strict=True)
        for case in (match.cases if match.outcome == ReportOutcome.MATCHED else ())
    ]
    rows.insert(Link, ("radiologyreport_id", "case_id"), pairs)
    return {case for _, case in pairs}


def match_again(stored: QuerySet[RadiologyReport]) -> None:
    """Match these reports again, and update the report labels of the affected cases.

    The caller must hold the case lock.
    """
    if not (
        reports := list(stored.only("match", "unmatched_since", "accessions", "study_uids", "patient_ids"))
    ):
        return
    matches = find(reports)
    links = Link.objects.filter(radiologyreport__in=reports)
    before = set(links.values_list("case", flat=True))
    links.delete()
    for report, match in zip(reports, matches, strict=True):
        if report.match != match.outcome:
            since = report.unmatched_since or timezone.now()
            RadiologyReport.objects.filter(pk=report.pk).update(
                match=match.outcome, unmatched_since=None if match.outcome == ReportOutcome.MATCHED else since
            )
    versions.derive(before | link(reports, matches))


def match_cases(cases: Sequence[Case], changed_ids: Iterable[str] = ()) -> None:
    """Match the reports for cases that have been added, changed or deleted.

    For a changed case, pass both its old and its new state. Pass any patient ids that it gained or lost as
    `changed_ids`, because they also affect the reports of that patient's other studies. The caller must hold
    the case lock.
    """
    keys = study_keys((each.accession for each in cases), (each.study_uid for each in cases))
    if keys := keys | {patient_key(each) for each in changed_ids if each}:
        match_again(reports_with(keys))


def mismatched() -> QuerySet[RadiologyReport]:
    """Return the reports that name a known examination, but could not be matched to its patient."""
    unmatched = RadiologyReport.objects.filter(unmatched_since__isnull=False)
    return unmatched.exclude(match=ReportOutcome.WAITING).defer("text").order_by("-unmatched_since", "-pk")
