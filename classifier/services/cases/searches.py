"""Finding cases by text, which may be a patient's id and so never travels in a URL."""

import secrets

from django.db.models import Q

from classifier.identifiers import fold
from classifier.models import Case, CaseQuerySet, Search, Upload, User
from classifier.models.originals import is_short_id


def remember(user: User, text: str) -> str:
    return Search.objects.create(user=user, text=text, key=secrets.token_hex(8)).key


def recall(user: User, key: str) -> str:
    return user.searches.filter(key=key).values_list("text", flat=True).first() or ""


def search(cases: CaseQuerySet, user: User, text: str) -> CaseQuerySet:
    """By patient id, accession, file name or the start of a case id, whatever the case and accents."""
    folded = fold(text)
    uploads = Upload.objects.known_to(user)
    found = Q(pk__in=uploads.filter(folded_ids__contains=folded).values("case"))
    found |= Q(is_open=True, pk__in=uploads.filter(folded_path__contains=folded).values("case"))
    if user.is_reviewer:
        found |= Q(folded_ids__contains=folded)
    if is_short_id(folded):
        found |= Q(pk__in=Case.objects.with_short_id(folded).values("pk"))
    return cases.filter(found)
