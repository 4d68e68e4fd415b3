"""The first steps on a new site."""

from dataclasses import dataclass

from classifier.models import Case, Peer, RadiologyReport


@dataclass(frozen=True)
class Step:
    title: str
    url_name: str
    is_done: bool


def steps() -> list[Step]:
    """Return the checklist, or an empty list once every step is done. The public samples do not count."""
    own = Case.objects.filter(is_sample=False)
    listed = [
        Step("Upload an X-ray", "upload", own.exists()),
        Step("Confirm a label", "worklist", own.filter(confirmed_since__isnull=False).exists()),
        Step("Connect the PACS", "connections", Peer.objects.exists()),
        Step("Import radiology reports", "import-reports", RadiologyReport.objects.exists()),
    ]
    return [] if all(step.is_done for step in listed) else listed
