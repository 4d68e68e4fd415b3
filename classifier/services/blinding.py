"""Decides which results a user may see, and records which they have seen, for the whole application.

There are two kinds of blinding. While a reviewer's "Read blind" switch is on, a case is *closed* to them
until it is confirmed or they have read it or seen its result. They see a closed case's image, but not its
result. While someone reads in a validation, its cases are *hidden* from them everywhere else, whatever their
switch says. A case that is neither closed nor hidden is *open*.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet
from django.http import Http404
from django.utils import timezone
from more_itertools import chunked

from classifier.labels import CLASSES, IMPLIED_BY, POSITIVE_CLASSES
from classifier.models import (
    Action,
    AnnotatedCases,
    Case,
    CaseFinding,
    CaseQuerySet,
    CohortCase,
    Exposure,
    Finding,
    FindingExposure,
    FrozenRows,
    Participant,
    RadiologyReport,
    Read,
    Reference,
    Report,
    ReportedImage,
    Status,
    User,
    Validation,
)
from classifier.services.shared import audit
from classifier.services.shared.locks import case_lock

CHUNK = 500
SMALLEST_BLIND_GROUP = 20
HIDDEN_CASE = (
    "This case is in a validation that you are reading blind, so it is hidden from you until you finish."
)
CLOSED_CASE = (
    "This result is hidden because you read blind. Read the case, choose to show its result, "
    "or switch off “Read blind”."
)
HIDDEN_REPORT = (
    "This report may include images that you are reading blind in a validation, so it is hidden from you "
    "until you finish."
)
CLOSED_REPORT = (
    "This report is hidden because you read blind, and it has results of cases that you have not read."
)
HIDDEN_RADIOLOGY_REPORT = (
    "The report also describes an image that you are reading blind in a validation, so it is hidden from you "
    "until you finish."
)
CLOSED_RADIOLOGY_REPORT = "The report is hidden, like the model's result, because you read blind."


class Blinded(PermissionDenied):
    """Raised when blinding hides something from the user. The message says why, and reveals no result."""


@case_lock()
def set_reads_blind(user: User, wanted: bool) -> None:
    if User.objects.filter(pk=user.pk).exclude(reads_blind=wanted).update(reads_blind=wanted):
        audit.record(user, Action.CHANGED_USER, detail=f"Switched “Read blind” {'on' if wanted else 'off'}")
    user.reads_blind = wanted


def closes_cases(user: User) -> bool:
    return user.is_reviewer and user.reads_blind


def blind_in(user: User) -> QuerySet[Participant]:
    """Return the user's `Participant` records in the validations that they are still reading blind."""
    return user.participations.blind()


def smallest_group(user: User) -> int:
    """Return the smallest group of images, including unread ones, whose combined results the user may see."""
    return SMALLEST_BLIND_GROUP if closes_cases(user) or blind_in(user).exists() else 1


def can_pool(cases: AnnotatedCases) -> bool:
    """Return whether so many of these cases have hidden results that metrics would reveal none of them.

    The queryset must be annotated with `is_open`.
    """
    return cases.filter(is_open=False).order_by().values("pk")[SMALLEST_BLIND_GROUP - 1 :].exists()


def _hidden(user: User | None) -> QuerySet[Any] | None:
    """Return the primary keys of the cases that validations hide from the user.

    Return None if the user is not reading in any validation, so that callers can leave out the subquery.
    """
    reading = list(blind_in(user).values_list("validation", flat=True)) if user else []
    return CohortCase.objects.filter(validation__in=reading).values("case") if reading else None


def is_not_hidden(user: User | None, case: str = "pk") -> Q:
    """Return a condition for the cases that no validation hides from the user.

    `case` is the lookup path to the case's primary key.
    """
    hidden = _hidden(user)
    return Q() if hidden is None else ~Q((f"{case}__in", hidden))


def is_open(user: User, case: str = "") -> Q:
    """Return a condition for the cases whose result, reads, PCR result and file names the user may see.

    `case` is the lookup path to the case, for a query on another model.
    """
    via, key = (f"{case}__", OuterRef(case)) if case else ("", OuterRef("pk"))
    shown = is_not_hidden(user, f"{via}pk") if user.is_reviewer else Q()
    if not closes_cases(user):
        return shown & Q((f"{via}pk__isnull", False))
    return shown & (
        Q((f"{via}confirmed_since__isnull", False))
        | Q((f"{via}status", Status.REFUSED))
        | Q(Exists(Exposure.objects.filter(case=key, user=user)))
        | Q(Exists(Read.objects.current().filter(case=key, reviewer=user)))
    )


def few_unconfirmed_that_may_be_open(user: User, most: int) -> set[int] | None:
    """Return a set of primary keys that includes every unconfirmed case whose result the user may see.

    Return None if the user does not read blind, or if the set would have more than `most` keys.
    """
    if not closes_cases(user):
        return None
    unconfirmed = Case.objects.unconfirmed().values_list("pk", flat=True)
    seen = Exposure.objects.filter(user=user, case__in=unconfirmed).values_list("case", flat=True)
    keys = {*seen[: most + 1], *unconfirmed.filter(readers__gt=0)[: most + 1]}
    return keys if len(keys) <= most else None


def is_being_read_blind(case: str) -> Exists:
    """Return a condition for the rows whose case someone is reading blind in a validation.

    `case` is the lookup path to the case.
    """
    running = Participant.objects.blind().values("validation")
    return Exists(CohortCase.objects.filter(case=OuterRef(case), exclusion="", validation__in=running))


def _with_openness(cases: CaseQuerySet, test: Q) -> CaseQuerySet:
    return cases.annotate(is_open=ExpressionWrapper(test, BooleanField()))  # type: ignore[no-redef]


def viewable_cases(user: User) -> CaseQuerySet:
    """Return the cases whose image and patient the user may see, annotated with `is_open`."""
    return _with_openness(Case.objects.accessible_to(user), is_open(user))


def visible_cases(user: User | None) -> CaseQuerySet:
    """Return the viewable cases that are not hidden. Without a user, every case is visible and open."""
    if user is None:
        return _with_openness(Case.objects.all(), Q(pk__isnull=False))
    return viewable_cases(user).filter(is_not_hidden(user))


def cases_for_any_reader() -> CaseQuerySet:
    """Return all cases, with `is_open` as it is for a blind reader who has seen none of them."""
    return _with_openness(Case.objects.all(), Q(confirmed_since__isnull=False))


def hidden_among(cases: CaseQuerySet, user: User) -> CaseQuerySet:
    hidden = _hidden(user)
    return cases.none() if hidden is None else cases.filter(pk__in=hidden)


def closed_among(cases: CaseQuerySet, user: User) -> CaseQuerySet:
    return cases.exclude(is_open(user))


def find_case(user: User, uuid: UUID) -> Case:
    """Return the case with this id, with its result loaded.

    Raise `Blinded` if a validation hides it from the user, and `Http404` if it does not exist or the user has
    no access to it.
    """
    if case := visible_cases(user).with_results().with_id(uuid).first():
        return case
    if hidden_among(Case.objects.accessible_to(user), user).with_id(uuid).exists():
        raise Blinded(HIDDEN_CASE)
    raise Http404


def is_blind_to(user: User, validation: Validation) -> bool:
    """Return whether the user is reading any of this validation's cases blind, in any validation."""
    return hidden_among(Case.objects.filter(memberships__validation=validation), user).exists()


def visible_reports(user: User) -> QuerySet[Report]:
    """Return the frozen reports that contain only results that the user may see."""
    closed = closed_among(Case.objects.filter(reports=OuterRef("pk")), user)
    return _reports_not_hidden(user).exclude(Exists(closed))


def _reports_not_hidden(user: User) -> QuerySet[Report]:
    if (hidden := _hidden(user)) is None:
        return Report.objects.all()
    has_hidden_case = Exists(FrozenRows.objects.filter(export=OuterRef("export"), case__in=hidden))
    return Report.objects.filter(~has_hidden_case, export__isnull=False)


def why_report_is_hidden(user: User, report: Report) -> str:
    """Return the reason why the user may not open the report, or an empty string if they may."""
    if not _reports_not_hidden(user).filter(pk=report.pk).exists():
        return HIDDEN_REPORT
    return "" if visible_reports(user).filter(pk=report.pk).exists() else CLOSED_REPORT


def disclose(user: User, cases: Iterable[Case]) -> list[Case]:
    """Set `disclosed` on the cases whose results the user may see, and record that they have seen them.

    The cases must be annotated with `is_open`. Pages and API responses show a result only if this function
    has marked its case as disclosed.
    """
    cases = list(cases)
    for case in cases:
        case.disclosed = bool(case.is_open)
    shown = {case.pk for case in cases if case.disclosed and case.status != Status.REFUSED}
    known = Exposure.objects.filter(user=user, case__in=shown).values_list("case", flat=True)
    if unseen := shown - set(known):
        expose(user, [case for case in cases if case.pk in unseen])
    return cases


def radiology_reports_not_hidden(user: User) -> QuerySet[RadiologyReport]:
    reports, hidden = RadiologyReport.objects.all(), _hidden(user)
    return reports if hidden is None else reports.exclude(cases__in=hidden)


def disclose_radiology_report(user: User, case: Case) -> None:
    """Record that the user sees the case's radiology report, or raise `Blinded` if they may not.

    A report describes the whole study, so seeing it exposes the user to the study's other images too.
    """
    links = RadiologyReport.cases.through.objects.filter(radiologyreport__in=case.radiology_reports.all())
    described = Case.objects.filter(pk__in=links.values("case"))
    if closed_among(Case.objects.filter(pk=case.pk), user).exists():
        raise Blinded(CLOSED_RADIOLOGY_REPORT)
    if hidden_among(described, user).exists():
        raise Blinded(HIDDEN_RADIOLOGY_REPORT)
    expose(user, described.exclude(exposures__user=user).only("uuid"))


@contextmanager
def disclosing_confirmed(user: User, *targets: str) -> Iterator[None]:
    """Record that the user sees something, such as metrics, about every case confirmed for these targets.

    The time is recorded before and after, since a case can be confirmed or reopened in between.
    """
    has_labels = not {CLASSES, *POSITIVE_CLASSES}.isdisjoint(targets)
    findings = {*targets, *(IMPLIED_BY[code][0] for code in targets if code in IMPLIED_BY)} - {CLASSES}

    def record_time() -> None:
        if has_labels:
            User.objects.filter(pk=user.pk).update(metrics_seen_at=timezone.now())
        FindingExposure.objects.bulk_create(
            [FindingExposure(user=user, finding_id=code, at=timezone.now()) for code in sorted(findings)],
            update_conflicts=True,
            unique_fields=["user", "finding"],
            update_fields=["at"],
        )

    record_time()
    yield
    record_time()


def note_new_report(report: Report, unconfirmed: Iterable[UUID]) -> None:
    """Record that a frozen report's author has seen it, and which unconfirmed cases' results it reveals."""
    report.seen_by.add(report.user)
    for chunk in chunked(unconfirmed, CHUNK):
        report.unconfirmed_cases.add(*Case.objects.with_id(*chunk).values_list("pk", flat=True))


def disclose_report(user: User, report: Report) -> None:
    """Record that the user sees this report's cases, or raise `Blinded` if they may not."""
    if reason := why_report_is_hidden(user, report):
        raise Blinded(reason)
    if report.export_id:
        report.seen_by.add(user)
    else:  # The report does not list its cases, so assume it has all that were confirmed when it was frozen.
        earlier = Q(metrics_seen_at=None) | Q(metrics_seen_at__lt=report.created_at)
        User.objects.filter(earlier, pk=user.pk).update(metrics_seen_at=report.created_at)


def reveal(user: User, cases: AnnotatedCases) -> int:
    """Show the user the results that "Read blind" was hiding among these cases, and return how many.

    The user's later reads of these cases are recorded as not blind.
    """
    chosen = Case.objects.filter(is_not_hidden(user), pk__in=cases.values("pk"))
    count = 0
    for chunk in chunked(closed_among(chosen, user).only("uuid"), CHUNK):
        with case_lock():
            expose(user, chunk)
            audit.record_each(user, Action.REVEALED, chunk)
        count += len(chunk)
    return count


def reveal_report(user: User, report: Report) -> None:
    if why_report_is_hidden(user, report) == HIDDEN_REPORT:
        raise Blinded(HIDDEN_REPORT)
    reveal(user, report.unconfirmed_cases.all())


def expose(user: User, cases: Iterable[Case]) -> None:
    """Record that the user has seen these cases' results, or holds something that gives them away."""
    expose_ids(user, (case.uuid for case in cases))


def expose_ids(user: User, ids: Iterable[UUID]) -> None:
    for chunk in chunked(ids, CHUNK):
        with case_lock():
            existing = Case.objects.with_id(*chunk).values_list("pk", flat=True)
            exposures = [Exposure(user=user, case_id=pk) for pk in existing]
            Exposure.objects.bulk_create(exposures, ignore_conflicts=True)


def _read_routinely() -> QuerySet[Finding]:
    return Finding.objects.filter(Q(routine=True) | Q(code__in=POSITIVE_CLASSES))


def matter_to_routine_reading(findings: Iterable[str]) -> bool:
    """Return whether seeing a result for any of these findings would unblind a routine read."""
    return _read_routinely().filter(code__in=list(findings)).exists()


def _seen_in_metrics(findings: QuerySet[CaseFinding], user: Any) -> QuerySet[CaseFinding]:
    since = {"finding": OuterRef("finding"), "at__gte": OuterRef("confirmed_since")}
    return findings.filter(Exists(FindingExposure.objects.filter(user=user, **since)))


def _seen_in_reports(rows: QuerySet[FrozenRows], user: Any, findings: Any) -> QuerySet[FrozenRows]:
    return rows.filter(has_result=True, export__findings__in=findings, export__report__seen_by=user)


def _witnesses(case: Case) -> QuerySet[User]:
    """Return the users who could have seen the case's result or label.

    They may have seen it on a page, in metrics, in a spreadsheet or in a PACS.
    """
    if case.sent_at:
        return User.objects.all()
    user, last_saw_metrics = OuterRef("pk"), OuterRef("metrics_seen_at")
    evidence = (
        case.exposures.filter(user=user),
        case.reads.filter(reviewer=user, created_at__lte=last_saw_metrics, undone=False),
        case.references.filter(user=user),
        case.radiology_reports.filter(senders=user),
        case.vendor_results.filter(report__senders=user),
        _seen_in_metrics(case.findings.filter(finding__in=_read_routinely()), OuterRef(user)),
        _seen_in_reports(case.frozen_rows.all(), user, _read_routinely()),
    )
    saw = Q(metrics_seen_at__gte=case.confirmed_since) if case.confirmed_since else Q()
    return User.objects.filter(Q(saw, *map(Exists, evidence), _connector=Q.OR))


def has_seen(user: User, case: Case) -> bool:
    return _witnesses(case).filter(pk=user.pk).exists()


def would_read_blind(user: User, case: Case) -> bool:
    """Return whether a routine read of the case by this user would now be recorded as blind."""
    return user.reads_blind and not has_seen(user, case)


def keep_witnesses(case: Case) -> None:
    """Save an `Exposure` for every user who could have seen the case's result or label.

    Call this, while holding the case lock, before a change that would remove the evidence that they saw it.
    """
    exposures = [Exposure(user=user, case=case) for user in ([] if case.sent_at else _witnesses(case))]
    Exposure.objects.bulk_create(exposures, ignore_conflicts=True)


def join(case: Case, copy: Case) -> None:
    """Record that anyone who has seen a duplicate case has also seen the case that replaces it.

    The caller must hold the case lock.
    """
    for one, other in ((case, copy), (copy, case)):
        # A read made before its own case was scored was not blind if the reader knew the other case's result.
        early = one.reads.filter(created_at__lt=one.result.created_at) if one.result else one.reads.all()
        early.filter(reviewer__in=_witnesses(other)).update(blind=False)
    keep_witnesses(copy)
    case.reports.add(*copy.reports.values_list("pk", flat=True))
    moved = [Exposure(case=case, user_id=each.user_id, at=each.at) for each in copy.exposures.all()]
    Exposure.objects.bulk_create(moved, ignore_conflicts=True)


def seen_among(cases: CaseQuerySet, user: User, findings: Iterable[str]) -> CaseQuerySet:
    """Return the cases that the user knows too much about to read blind in a validation of these findings."""
    case, findings = OuterRef("pk"), [*findings, *POSITIVE_CLASSES]
    evidence = (
        Exposure.objects.filter(case=case, user=user),
        Read.objects.filter(case=case, reviewer=user, undone=False),
        Reference.objects.filter(case=case, user=user),
        RadiologyReport.objects.filter(cases=case, senders=user),
        ReportedImage.objects.filter(case=case, report__senders=user),
        CohortCase.objects.filter(case=case, seen_by=user),
        _seen_in_reports(FrozenRows.objects.filter(case=case), user, findings),
    )
    saw = Q(Q(sent_at__isnull=False), *map(Exists, evidence), _connector=Q.OR)
    in_metrics = Q(
        Exists(_seen_in_metrics(CaseFinding.objects.filter(case=case, finding__in=findings), user))
    )
    if at := User.objects.get(pk=user.pk).metrics_seen_at:
        in_metrics |= Q(confirmed_since__lte=at)
    # Metrics leave out the cases that another validation hides from the user, so they reveal nothing of
    # those.
    return cases.filter(saw | (in_metrics & is_not_hidden(user)))


def begin_reading(participant: Participant) -> None:
    """Record which of a validation's cases the participant has already seen, as they start reading.

    The caller must hold the case lock.
    """
    validation = participant.validation
    seen = seen_among(Case.objects.all(), participant.user, validation.targets)
    cohort = seen.filter(memberships__validation=validation)
    _mark_seen(participant.user, validation.members.filter(case__in=cohort.values("pk")))


@case_lock()
def disclose_reads(user: User, member: CohortCase) -> None:
    """Record that an adjudicator has seen colleagues' reads of a case.

    Their later reads of that case in other validations are not blind.
    """
    _mark_seen(user, CohortCase.objects.filter(case=member.case_id).exclude(pk=member.pk))


def _mark_seen(user: User, members: QuerySet[CohortCase]) -> None:
    link = CohortCase.seen_by.through
    links = [link(cohortcase_id=pk, user_id=user.pk) for pk in members.values_list("pk", flat=True)]
    link.objects.bulk_create(links, ignore_conflicts=True)


def would_read_member_blind(user: User, member: CohortCase) -> bool:
    return not member.seen_by.filter(pk=user.pk).exists()
