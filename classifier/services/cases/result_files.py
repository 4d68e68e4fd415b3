"""Handles a vendor's structured report that was uploaded in the same way as an image."""

from classifier.dicomnet import vendor_reports
from classifier.imaging import sniffing
from classifier.models import Upload
from classifier.services.cases.intake import Sender, turn_away
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.vendors import intake
from classifier.vendor_results import VendorResult

Outcome = Upload.Outcome


def read(data: bytes) -> VendorResult | vendor_reports.Unusable | None:
    """Return the contents of a vendor's structured report, or None for any other file.

    Images and other files that are not structured reports are not parsed.
    """
    return vendor_reports.read(data) if sniffing.is_structured_report(data) else None


def may_send(sender: Sender) -> bool:
    return sender.route == Upload.Route.COMMAND or bool(sender.user and sender.user.is_reviewer)


def submit(
    sender: Sender,
    path: str,
    data: bytes,
    result: VendorResult | vendor_reports.Unusable,
    if_unused: Upload.Outcome = Outcome.SKIPPED,
) -> Upload:
    """Store the vendor's result if it is usable, and list the file in the sender's batch."""
    if not may_send(sender):
        return turn_away(sender, path, if_unused, intake.MAY_NOT_SEND, data)
    if not isinstance(result, VendorResult):
        return turn_away(sender, path, if_unused, result.value, data)
    try:
        with case_lock():
            upload = turn_away(sender, path, Outcome.RESULT, intake.STORED, data)
            intake.receive(result, sender.user, sender.batch)
    except Refusal as refusal:
        return turn_away(sender, path, Outcome.REFUSED, str(refusal), data)
    return upload
