"""Reads reports' texts with this site's phrases, and reads them again when the phrases or rules change."""

import json
import time
from collections.abc import Iterable
from functools import lru_cache

from django.db.models import Q, QuerySet

from classifier.identifiers import words
from classifier.models import Action, PhraseList, RadiologyReport, User
from classifier.radiology.incoming import ReportStatus
from classifier.radiology.labelling import Labeller
from classifier.services.radiology import versions
from classifier.services.radiology.versions import Link
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

MOST_PHRASES, LONGEST_PHRASE = 500, 100
REPORTS_AT_ONCE = 200
SECONDS_A_ROUND = 5
DERIVED = ("extracted", "sentences", "is_addendum")


def added_phrases() -> dict[str, dict[str, list[str]]]:
    """Return this site's additions, by the kind and then the name of their list."""
    added: dict[str, dict[str, list[str]]] = {kind: {} for kind in PhraseList.Kind.values}
    for kind, name, phrases in PhraseList.objects.values_list("kind", "name", "phrases"):
        added[kind][name] = phrases
    return added


def labeller() -> Labeller:
    return _labeller_with(json.dumps(added_phrases(), sort_keys=True))


@lru_cache(maxsize=1)
def _labeller_with(additions: str) -> Labeller:
    added = json.loads(additions)
    return Labeller(added[PhraseList.Kind.FINDING], added[PhraseList.Kind.CUE])


@case_lock()
def set_phrases(user: User, kind: str, name: str, lines: Iterable[str]) -> None:
    """Replace this site's additions to one list. The sweep then reads the stored reports again."""
    phrases = list(dict.fromkeys(" ".join(line.split()) for line in lines if line.strip()))
    if len(phrases) > MOST_PHRASES or any(len(each) > LONGEST_PHRASE for each in phrases):
        raise Refusal(f"A list can have {MOST_PHRASES} phrases, each of up to {LONGEST_PHRASE} characters.")
    if not all(map(words, phrases)):
        raise Refusal("Each phrase needs at least one letter or digit.")
    if phrases != added_phrases()[kind].get(name, []):
        PhraseList.objects.filter(kind=kind, name=name).delete()
        if phrases:
            PhraseList.objects.create(kind=kind, name=name, phrases=phrases)
        audit.record(user, Action.CHANGED_SETTINGS, detail=f"Changed the report phrases for {name}")


def read(report: RadiologyReport, rules: Labeller) -> None:
    """Fill in what follows from the report's text, without saving it."""
    report.is_addendum = report.status == ReportStatus.ADDENDUM
    if not report.text:
        return
    reading = rules.read(report.text)
    report.rules = rules.fingerprint
    report.is_addendum |= reading.is_addendum
    # An addendum says nothing about the findings that it does not mention.
    mentioned = {code: each.label for code, each in reading.mentions.items()}
    report.extracted = mentioned if report.is_addendum else reading.labels
    report.sentences = {
        code: [each.start, each.end] for code, each in reading.mentions.items() if code in report.extracted
    }


def outdated() -> QuerySet[RadiologyReport]:
    """Return the reports that were last read with other phrases or rules."""
    current = labeller().fingerprint
    # Two ranges can use the index, which an inequality cannot.
    return RadiologyReport.objects.filter(Q(rules__gt="", rules__lt=current) | Q(rules__gt=current))


def read_again() -> None:
    """Read outdated reports again, for a few seconds at most."""
    until = time.monotonic() + SECONDS_A_ROUND
    while time.monotonic() < until and (reports := list(outdated()[:REPORTS_AT_ONCE])):
        rules, changed = labeller(), []
        for report in reports:
            before = [getattr(report, name) for name in DERIVED]
            read(report, rules)
            if before != [getattr(report, name) for name in DERIVED]:
                changed.append(report)
        with case_lock():
            RadiologyReport.objects.bulk_update(changed, DERIVED)
            still_here = RadiologyReport.objects.filter(
                pk__in=[each.pk for each in reports], text_removed=False
            )
            still_here.update(rules=rules.fingerprint)
            versions.derive(
                set(Link.objects.filter(radiologyreport__in=changed).values_list("case", flat=True))
            )
