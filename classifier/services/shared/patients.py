"""Who a case belongs to, in a form that may leave the site."""

import hmac
import json

from classifier.models import Case, SiteSettings


def patient_key(case: Case) -> int:
    identity = [case.site.casefold(), case.patient_id] if case.patient_id else [case.sha256]
    digest = hmac.digest(SiteSettings.load().pseudonym_salt.encode(), json.dumps(identity).encode(), "sha256")
    return int.from_bytes(digest[:8]) >> 4


def pseudonym(key: int) -> str:
    return f"P{key:015X}"
