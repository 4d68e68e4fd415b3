"""The background work on vendors' results."""

from classifier.services.vendors import mapping, removal

SECONDS_A_SWEEP = 5


def sweep() -> None:
    """Discard reports that never found their image, and go on applying changed mappings."""
    removal.discard_unmatched()
    mapping.follow_findings()
    mapping.go_on(SECONDS_A_SWEEP)
