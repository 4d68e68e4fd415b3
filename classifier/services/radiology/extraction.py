"""Reads reports' texts with this site's phrases, and reads them again when the phrases or rules change."""

import json
import time
from functools import lru_cache

from django.db.models import Q, QuerySet

from classifier.models import PhraseList, RadiologyReport
from classifier.radiology.incoming import ReportStatus
from classifier.radiology.labelling import Labeller
from classifier.services.radiology import phrases, versions
from classifier.services.radiology.versions import Link
from classifier.services.shared.locks import case_lock

REPORTS_AT_ONCE = 200
SECONDS_A_ROUND = 5
DERIVED = ("extracted", "sentences", "is_addendum")


def labeller() -> Labeller:
    return _labeller_with(json.dumps(phrases.additions(), sort_keys=True))


@lru_cache(maxsize=1)
def _labeller_with(additions: str) -> Labeller:
    added = json.loads(additions)
    return Labeller(added[PhraseList.Kind.FINDING], added[PhraseList.Kind.CUE])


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
