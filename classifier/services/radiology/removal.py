"""Removes reports that stay unmatched, that belong to an erased patient, or whose retention has ended."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from classifier.models import (
    Case,
    DiscardedReport,
    RadiologyReport,
    ReportOutcome,
    ReportRoute,
    SiteSettings,
    Upload,
)
from classifier.radiology.incoming import ReportStatus
from classifier.services.radiology import intake, matching, versions
from classifier.services.radiology.versions import Link
from classifier.services.shared.locks import case_lock

UNMATCHED_KEPT = timedelta(days=14)
REPORTS_AT_ONCE = 500


def _delete(reports: QuerySet[RadiologyReport]) -> None:
    if keys := list(reports.values_list("pk", flat=True)):
        links = Link.objects.filter(radiologyreport__in=keys)
        cases = set(links.values_list("case", flat=True))
        links.delete()
        versions.derive(cases)
        RadiologyReport.objects.filter(pk__in=keys).only("pk").delete()
        SiteSettings.objects.update(log_holds_erased=True)


def erase_reports_of(erased: Sequence[Case], uploads: Sequence[Upload]) -> None:
    """Delete the reports of erased cases, except reports that also match a remaining case.

    `uploads` are the erased cases' uploads, which hold the accession numbers from before any correction. The
    caller must hold the case lock.
    """
    details = [*erased, *uploads]
    accessions = [*(each.accession for each in details), *(each.header_accession for each in uploads)]
    keys = matching.study_keys(accessions, (each.study_uid for each in details))
    _delete(matching.reports_with(keys).filter(cases=None))


def erase_reports_naming(patient_ids: Collection[str], shared: Collection[str]) -> None:
    """Delete an erased patient's reports. The caller must hold the case lock.

    `shared` holds the ids that also belong to a patient who is not being erased. Matched reports with those
    ids are kept.
    """
    theirs = matching.reports_with([matching.patient_key(each) for each in patient_ids])
    _delete(theirs.exclude(match=ReportOutcome.MATCHED))
    # Matched reports are deleted along with their cases. A case without a patient id is not erased with the
    # patient, so its reports are deleted here.
    own = matching.reports_with([matching.patient_key(each) for each in patient_ids if each not in shared])
    _delete(own.filter(cases__folded_patient_id=""))


def discard_unmatched() -> None:
    """Delete one batch of the reports that have been unmatched for too long, and count them as expired."""
    before = timezone.now() - UNMATCHED_KEPT
    due = RadiologyReport.objects.filter(unmatched_since__lt=before)
    if due.exists():
        with case_lock():
            routes = dict(due.values_list("pk", "route")[:REPORTS_AT_ONCE])
            routes |= dict(_superseded_by(routes).values_list("pk", "route"))
            _delete(RadiologyReport.objects.filter(pk__in=routes))
            for route, times in Counter(routes.values()).items():
                intake.count(ReportRoute(route), ReportOutcome.EXPIRED, times)
    if (forgotten := DiscardedReport.objects.filter(discarded_at__lt=before)).exists():
        forgotten.delete()


def _superseded_by(keys: Collection[int]) -> QuerySet[RadiologyReport]:
    """Return the unmatched final reports that would wrongly count if these later versions were gone."""
    later = RadiologyReport.objects.filter(pk__in=keys).exclude(status=ReportStatus.FINAL, is_addendum=False)
    theirs = {
        key
        for accessions, uids in later.values_list("accessions", "study_uids")
        for key in matching.study_keys(accessions[:1], uids)
    }
    return matching.reports_with(theirs).filter(status=ReportStatus.FINAL, unmatched_since__isnull=False)


def past_retention(days: int) -> QuerySet[RadiologyReport]:
    old = timezone.now() - timedelta(days=days)
    return RadiologyReport.objects.filter(text_removed=False, received_at__lt=old)


def remove_old_texts() -> None:
    """Remove the text of one batch of reports that are past the retention period. Their labels are kept."""
    days = SiteSettings.load().keep_originals_days
    if days and (due := list(past_retention(days).values_list("pk", flat=True)[:REPORTS_AT_ONCE])):
        with case_lock():
            RadiologyReport.objects.filter(pk__in=due).update(text="", text_removed=True, rules="")
            SiteSettings.objects.update(log_holds_erased=True)
