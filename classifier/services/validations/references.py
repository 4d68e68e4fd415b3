"""Locks a validation's references, so that later labels, scores and corrections cannot change its result."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from django.db.models import OuterRef, Subquery
from django.template.defaultfilters import pluralize
from django.utils import timezone
from more_itertools import chunked

from classifier.models import (
    Case,
    CaseQuerySet,
    CohortCase,
    ModelVersion,
    Prediction,
    Score,
    Status,
    Validation,
)
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort, Standing
from classifier.services.vendors import mapping

MEMBERS_AT_ONCE = 500


def cases_of(validation: Validation) -> CaseQuerySet:
    return blinding.visible_cases(None).filter(pk__in=validation.members.values("case"))


def available(validation: Validation, cases: CaseQuerySet) -> dict[int, dict[str, str]]:
    """Return the current answers from the validation's reference source, by case and then by finding."""
    answers: defaultdict[int, dict[str, str]] = defaultdict(dict)
    if not validation.by_readers:
        selected = blinding.visible_cases(None).filter(pk__in=cases.values("pk"))
        for code in validation.targets:
            answered = Cohort(selected, None, code, validation.reference).cases.exclude(answer="")
            for pk, answer in answered.values_list("pk", "answer"):
                answers[pk][code] = answer
    return dict(answers)


def models_for(validation: Validation, finding: str) -> list[ModelVersion]:
    """Return the validation's models that had scores for this finding when its references were locked."""
    versions = validation.versions.defer("manifest").order_by("pk")
    return [each for each in versions if finding in validation.model_findings[each.key]]


@dataclass(frozen=True)
class Unused:
    """What has arrived or changed since the references were locked."""

    members: list[CohortCase]
    """The cohort cases that have changed, as unsaved instances that hold the new values."""
    counts: Counter[str]

    def __bool__(self) -> bool:
        return self.counts.total() > 0

    def __str__(self) -> str:
        return ", ".join(
            f"{count:,} {name}{pluralize(count)}" for name, count in self.counts.items() if count
        )


def _left_out(validation: Validation) -> dict[int, dict[str, str]]:
    """Return the reasons why models' results would not be counted, by case and then by model."""
    reasons: defaultdict[int, dict[str, str]] = defaultdict(dict)
    cases = cases_of(validation).values_list("pk", flat=True)
    for version in validation.versions.defer("manifest"):
        for pk in cases.exclude(status=Status.SCORED) if version.kind.scores_images else []:
            reasons[pk][version.key] = Standing.NOT_SCORED.value
        for pk in cases.filter(patient__in=version.trained_patients.values("patient_key")):
            reasons[pk][version.key] = Standing.TRAINED_ON.value
    return reasons


def unused(validation: Validation) -> Unused:
    names = ("new reference", "changed reference", "new score", "changed patient", "changed scoring status")
    counts, members = Counter(dict.fromkeys(names, 0)), []
    answers, left_out = available(validation, cases_of(validation)), _left_out(validation)
    locked = validation.members.values_list(
        "pk", "case", "reference", "left_out", "patient_key", "case__patient_key"
    )
    for pk, case, reference, reasons, patient, patient_now in locked:
        now = reference if validation.by_readers else answers.get(case, {})
        if (now, left_out[case], patient_now) != (reference, reasons, patient):
            members.append(CohortCase(pk=pk, reference=now, left_out=left_out[case]))
            counts["new reference"] += len(now.keys() - reference.keys())
            counts["changed reference"] += sum(now.get(code) != answer for code, answer in reference.items())
            counts["changed patient"] += patient_now != patient
            counts["changed scoring status"] += patient_now == patient and left_out[case] != reasons
    later = {
        "version__in": validation.versions.whose_kind(scores_images=False),
        "case__memberships__validation": validation,
        "created_at__gt": validation.imports_until or timezone.now(),
    }
    scores = Score.objects.filter(finding__in=validation.targets, **later), Prediction.objects.filter(**later)
    counts["new score"] = sum(each.count() for each in scores)
    return Unused(members, counts)


def lock(validation: Validation, newer: Unused) -> None:
    """Lock the current references, patients and scores as the ones that the validation uses.

    The caller must hold the case lock.
    """
    mapping.check_applied(validation.versions.all())
    alike = defaultdict(list)
    for member in newer.members:
        alike[tuple(member.reference.items()), tuple(member.left_out.items())].append(member.pk)
    patient = Subquery(Case.objects.filter(pk=OuterRef("case")).values("patient_key"))
    for (reference, left_out), keys in alike.items():
        for chunk in chunked(keys, MEMBERS_AT_ONCE):
            CohortCase.objects.filter(pk__in=chunk).update(
                reference=dict(reference), left_out=dict(left_out), patient_key=patient
            )
    validation.imports_until = timezone.now()
    validation.model_findings = {each.key: each.findings for each in validation.versions.defer("manifest")}
    validation.save(update_fields=["imports_until", "model_findings"])
