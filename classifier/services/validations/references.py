"""Locks a validation's references, so that labels and scores that arrive later cannot change its result."""

from collections import defaultdict
from dataclasses import dataclass

from django.utils import timezone
from more_itertools import chunked

from classifier.models import CaseQuerySet, Member, ModelVersion, Prediction, Score, Validation
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort

MEMBERS_AT_ONCE = 500


def cases_of(validation: Validation) -> CaseQuerySet:
    return blinding.visible_cases(None).filter(pk__in=validation.members.values("case"))


def available(validation: Validation, cases: CaseQuerySet) -> dict[int, dict[str, str]]:
    """Return what the validation's source says now about each of its findings, by case."""
    answers: defaultdict[int, dict[str, str]] = defaultdict(dict)
    if validation.reference != Validation.Standard.READERS:
        selected = blinding.visible_cases(None).filter(pk__in=cases.values("pk"))
        for code in validation.targets:
            answered = Cohort(selected, None, code, validation.reference).cases.exclude(answer="")
            for pk, answer in answered.values_list("pk", "answer"):
                answers[pk][code] = answer
    return dict(answers)


@dataclass(frozen=True)
class Unused:
    """What has arrived or changed since the references were locked."""

    references: dict[int, dict[str, str]]
    """The new references, by member."""
    added: int
    changed: int
    scores: int

    def __bool__(self) -> bool:
        return bool(self.references or self.scores)

    def __str__(self) -> str:
        counts = {"new reference": self.added, "changed reference": self.changed, "new score": self.scores}
        return ", ".join(f"{n:,} {name}{'s' * (n != 1)}" for name, n in counts.items() if n)


def unused(validation: Validation) -> Unused:
    references, added, changed = {}, 0, 0
    if validation.reference != Validation.Standard.READERS:
        now = available(validation, cases_of(validation))
        for pk, case, locked in validation.members.values_list("pk", "case", "reference"):
            if (answers := now.get(case, {})) != locked:
                references[pk] = answers
                added += len(answers.keys() - locked.keys())
                changed += sum(answers.get(code) != answer for code, answer in locked.items())
    later = {
        "version__in": validation.versions.filter(origin=ModelVersion.Origin.IMPORTED),
        "case__memberships__validation": validation,
        "created_at__gt": validation.imports_until or timezone.now(),
    }
    scores = Score.objects.filter(finding__in=validation.targets, **later).count()
    return Unused(references, added, changed, scores + Prediction.objects.filter(**later).count())


def lock(validation: Validation, newer: Unused) -> None:
    """Make these the references and scores that count. It needs the case lock."""
    alike = defaultdict(list)
    for pk, answers in newer.references.items():
        alike[tuple(answers.items())].append(pk)
    for items, keys in alike.items():
        for chunk in chunked(keys, MEMBERS_AT_ONCE):
            Member.objects.filter(pk__in=chunk).update(reference=dict(items))
    validation.imports_until = timezone.now()
    validation.save(update_fields=["imports_until"])
