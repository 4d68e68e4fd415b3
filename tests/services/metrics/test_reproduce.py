"""Every figure, for every target and reference, against scikit-learn's on the export."""

import json
import math
import random
import runpy
import sys
from datetime import date

import pytest

from classifier.labels import LABELS, label_of
from classifier.models import Case
from classifier.services.reading import references
from tests.support import records
from tests.support.servers import ROOT

QUERIES = [
    *(
        {"target": target, **blind}
        for target in ("classes", "pneumonia", "covid19")
        for blind in ({}, {"blind": "true"})
    ),
    {"reference": "pcr"},
    {"version": "second", "target": "pneumonia"},
    {"version": "Vendor", "target": "pneumonia"},
    {"target": "effusion"},
    {"target": "effusion", "blind": "true"},
]


def fill(readers):
    dice = random.Random(0)
    for number in range(60):
        truth = dice.choice(LABELS)
        facts = {
            "sex": dice.choice("FM"),
            "age": dice.choice([30, 70]),
            "date": date(2021, dice.choice([1, 4]), 1),
        }
        case = records.scored(truth, facts=facts, patient_id=f"P{number // 2}", site=f"Site {number // 30}")
        case.predictions.all().delete()
        for version in ("second", "first"):
            odds = [dice.random() + 0.6 * (label == truth) for label in LABELS]
            chances = [each / sum(odds) for each in odds]
            fields = {f"p_{label}": chance for label, chance in zip(LABELS, chances, strict=True)}
            result = records.predict(case, label_of(chances), by=records.version(version), **fields)
        Case.objects.filter(pk=case.pk).update(result=result)
        said, effusion = "other_finding" if number % 9 == 1 else truth, truth != "normal" and number % 2 == 0
        if number % 20:
            scores = {"effusion": effusion, "pneumonia": truth != "normal"}
            vendor = records.vendor(effusion=0.5, pneumonia=0.4)
            records.score(
                case, vendor, **{code: 0.7 * dice.random() + 0.3 * is_so for code, is_so in scores.items()}
            )
        if number % 10 == 0:
            references.import_label(None, case, truth)
            records.import_findings(case, effusion=effusion)
        for reader in readers[:2] if number % 10 else []:
            label = said if dice.random() < 0.9 else dice.choice([*LABELS, "other_finding"])
            reader.read(case, label, effusion=label != "normal" and effusion == (dice.random() < 0.95))
        if number % 7 == 0:
            readers[2].get(case.get_absolute_url())
            readers[2].read(case, dice.choice(LABELS), "On second thoughts.")
        if number % 4:
            positive = (truth == "covid19") == (dice.random() < 0.9)
            references.import_reference(None, case, "pcr", "positive" if positive else "negative")
    for label in (*LABELS, "unreadable"):
        references.import_label(None, held := records.stopped("held"), label)
        references.import_reference(None, held, "pcr", "positive")


def value(figure):
    number = figure["value"] if isinstance(figure, dict) else figure
    return math.nan if number is None else number


def equal(ours, theirs):
    return list(map(value, ours)) == pytest.approx(list(map(value, theirs)), nan_ok=True)


@pytest.mark.slow
def test_the_script_gives_every_figure(two_reads, reviewer, colleague, admin, tmp_path, monkeypatch, capsys):
    fill([reviewer, colleague, admin])
    monkeypatch.setattr(sys, "argv", ["reproduce.py", str(export := tmp_path / "export.csv")])

    for query in QUERIES:
        export.write_text(admin.text("/api/v1/export/", query))
        runpy.run_path(str(ROOT / "docs" / "reproduce.py"))
        theirs, ours = json.loads(capsys.readouterr().out), admin.json("metrics/", **query)

        assert ours["n"] > 25
        assert ours["confusion_matrix"] == theirs["confusion_matrix"], query
        names = ("n", "patients", "accuracy", "kappa", "blind_share")
        assert equal([ours[name] for name in names], [theirs[name] for name in names]), query
        assert equal([ours["readers"]["kappa"]], [theirs["reader_kappa"]]), query
        assert equal(ours["held_as_wrong"].values(), theirs["held_as_wrong"].values()), query
        assert (
            ours["held_as_wrong"]["n"] > ours["n"]
            or "blind" in query
            or ours["versions"].keys() == {"Vendor"}
        )
        assert equal([ours["indeterminate"]["accuracy"]], [theirs["accuracy_with_indeterminate_as_wrong"]]), (
            query
        )
        assert ours["other_finding"] in (None, theirs["other_finding"])
        assert ours["other_finding"] is None or sum(ours["other_finding"]) > 1
        for name in ("sensitivity", "specificity", "ppv", "f1"):
            assert equal([each[name] for each in ours["per_class"].values()], theirs[name]), (query, name)
        areas = [each["auc_interval"] for each in admin.json("metrics/curves/", **query)["roc"].values()]
        assert equal(areas, theirs["auc"]), query
        assert all(area["low"] < area["value"] <= area["high"] for area in areas)
        if len(ours["labels"]) == 2:
            expected = [
                *(theirs[name][1] for name in ("sensitivity", "specificity", "ppv")),
                theirs["ppv"][0],
                *theirs["auc"],
            ]
            assert equal(
                [ours[name] for name in ("sensitivity", "specificity", "ppv", "npv", "auc")], expected
            ), query
        breakdown = admin.json("metrics/breakdown/", **query)
        for column, groups in (
            ("month", breakdown["periods"]),
            *((each, breakdown["subgroups"][each]) for each in ("sex", "site")),
        ):
            for group in groups:
                their = theirs["subgroups"][column][group["name"]]
                names = ("kappa", "accuracy", "sensitivity", "specificity")
                assert equal([group[name] for name in names], [their[name] for name in names])
