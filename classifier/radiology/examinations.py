"""Tell a chest X-ray report from the report of another examination."""

import re


def is_chest_xray(examination: str, text: str) -> bool | None:
    """Return whether a report is about a chest radiograph, or None if that cannot be told."""
    if re.search(r"(?i)\b(ct|ctpa|mri?|echo|dxa|knee)\b", examination):
        return False
    return True if re.search(r"(?i)\b(chest|thorax|cxr|xches)\b", examination) else None
