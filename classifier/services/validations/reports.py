"""A validation's frozen report, and its export."""

import hashlib
from dataclasses import asdict

from django.template.loader import render_to_string

from classifier.labels import SIDES
from classifier.models import Action, Case, JobStatus, ModelVersion, Report, User, Validation
from classifier.services.reading import exposure
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock
from classifier.services.shared.snapshot import snapshot
from classifier.services.validations import blinding, conduct, data, plans
from classifier.services.validations.analysis import analyse
from classifier.stats import charts, planning

EXAMPLE = {
    "name": "An example, on the public samples",
    "filters": "samples=true",
    "reference": Validation.Standard.IMPORT,
    "prevalence": 0.6,
    "criteria": [
        {"metric": "sensitivity", "above": 0.6, "expected": 0.85},
        {"metric": "specificity", "above": 0.6, "expected": 0.85},
    ],
}


def freeze(user: User, validation: Validation) -> Report:
    """Closes the validation first, if every film has been read."""
    if blinding.is_blind_to(user, validation):
        raise Refusal(blinding.STILL_BLIND)
    if not (validation.closed_at or (validation.started_at and conduct.is_read(validation))):
        raise Refusal("Not every film has been read. Reassign or exclude the rest, or stop the validation.")
    if validation.backfills.exclude(status=JobStatus.FAILED).exists():
        raise Refusal("A model is still scoring the cohort. Try again in a moment.")
    conduct.close(user, validation)
    blinding.open_results(user, validation)
    with exposure.disclosing_all(user), snapshot():
        films = data.films_of(validation)
        found, amendments = analyse(validation, films), list(validation.amendments.select_related("user"))
    checksums = {
        "plan": validation.locked["checksum"],
        "cohort": validation.locked["cohort_checksum"],
        "export": hashlib.sha256(data.as_csv(validation, films)).hexdigest(),
    }
    context = {
        "validation": validation,
        "analysis": found,
        "left_out": [(name, found.flow[standing]) for standing, name in data.LEFT_OUT.items()],
        "amendments": amendments,
        "earlier": validation.reports.defer("body", "figures").select_related("withdrawal"),
        "checksums": checksums,
        "positive": SIDES[validation.target][1],
        "roc": charts.rocs({model.name: model.roc for model in found.models}, charts.PAPER),
        "planning": planning,
    }
    body = render_to_string("validations/report.html", context)
    figures = asdict(found) | {
        "plan": dict(validation.locked["plan"]),
        "amendments": [{"change": each.change, "reason": each.reason} for each in amendments],
        "checksums": checksums,
    }
    with case_lock():
        report = validation.reports.create(user=user, title=validation.name, body=body, figures=figures)
        report.unconfirmed_cases.set(
            Case.objects.filter(memberships__validation=validation, confirmed_label="")
        )
        audit.record(user, Action.FROZE, detail=f"{report.uuid}, of validation {validation.pk}")
    return report


def export(user: User, validation: Validation) -> bytes:
    blinding.open_results(user, validation)
    with exposure.disclosing_all(user), snapshot():
        films = data.films_of(validation)
    event = audit.record(user, Action.EXPORTED, detail=f"Validation {validation.pk}, pseudonymised")
    audit.add_cases(event, (film.case.uuid for film in films))
    return data.as_csv(validation, films)


def example(user: User, samples: plans.Selection) -> Report:
    """A whole validation of the active model against the samples' published labels."""
    if samples.cases.waiting().exists() or not samples.cases.exists():
        raise Refusal("The samples have not all been loaded and scored yet.")
    versions = [ModelVersion.objects.get(active=True)]
    validation = plans.save(user, Validation(**EXAMPLE), versions, plans.People())
    plans.start(user, validation, samples)
    return freeze(user, validation)
