"""Extracts labels from the text of reports, and extracts them again when the phrases or rules change."""

import json
import time
from collections.abc import Sequence
from operator import attrgetter

from django.db.models import Q, QuerySet

from classifier.models import PhraseList, RadiologyReport
from classifier.radiology.incoming import ReportStatus
from classifier.radiology.labelling import Reading, batches
from classifier.services.radiology import phrases, versions
from classifier.services.radiology.versions import Link
from classifier.services.shared import keys
from classifier.services.shared.locks import case_lock

REPORTS_AT_ONCE = 200
SECONDS_A_ROUND = 5
DERIVED = ("extracted", "sentences", "is_addendum", "wording")


def _additions() -> str:
    added = phrases.additions()
    return json.dumps([added[PhraseList.Kind.FINDING], added[PhraseList.Kind.CUE]], sort_keys=True)


def read(reports: Sequence[RadiologyReport]) -> None:
    """Extract each report's labels and related fields from its text, without saving the report."""
    for report in reports:
        report.is_addendum = report.status == ReportStatus.ADDENDUM
    if with_text := [each for each in reports if each.text]:
        additions, hasher = _additions(), keys.Hasher()
        readings = batches.read_all(additions, [each.text for each in with_text])
        for report, reading in zip(with_text, readings, strict=True):
            report.rules = batches.labeller_with(additions).fingerprint
            report.wording = hasher(reading.wording)
            _take(report, reading)


def _take(report: RadiologyReport, reading: Reading) -> None:
    report.is_addendum |= reading.is_addendum
    report.extracted = reading.mentioned if report.is_addendum else reading.labels
    report.sentences = {
        code: [each.start, each.end] for code, each in reading.mentions.items() if code in report.extracted
    }


def outdated() -> QuerySet[RadiologyReport]:
    """Return the reports whose labels were extracted with phrases or rules that have since changed."""
    current = batches.labeller_with(_additions()).fingerprint
    # The database can use the index for two range conditions, but not for "not equal".
    return RadiologyReport.objects.filter(Q(rules__gt="", rules__lt=current) | Q(rules__gt=current))


def read_again() -> None:
    """Extract the labels of outdated reports again, stopping after a few seconds."""
    until = time.monotonic() + SECONDS_A_ROUND
    while time.monotonic() < until and (reports := list(outdated()[:REPORTS_AT_ONCE])):
        before = list(map(attrgetter(*DERIVED), reports))
        read(reports)
        changed = [
            each for each, then in zip(reports, before, strict=True) if attrgetter(*DERIVED)(each) != then
        ]
        with case_lock():
            RadiologyReport.objects.bulk_update(changed, DERIVED)
            still_here = RadiologyReport.objects.filter(
                pk__in=[each.pk for each in reports], text_removed=False
            )
            still_here.update(rules=reports[0].rules)
            versions.derive(
                set(Link.objects.filter(radiologyreport__in=changed).values_list("case", flat=True))
            )
