"""A validation's frozen report, and its export."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from django.template.loader import render_to_string

from classifier.models import Action, JobStatus, ModelVersion, Report, User, Validation
from classifier.services import blinding
from classifier.services.metrics import frozen_exports
from classifier.services.metrics.cohort import Standing
from classifier.services.radiology import spot_checks
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.shared.snapshot import snapshot
from classifier.services.validations import conduct, data, plans, references
from classifier.services.validations.analysis import Analysis, analyse
from classifier.stats import charts

STILL_BLIND = "You are still reading some of these images blind. Finish that first."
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


def open_results(user: User, validation: Validation) -> None:
    """Open a closed validation's results to the user, and record that they have asked to see them."""
    if blinding.is_blind_to(user, validation):
        raise Refusal(STILL_BLIND)
    if not validation.closed_at:
        raise Refusal("Results are shown once the validation is closed.")
    if blinding.matter_to_routine_reading(validation.targets):
        blinding.reveal(user, references.cases_of(validation))


def freeze(user: User, validation: Validation) -> Report:
    """Freeze a report and its export. If every image has been read, close the validation first."""
    if blinding.is_blind_to(user, validation):
        raise Refusal(STILL_BLIND)
    if not (validation.closed_at or (validation.started_at and conduct.is_read(validation))):
        raise Refusal("Not every image has been read. Reassign or exclude the rest, or stop the validation.")
    if validation.backfills.exclude(status=JobStatus.FAILED).exists():
        raise Refusal("A model is still scoring the cohort. Try again in a moment.")
    conduct.close(user, validation)
    open_results(user, validation)
    with snapshot():
        validation.refresh_from_db()
        films, unused = data.films_of(validation), references.unused(validation)
        amendments = list(validation.amendments.select_related("user"))
        analyses = [analyse(validation, each, films[each.code]) for each in validation.findings]
    lines = data.lines_of(films)
    checksums = {
        "plan": validation.locked["checksum"],
        "cohort": validation.locked["cohort_checksum"],
        "export": frozen_exports.sha256_of(data.HEADER, lines),
    }
    context = {
        "validation": validation,
        "findings": [_for_page(validation, each) for each in analyses],
        "versions": validation.versions.defer("manifest").order_by("pk"),
        "amendments": amendments,
        "unused": unused,
        "earlier": validation.reports.defer("body", "figures").select_related("withdrawal"),
        "checksums": checksums,
    }
    figures = _figures(analyses) | {
        "plan": dict(validation.locked["plan"]),
        "amendments": [
            {"change": each.change, "reason": each.reason, "author": each.author} for each in amendments
        ],
        "not_taken_in": str(unused),
        "checksums": checksums,
    }
    if validation.by_report:
        checked = spot_checks.accuracies(*validation.targets)
        figures["extraction"] = {code: asdict(each) for code, each in checked.items()}
    body = render_to_string("validations/report.html", context)
    report = Report(validation=validation, user=user, title=validation.name, body=body, figures=figures)
    frozen_exports.save_with(report, data.HEADER, lines, validation.targets)
    audit.record(user, Action.FROZE, detail=f"{report.uuid}, of validation {validation.pk}")
    return report


def _for_page(validation: Validation, analysis: Analysis) -> dict[str, Any]:
    reasons = data.LEFT_OUT.items()
    return {
        "analysis": analysis,
        "left_out": [
            (name, analysis.flow[standing])
            for standing, name in reasons
            if validation.by_report or standing != Standing.UNCERTAIN
        ],
        "roc": charts.rocs({model.name: model.roc for model in analysis.models}, charts.PAPER),
    }


def _figures(analyses: Sequence[Analysis]) -> dict[str, Any]:
    """Return the figures for the API. Each list covers all findings, and each entry names its `target`."""
    findings = [asdict(each) for each in analyses]
    lists = {
        name: [entry | {"target": each["target"]} for each in findings for entry in each.pop(name)]
        for name in ("models", "readers", "comparisons", "agreement")
    }
    return {"flow": findings[0]["flow"], "findings": findings, **lists}


def export(user: User, validation: Validation) -> Iterable[str]:
    """Return the export of the latest report, or the present rows if no report has been frozen."""
    open_results(user, validation)
    if latest := validation.reports.defer("body", "figures").first():
        return frozen_exports.download(user, latest)
    with snapshot():
        lines = data.lines_of(data.films_of(validation))
    blinding.expose_ids(user, (each.case for each in lines))
    event = audit.record(user, Action.EXPORTED, detail=f"Validation {validation.pk}, pseudonymised")
    audit.add_cases(event, (each.case for each in lines))
    return [data.HEADER, *(each.text for each in lines)]


def example(user: User, samples: plans.Selection) -> Report:
    """Run a whole validation of the active model against the samples' published labels."""
    if samples.cases.waiting().exists() or not samples.cases.exists():
        raise Refusal("The samples have not all been loaded and scored yet.")
    versions = [ModelVersion.objects.get(active=True)]
    validation = plans.save(user, Validation(**EXAMPLE), versions, plans.People())
    plans.start(user, validation, samples)
    return freeze(user, validation)
