"""Keyed hashes, which tell identifiers apart without holding them."""

import hmac
import json

from classifier.models import SiteSettings


def _digest(*parts: str) -> bytes:
    return hmac.digest(SiteSettings.load().pseudonym_salt.encode(), json.dumps(parts).encode(), "sha256")


def patient_key(*identity: str) -> int:
    return int.from_bytes(_digest(*identity)[:8]) >> 4


def key_of(value: object) -> str:
    """Empty for an empty value."""
    return _digest("value", str(value), "")[:8].hex() if value else ""
