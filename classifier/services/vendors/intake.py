"""The single entry point for vendors' results, whichever interface they arrive through."""

from dataclasses import asdict

from classifier.models import Batch, ReportedImage, User, VendorReport
from classifier.services.shared import keys
from classifier.services.shared.locks import case_lock
from classifier.services.vendors import mapping, matching, products
from classifier.vendor_results import VendorResult

STORED = "This is a vendor's result. It is linked to its image once both are here."
MAY_NOT_SEND = "Only a DICOM node's account, a reviewer or an admin may send a vendor's result."


@case_lock()
def receive(result: VendorResult, user: User | None = None, batch: Batch | None = None) -> bool:
    """Store and link a result, and return whether it is new. Raise `Refusal` if it is past a limit."""
    said = [
        [each.concept.key, each.said.value, each.number, each.note, each.images] for each in result.statements
    ]
    stated = (result.images, said, result.failure, result.patient_id, result.uid, result.replaces)
    digest = keys.Hasher().digest(products.checksum_of(result.product), repr(stated))[:16].hex()
    known = VendorReport.objects.filter(digest=digest).first()
    report = known or _store(result, VendorReport(digest=digest, said=said, batch=batch))
    if known and known.batch_id and known.batch != batch:
        VendorReport.objects.filter(pk=known.pk).update(batch=None)
    if user:
        report.senders.add(user)
    return not known


def _store(result: VendorResult, report: VendorReport) -> VendorReport:
    report.product = product = products.register(result.product)
    has_new_finding = products.note_report(product, result.statements)
    report.uid, report.replaces, report.failure = result.uid, list(result.replaces), result.failure
    report.patient_id, report.patient_match = result.patient_id, matching.patient_match(result.patient_id)
    report.save()
    ReportedImage.objects.bulk_create(
        ReportedImage(report=report, product=product, position=position, **asdict(image))
        for position, image in enumerate(result.images)
    )
    matching.match_reports([report.pk])
    if has_new_finding:  # the new finding must also be scored for the product's earlier reports
        mapping.start_applying(product)
    return report
