"""Removes vendors' reports that stay unmatched, or whose image, patient or batch is erased."""

from collections import Counter
from collections.abc import Collection, Sequence

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from classifier.models import Batch, Case, ReportedImage, SiteSettings, VendorProduct, VendorReport
from classifier.services.radiology.removal import REPORTS_AT_ONCE, UNMATCHED_KEPT
from classifier.services.shared.locks import case_lock
from classifier.services.vendors import matching


def _delete(reports: QuerySet[VendorReport]) -> None:
    if keys := set(reports.values_list("pk", flat=True)):
        # Clearing the identifiers unlinks the reports, so that their cases' scores are recalculated.
        ReportedImage.objects.filter(report__in=keys).update(identifier="")
        matching.match_reports(keys)
        VendorReport.objects.filter(pk__in=keys).delete()
        SiteSettings.objects.update(log_holds_erased=True)


def erase_results_of(cases: Sequence[Case]) -> None:
    """Remove vendors' results for cases that are about to be erased. The caller must hold the case lock.

    A report that is also linked to a remaining case keeps its results for that case.
    """
    studies = {each.study_uid for each in cases} - {""}
    staying = Case.objects.filter(study__uid__in=studies).exclude(pk__in=[each.pk for each in cases])
    studies -= set(staying.values_list("study_uid", flat=True))
    named = Q(identifier__in=matching.identifiers_of(cases)) | Q(study_uid__in=studies)
    reports = set()
    for image in list(ReportedImage.objects.filter(Q(case__in=cases) | Q(named, case=None))):
        image.identifier = image.study_uid = image.series_uid = ""
        # This may be known only from the case that is being erased.
        image.is_side_view |= image.state == image.State.SIDE_VIEW
        image.case, image.state = None, image.State.WAITING
        image.save()
        reports.add(image.report_id)
        image.report.said = [each for each in image.report.said if each[-1] != [image.position]]
        image.report.save(update_fields=["said"])
    linked = ReportedImage.objects.filter(report__in=reports).exclude(case=None)
    _delete(VendorReport.objects.filter(pk__in=reports).exclude(pk__in=linked.values("report")))


def erase_results_naming(patient_ids: Collection[str], shared: Collection[str]) -> None:
    """Delete an erased patient's unmatched reports, and remove the patient's id from the matched ones.

    Ids in `shared` also belong to a patient who is not being erased, and stay in the matched reports. The
    caller must hold the case lock.
    """

    def naming(ids: Collection[str]) -> QuerySet[VendorReport]:
        return VendorReport.objects.filter(patient_match__in=[matching.patient_match(each) for each in ids])

    _delete(naming(patient_ids).exclude(unmatched_since=None))
    naming(set(patient_ids) - set(shared)).update(patient_id="", patient_match="")


def erase_results_in(batch: Batch) -> None:
    """Delete the vendors' reports that arrived only in this batch."""
    while keys := list(batch.vendor_reports.values_list("pk", flat=True)[: matching.AT_ONCE]):
        with case_lock():
            _delete(batch.vendor_reports.filter(pk__in=keys))


def discard_unmatched() -> None:
    """Delete one batch of the reports that have been unmatched for too long, and count them as discarded."""
    due = VendorReport.objects.filter(unmatched_since__lt=timezone.now() - UNMATCHED_KEPT)
    if due.exists():
        with case_lock():
            products = dict(due.values_list("pk", "product")[:REPORTS_AT_ONCE])
            _delete(VendorReport.objects.filter(pk__in=products))
            for product, count in Counter(products.values()).items():
                VendorProduct.objects.filter(pk=product).update(discarded=F("discarded") + count)
