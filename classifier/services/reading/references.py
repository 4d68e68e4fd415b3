"""Stores each case's reference labels, and derives its confirmed label and findings from them.

A reference is an answer from one source: reviewers' reads, an import or a PCR test. No other module derives
confirmed labels.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from classifier.labels import POSITIVE_CLASSES, cannot_all_hold
from classifier.models import Action, Case, CaseFinding, ConfirmedBy, Event, Read, Reference, User
from classifier.services import blinding
from classifier.services.reading.rules import consensus_of
from classifier.services.shared import audit, changes, events
from classifier.services.shared.locks import case_lock, fresh

Source = Reference.Source
# The confirmed label comes from the first of these sources that has an answer. A PCR result is used only as a
# reference for metrics, and never confirms a label.
PRECEDENCE = (Source.READING, Source.IMPORT)
# A source and a finding code. The code is None for the case's overall label.
Question = tuple[str, str | None]


class Statement(NamedTuple):
    """What one source says about a case, or about one finding on it. An empty label withdraws it."""

    case: Case
    source: str
    label: str
    confirmed_by: str = ConfirmedBy.IMPORT
    finding_id: str | None = None


def _withdrawals(new: Statement, said: Mapping[Question, Reference]) -> Iterator[Statement]:
    """Withdraw the imported answers about pneumonia or COVID-19 that a newly imported one contradicts."""
    for (source, code), old in said.items():
        answers = {code: old.label, new.finding_id: new.label}
        if source == new.source == Source.IMPORT and new.label and cannot_all_hold(answers):
            yield Statement(new.case, source, "", "", code)


def _replace(statements: Sequence[Statement], user: User | None = None) -> list[Statement]:
    """Store and return the statements that differ from the current references, which they supersede."""
    said: defaultdict[int, dict[Question, Reference]] = defaultdict(dict)
    for old in Reference.objects.current().filter(case__in={each.case.pk for each in statements}):
        said[old.case_id][old.source, old.finding_id] = old
    implied = [other for each in statements for other in _withdrawals(each, said[each.case.pk])]
    latest = {(each.case.pk, each.source, each.finding_id): each for each in (*implied, *statements)}
    changed, superseded = [], []
    for each in latest.values():
        before = said[each.case.pk].get((each.source, each.finding_id))
        if ((before.label, before.confirmed_by) if before else ("", "")) != (each.label, each.confirmed_by):
            changed.append(each)
            superseded += [before.pk] if before else []
    Reference.objects.filter(pk__in=superseded).update(superseded_at=timezone.now())
    Reference.objects.bulk_create(Reference(**each._asdict(), user=user) for each in changed if each.label)
    return changed


def import_references(user: User | None, statements: Sequence[Statement]) -> None:
    """Store imported labels, findings and PCR results.

    The caller must hold the case lock, and must have loaded the cases after taking it.
    """
    changed = _replace(statements, user)
    cases = {each.case.pk: each.case for each in changed}
    one_by_one = {
        *Read.objects.filter(case__in=cases).values_list("case", flat=True),
        *(each.case.pk for each in changed if not each.label),
    }
    for pk in sorted(one_by_one):
        settle(cases[pk])
    _confirm_together([each for each in changed if each.case.pk not in one_by_one])
    audit.record_each(user, Action.IMPORTED, cases.values())


def _confirm_together(statements: Sequence[Statement]) -> None:
    """Apply imported statements to unread cases in bulk, with the same effect as `settle` on each."""
    now, alike = timezone.now(), defaultdict(list)
    for each in statements:
        alike[each.source, each.finding_id, each.label].append(each.case)
    for (source, finding, label), cases in alike.items():
        rows = Case.objects.filter(pk__in=[case.pk for case in cases])
        confirmed = {"confirmed_label": label, "confirmed_by": ConfirmedBy.IMPORT}
        if source == Source.PCR:
            rows.update(pcr=label)
        elif not finding:
            rows.update(**confirmed, confirmed_since=Coalesce("confirmed_since", Value(now)))
            events.announce(Event.Kind.CONFIRMED, [case.uuid for case in cases])
        else:
            CaseFinding.objects.bulk_create(
                [
                    CaseFinding(case=case, finding_id=finding, confirmed_since=now, **confirmed)
                    for case in cases
                ],
                update_conflicts=True,
                unique_fields=["case", "finding"],
                update_fields=list(confirmed),
            )
            was_withdrawn = CaseFinding.objects.filter(case__in=cases, finding=finding, confirmed_since=None)
            was_withdrawn.update(confirmed_since=now)
    changes.note({each.case for each in statements if each.finding_id})


@case_lock()
def import_reference(
    user: User | None, case: Case, source: str, label: str, finding: str | None = None
) -> None:
    import_references(user, [Statement(fresh(case), source, label, finding_id=finding)])


def import_label(user: User | None, case: Case, label: str) -> None:
    import_reference(user, case, Source.IMPORT, label)


def settle(case: Case) -> None:
    """Recalculate a case's confirmed label, findings and reading status from its reads and references.

    The caller must hold the case lock.
    """
    reads = list(case.reads.filter(undone=False))
    current = [read for read in reads if read.superseded_at is None]
    findings = {each.finding_id: each for each in case.findings.all()}
    codes = {
        *findings,
        *(code for read in reads for code in read.findings),
        *case.references.current().exclude(finding=None).values_list("finding", flat=True),
    }
    agreed = {code: consensus_of(current, case.reads_required or 1, code) for code in (None, *codes)}
    _replace([Statement(case, Source.READING, *each[:2], code) for code, each in agreed.items()])
    said: dict[Question, Reference] = {
        (each.source, each.finding_id): each for each in case.references.current()
    }

    case.disputed = agreed[None].disputed
    confirmed = {code: _confirmed(case, code, said, current) for code in agreed}
    if (case.confirmed_since and not confirmed[None]) or any(
        each.confirmed_since and not confirmed[code] for code, each in findings.items()
    ):
        blinding.keep_witnesses(case)
    if (label := confirmed[None]) and label.label != case.confirmed_label:
        events.announce(Event.Kind.CONFIRMED, [case.uuid])

    last_blind = sorted({read.reviewer_id: read for read in reads if read.blind}.values(), key=lambda r: r.pk)
    for code in codes:
        summary = findings.get(code) or CaseFinding(case=case, finding_id=code)
        before = summary.confirmed_label
        _summarise(summary, code, confirmed[code], last_blind, case.reads_required or 1)
        summary.confirmed_since = (summary.confirmed_since or timezone.now()) if confirmed[code] else None
        summary.save()
        if summary.confirmed_label != before:
            changes.note([case])
    _summarise(case, None, confirmed[None], last_blind, case.reads_required or 1)
    case.confirmed_since = (case.confirmed_since or timezone.now()) if confirmed[None] else None
    case.pcr = said[Source.PCR, None].label if (Source.PCR, None) in said else ""
    case.readers = sum(read.kind == Read.Kind.READ for read in current)
    case.save()


def _confirmed(
    case: Case, finding: str | None, said: Mapping[Question, Reference], reads: Sequence[Read]
) -> Reference | None:
    """Return the reference that gives the confirmed answer, or None if there is none.

    An imported answer is ignored if the readers are in dispute, or if it arrived after the first read.
    """
    first = next((said[source, finding] for source in PRECEDENCE if (source, finding) in said), None)
    if first and first.source == Source.IMPORT:
        answers = [read for read in reads if finding in (None, *POSITIVE_CLASSES, *read.findings)]
        imports = case.references.filter(source=Source.IMPORT, finding=finding)
        began = answers[0].created_at if answers else None
        if began and (
            case.disputed
            or not imports.filter(created_at__lte=began).exclude(superseded_at__lte=began).exists()
        ):
            return None
    return first


def _summarise(
    summary: Case | CaseFinding,
    finding: str | None,
    confirmed: Reference | None,
    blind_reads: Sequence[Read],
    required: int,
) -> None:
    summary.confirmed_label = confirmed.label if confirmed else ""
    summary.confirmed_by = confirmed.confirmed_by if confirmed else ""
    summary.blind_label = consensus_of(blind_reads, required, finding).label
    independent = [
        read.findings.get(finding, "") if finding else read.label
        for read in blind_reads
        if read.kind == Read.Kind.READ
    ]
    summary.first_blind_answer, summary.second_blind_answer = [*independent, "", ""][:2]


@dataclass(frozen=True)
class ImportedLabel:
    """An imported label or finding, with the attributes of a `Read` so that a history can list both."""

    label: str
    findings: dict[str, str]
    reviewer: User | None
    created_at: datetime
    superseded_at: datetime | None
    kind = ConfirmedBy.IMPORT
    note = ""
    blind = undone = from_disagreements = False

    @classmethod
    def of(cls, reference: Reference) -> "ImportedLabel":
        code = reference.finding_id
        label, findings = ("", {code: reference.label}) if code else (reference.label, {})
        return cls(label, findings, reference.user, reference.created_at, reference.superseded_at)


def history(case: Case) -> list[Read | ImportedLabel]:
    """Return the case's reads and imported labels, oldest first.

    If the case's result is hidden from the user, return nothing, unless the case is disputed. An adjudicator
    needs its current reads, so those are returned.
    """
    reads = case.reads.select_related("reviewer")
    if not case.disclosed:
        return list(reads.current()) if case.disputed else []
    imports = case.references.filter(source=Source.IMPORT).select_related("user")
    entries: list[Read | ImportedLabel] = [*reads, *map(ImportedLabel.of, imports)]
    return sorted(entries, key=lambda entry: entry.created_at)
