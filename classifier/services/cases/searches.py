"""Text search for cases. The search text may be a patient id, so it is never put in a URL."""

import secrets

from django.db.models import Q
from django.template.defaultfilters import pluralize

from classifier.identifiers import fold
from classifier.models import Case, CaseQuerySet, Search, Upload, User
from classifier.models.originals import is_short_id
from classifier.services import blinding


def remember(user: User, text: str) -> str:
    return Search.objects.create(user=user, text=text, key=secrets.token_hex(8)).key


def recall(user: User, key: str) -> str:
    return user.searches.filter(key=key).values_list("text", flat=True).first() or ""


def search(cases: CaseQuerySet, user: User, text: str) -> CaseQuerySet:
    """Return the cases that match the text, ignoring letter case and accents.

    The text can match a patient id, an accession number, a file name or the start of a case id.
    """
    folded = fold(text)
    uploads = Upload.objects.known_to(user)
    # A duplicate upload may have a different accession number from its case, so duplicates are searched too.
    # Corrected uploads are not, because a wrong id must not find the case.
    as_sent = uploads.filter(folded_ids__contains=folded, outcome=Upload.Outcome.DUPLICATE)
    found = Q(folded_ids__contains=folded) | Q(pk__in=as_sent.filter(corrections=None).values("case"))
    found |= Q(is_open=True, pk__in=uploads.filter(folded_path__contains=folded).values("case"))
    if is_short_id(folded):
        found |= Q(pk__in=Case.objects.with_short_id(folded).values("pk"))
    return cases.filter(found)


def hidden_matches(user: User, text: str) -> CaseQuerySet:
    """Return the matching cases that are hidden because the user is reading them blind in a validation."""
    return search(blinding.hidden_among(blinding.viewable_cases(user), user), user, text)


def what_blinding_hid(user: User, text: str) -> str:
    """Return a note that explains what blinding has left out of a search's results, or an empty string."""
    notes = []
    if hidden := hidden_matches(user, text).count():
        notes.append(
            f"{hidden:,} matching case{pluralize(hidden, ' is,s are')} not listed, because you are reading "
            f"{pluralize(hidden, 'it,them')} blind in a validation."
        )
    if blinding.closes_cases(user):
        notes.append(
            "Because you read blind, the file names of cases whose results are hidden from you were "
            "not searched. A file name can reveal the label."
        )
    return " ".join(notes)
