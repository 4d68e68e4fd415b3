"""Reproduces four tuberculosis models' published figures with one validation of imported labels and scores.

The sheet is qin_2022.csv, from Qin et al., PLOS Digital Health 2022 (doi 10.1371/journal.pdig.0000067).
It has no images, so each of its rows is imported onto a stand-in case.
"""

import argparse
import csv
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import common

AUC_TOLERANCE = 0.001
SPECIFICITY_TOLERANCE = 0.001


class Published(NamedTuple):
    column: str
    auc: tuple[float, float, float]
    """The AUC and the bounds of its 95% interval."""
    specificity: float
    """The specificity at 90% sensitivity."""


MODELS = {
    "CAD4TB 6": Published("CAD4TBv6", (0.823, 0.816, 0.830), 0.602),
    "CAD4TB 7": Published("CAD4TBv7", (0.903, 0.897, 0.908), 0.726),
    "qXR 2": Published("qXRv2", (0.872, 0.866, 0.878), 0.672),
    "qXR 3": Published("qXRv3", (0.906, 0.901, 0.911), 0.738),
}


def add_stand_ins(sheet: str) -> None:
    """Create a patient and a scored case without files for each row. This runs inside the site."""
    from django.db import transaction
    from django.db.models import OuterRef, Subquery

    from classifier.models import Case, ModelVersion, Patient, Prediction

    with Path(sheet).open(encoding="utf-8") as file:
        rows = list(enumerate(csv.DictReader(file), 1))
    result = {"label": "normal", "p_normal": 1, "p_pneumonia": 0, "p_covid19": 0, "uncertain": False}
    with transaction.atomic():
        version = ModelVersion.objects.get(active=True)
        Patient.objects.bulk_create(Patient(key) for key, _ in rows)
        cases = Case.objects.bulk_create(
            Case(
                sha256=f"{key:064x}", status="scored", patient_key=key, accession=row["case"], sex=row["sex"]
            )
            for key, row in rows
        )
        Prediction.objects.bulk_create(Prediction(case=case, version=version, **result) for case in cases)
        Case.objects.update(result=Subquery(Prediction.objects.filter(case=OuterRef("pk")).values("pk")))


@contextmanager
def step(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{name:32} {time.perf_counter() - started:5.1f} s", flush=True)


def measure(sheet: Path, stack: str) -> list[dict[str, Any]]:
    """Return each model's figures from the frozen report."""
    with common.fresh_site(stack, PYTHONPATH=str(common.servers.ROOT)) as site:
        with step("Setting up the site"):
            api = site.api()
            site.query("from classifier.services.site.installation import *\ninstall_shipped_model()")
        with step("Making the stand-in cases"):
            site.query(f"from benchmarks.vendors import add_stand_ins\nadd_stand_ins({str(sheet)!r})")
        key = ("--column", "accession=case")
        with step("Importing the labels"):
            site.run("import_labels", sheet, *key, "--column", "tuberculosis=xpert_positive")
        for name, published in MODELS.items():
            with step(f"Importing {name}"):
                scale = ("--target", "tuberculosis", "--threshold", "50", "--out-of", "100")
                scores = ("--column", f"score={published.column}")
                site.run("import_scores", sheet, "--name", name, *scale, *key, *scores)
        site.serve("--no-worker")

        def post(path: str, **given: Any) -> Any:
            reply = api.post(path, json=given)
            assert reply.ok, reply.text
            return reply.json()

        with step("Planning and starting"):
            plan = {"targets": ["tuberculosis"], "versions": list(MODELS), "reference": "import"}
            validation = post("validations/", name="Qin et al. 2022", **plan)["id"]
            post(f"validations/{validation}/start/")
        with step("Freezing the report"):
            report = post(f"validations/{validation}/freeze/")["id"]
        return list(api.json(f"reports/{report}/")["figures"]["models"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="the path of qin_2022.csv")
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    options = parser.parse_args()
    models, differing = {each["name"]: each for each in measure(options.sheet.resolve(), options.stack)}, []
    print(f"\n{'Model':10}{'Images':8}{'AUC':27}{'Published':24}{'Specificity':13}Published")
    for name, published in MODELS.items():
        interval = models[name]["roc"]["auc_interval"]
        auc = [interval[bound] for bound in ("value", "low", "high")]
        specificity = models[name]["at_90_sensitivity"]["specificity"]["value"]
        ours = "{:.4f} ({:.4f} to {:.4f})".format(*auc)
        theirs = "{:.3f} ({:.3f} to {:.3f})".format(*published.auc)
        print(
            f"{name:10}{interval['n']:<8,}{ours:27}{theirs:24}{specificity:<13.2%}{published.specificity:.1%}"
        )
        auc_error = max(abs(found - wanted) for found, wanted in zip(auc, published.auc, strict=True))
        if auc_error > AUC_TOLERANCE or abs(specificity - published.specificity) > SPECIFICITY_TOLERANCE:
            differing.append(name)
    if differing:
        sys.exit(f"These models differ from the published figures: {', '.join(differing)}.")


if __name__ == "__main__":
    main()
