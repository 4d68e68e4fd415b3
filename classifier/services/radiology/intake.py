"""The single entry point for radiology reports, whichever interface they arrive through."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from django.db.models import F, Q
from django.utils import timezone
from more_itertools import chunked

from classifier.identifiers import identifier
from classifier.models import (
    DiscardedReport,
    RadiologyReport,
    ReportOutcome,
    ReportRoute,
    ReportTally,
    User,
)
from classifier.models.patients import FACT_LENGTH
from classifier.radiology.examinations import is_chest_xray
from classifier.radiology.incoming import MOST_CHARACTERS, IncomingReport, ReportStatus, Unreadable
from classifier.radiology.values import PLAUSIBLE_YEARS
from classifier.services.radiology import extraction, matching, versions
from classifier.services.shared import keys
from classifier.services.shared.locks import case_lock

REPORTS_AT_ONCE = 250
MOST_IDENTIFIERS = 20


def receive(
    reports: Sequence[IncomingReport], route: ReportRoute, user: User | None = None
) -> list[ReportOutcome]:
    """Store, label and match the usable reports, and return the outcome of every report.

    Each outcome is also added to the site's tallies. Everything has been committed when this returns, so the
    caller may then acknowledge the reports.
    """
    return [each for chunk in chunked(reports, REPORTS_AT_ONCE) for each in _receive(chunk, route, user)]


def preview(reports: Sequence[IncomingReport]) -> list[ReportOutcome]:
    """Return the outcome that `receive` would give each report, without storing anything."""
    hasher, seen, planned = keys.Hasher(), set[str](), []
    for chunk in chunked(map(_tidy, reports), REPORTS_AT_ONCE):
        digests = [_digest(each, hasher) for each in chunk]
        seen |= _known(digests)
        for report, digest, match in zip(chunk, digests, matching.find(chunk), strict=True):
            discarded = ReportOutcome.REPEAT if digest in seen else _reason_to_discard(report)
            planned.append(discarded or _outcome(report, match))
            seen.add(digest)
    return planned


@case_lock()
def count(route: ReportRoute, outcome: ReportOutcome, times: int = 1) -> None:
    """Add to the tally of an outcome. `receive` does this itself for the reports that it is given."""
    tally = ReportTally.objects.filter(route=route, outcome=outcome)
    if not tally.update(count=F("count") + times, last_at=timezone.now()):
        ReportTally.objects.create(route=route, outcome=outcome, count=times)


def _receive(given: Sequence[IncomingReport], route: ReportRoute, user: User | None) -> list[ReportOutcome]:
    reports, hasher = list(map(_tidy, given)), keys.Hasher()
    digests = [_digest(each, hasher) for each in reports]
    reasons = list(map(_reason_to_discard, reports))
    rows = {at: _row(reports[at], digests[at], route) for at in range(len(reports)) if not reasons[at]}
    # Skip extraction for duplicates. It is slow, and a sheet that is imported again is mostly duplicates.
    repeats = _known(digests) if len(rows) > 1 else set()
    extraction.read([row for row in rows.values() if row.digest not in repeats])

    with case_lock():
        seen, outcomes, new = _known(digests), {}, []
        for at, digest in enumerate(digests):
            if outcome := ReportOutcome.REPEAT if digest in seen else reasons[at]:
                outcomes[at] = outcome
            else:
                new.append(at)
                if digest in repeats:  # The earlier copy has been deleted in the meantime.
                    extraction.read([rows[at]])
            seen.add(digest)
        DiscardedReport.objects.bulk_create(
            DiscardedReport(digests[at]) for at, each in outcomes.items() if each != ReportOutcome.REPEAT
        )
        for at, match in zip(new, _store([rows[at] for at in new]), strict=True):
            outcomes[at] = _outcome(reports[at], match)
        repeated = [row for at, row in rows.items() if outcomes[at] == ReportOutcome.REPEAT]
        _update_sending_times(repeated)
        if user:
            _note_sender(user, digests)
        for outcome, times in Counter(outcomes.values()).items():
            if outcome != ReportOutcome.REPEAT:
                count(route, outcome, times)
    return [outcomes[at] for at in range(len(reports))]


def _store(rows: Sequence[RadiologyReport]) -> list[matching.Match]:
    matches = matching.find(rows)
    for row, match in zip(rows, matches, strict=True):
        row.match = match.outcome
        if match.outcome == ReportOutcome.MATCHED:
            row.unmatched_since = None
    RadiologyReport.objects.bulk_create(rows)
    matching.store_keys(rows)
    versions.derive(matching.link(rows, matches))
    return matches


def _update_sending_times(repeats: Sequence[RadiologyReport]) -> None:
    """Update the sending time of reports that were received again, so that arrival order does not matter.

    A final report keeps its earliest time, so that resending it never overrides a later version. A
    correction, addendum or withdrawal keeps its latest time, because the sender may be using it to reverse a
    version that was sent in between.
    """
    for row in repeats:
        if row.sent_at:
            stored = RadiologyReport.objects.filter(digest=row.digest)
            is_final = row.status == ReportStatus.FINAL
            outdated = Q(sent_at__gt=row.sent_at) if is_final else Q(sent_at__lt=row.sent_at)
            if row.route == ReportRoute.SHEET:  # This dates an addendum that an earlier sheet left undated.
                outdated = Q(route=ReportRoute.SHEET) & (outdated | Q(sent_at=None))
            if stored.filter(outdated).update(sent_at=row.sent_at):
                versions.derive(list(stored.exclude(cases=None).values_list("cases", flat=True)))


def _note_sender(user: User, digests: Sequence[str]) -> None:
    link = RadiologyReport.senders.through
    stored = RadiologyReport.objects.filter(digest__in=digests).values_list("pk", flat=True)
    links = [link(radiologyreport_id=key, user_id=user.pk) for key in stored]
    link.objects.bulk_create(links, ignore_conflicts=True)


def _tidy(report: IncomingReport) -> IncomingReport:
    """Return the report without placeholder identifiers, or values that a database would reject.

    The message parsers also limit and clean their values, but this is the only step that all routes share.
    """
    text, unreadable = _storable(report.text).strip(), report.unreadable
    if len(text) > MOST_CHARACTERS:
        unreadable = Unreadable.TOO_LONG
    if report.status == ReportStatus.WITHDRAWN:
        text, unreadable = "", None
    elif not text:
        unreadable = unreadable or Unreadable.EMPTY
    return replace(
        report,
        text="" if unreadable else text,
        unreadable=unreadable,
        accessions=_identifiers(report.accessions),
        study_uids=_identifiers(report.study_uids),
        patient_ids=_identifiers(report.patient_ids),
        issued_at=_moment(report.issued_at),
        sent_at=_moment(report.sent_at),
    )


def _storable(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode()


def _identifiers(given: Iterable[str]) -> tuple[str, ...]:
    real = (identifier(_storable(each[:FACT_LENGTH])) for each in given)
    return tuple(dict.fromkeys(filter(None, real)))[:MOST_IDENTIFIERS]


def _moment(given: datetime | None) -> datetime | None:
    if given is None or given.year not in PLAUSIBLE_YEARS:
        return None
    return (timezone.make_aware(given) if timezone.is_naive(given) else given).astimezone(UTC)


def _digest(report: IncomingReport, hasher: keys.Hasher) -> str:
    stated = (report.status, report.issued_at, report.unreadable, report.examination, report.text)
    return hasher.digest(*map(str, stated), *sorted(matching.keys_of(report)))[:16].hex()


def _known(digests: Sequence[str]) -> set[str]:
    stored, discarded = (
        model.objects.filter(digest__in=digests).values_list("digest", flat=True)
        for model in (RadiologyReport, DiscardedReport)
    )
    return set(stored.union(discarded))


def _reason_to_discard(report: IncomingReport) -> ReportOutcome | None:
    if is_chest_xray(report.examination, report.text) is False:
        return ReportOutcome.OTHER_EXAMINATION
    if report.status == ReportStatus.PRELIMINARY:
        return ReportOutcome.PRELIMINARY
    return None if report.accessions or report.study_uids else ReportOutcome.NO_IDENTIFIER


def _outcome(report: IncomingReport, match: matching.Match) -> ReportOutcome:
    return ReportOutcome(report.unreadable.value) if report.unreadable else match.outcome


def _row(report: IncomingReport, digest: str, route: ReportRoute) -> RadiologyReport:
    """Build an unsaved `RadiologyReport`.

    A version without text is stored too, because it supersedes earlier versions.
    """
    return RadiologyReport(
        digest=digest,
        route=route,
        status=report.status.value,
        issued_at=report.issued_at,
        sent_at=report.sent_at,
        accessions=list(report.accessions),
        study_uids=list(report.study_uids),
        patient_ids=list(report.patient_ids),
        unreadable=report.unreadable.value if report.unreadable else "",
        text=report.text,
    )
