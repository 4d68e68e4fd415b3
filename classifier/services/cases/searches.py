"""Finding cases by text, which may be a patient's id and so never travels in a URL."""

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
    """Match a patient id, accession, file name or the start of a case id, ignoring case and accents."""
    folded = fold(text)
    uploads = Upload.objects.known_to(user)
    # A copy may have another accession number than its case, but a corrected id must not find the case.
    as_sent = uploads.filter(folded_ids__contains=folded, outcome=Upload.Outcome.DUPLICATE)
    found = Q(folded_ids__contains=folded) | Q(pk__in=as_sent.filter(corrections=None).values("case"))
    found |= Q(is_open=True, pk__in=uploads.filter(folded_path__contains=folded).values("case"))
    if is_short_id(folded):
        found |= Q(pk__in=Case.objects.with_short_id(folded).values("pk"))
    return cases.filter(found)


def hidden_matches(user: User, text: str) -> CaseQuerySet:
    """Return the matches that a validation hides from the user."""
    return search(blinding.hidden_among(blinding.viewable_cases(user), user), user, text)


def what_blinding_hid(user: User, text: str) -> str:
    """Say what blinding has kept out of a search's results, or return an empty string."""
    notes = []
    if hidden := hidden_matches(user, text).count():
        notes.append(
            f"{hidden:,} matching case{pluralize(hidden, ' is,s are')} not listed, because you are reading "
            f"{pluralize(hidden, 'it,them')} blind in a validation."
        )
    if blinding.closes_cases(user):
        notes.append(
            "Because you read blind, the file names of cases whose results are hidden from you were not "
            "searched. A file name can give a label away."
        )
    return " ".join(notes)
