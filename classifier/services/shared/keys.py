"""Keyed hashes, which let identifiers be compared without storing the identifiers themselves."""

import hmac
import json

from classifier.models import SiteSettings


class Hasher:
    """Hashes any number of values after reading the site's salt once."""

    def __init__(self) -> None:
        self._salt = SiteSettings.load().pseudonym_salt.encode()

    def digest(self, *parts: str) -> bytes:
        return hmac.digest(self._salt, json.dumps(parts).encode(), "sha256")

    def __call__(self, value: object) -> str:
        """Return the value's keyed hash, or an empty string for an empty value."""
        return self.digest("value", str(value), "")[:8].hex() if value else ""


def patient_key(*identity: str) -> int:
    return int.from_bytes(Hasher().digest(*identity)[:8]) >> 4


def key_of(value: object) -> str:
    return Hasher()(value)
