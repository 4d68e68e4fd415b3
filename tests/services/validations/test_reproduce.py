import json
import random
import subprocess
import sys

import pytest
from django.core.management import call_command

from classifier.labels import LABELS
from tests.support import records
from tests.support.servers import ROOT
from tests.support.validations import answer, call, started


@pytest.mark.parametrize(("target", "reference"), [("pneumonia", "readers"), ("covid19", "import")])
def test_the_script_gives_the_reports_figures(admin, reviewer, colleague, tmp_path, target, reference):
    dice, cases = random.Random(1), {}

    def mostly(label):
        return label if dice.random() < 0.7 else dice.choice([*LABELS, *LABELS, "unreadable"])

    for number in range(30):
        truth = LABELS[number % 3]
        called = mostly(truth).replace("unreadable", "normal")
        cases[records.scored(called, truth, dice.uniform(0.4, 1), {"patient_key": dice.randrange(18)})] = (
            truth
        )
    sheet = tmp_path / "scores.csv"
    sheet.write_text(
        "\n".join(["case_id,score", *(f"{case.uuid},{dice.random():.1f}" for case in list(cases)[3:])])
    )
    call_command("import_scores", sheet, "--name", "Other 2.0", "--target", target)
    plan = {"versions": ["first", "Other 2.0"], "target": target, "reference": reference}
    validation = started(admin, [reviewer, colleague], [admin], **plan)
    for case, truth in cases.items():
        for reader in (reviewer, colleague):
            answer(reader, validation, case, mostly(truth))
        answer(admin, validation, case, truth, note="Plainly", status=[204, 409])
    call(reviewer, validation, "undo", case=str(case.uuid))
    call(admin, validation, "exclude", case=str(case.uuid), reason="A test film")
    call(admin, validation, "finish")
    report = call(admin, validation, "freeze")["figures"]
    export = admin.get(f"/api/v1/validations/{validation.pk}/export/").content
    sheet.write_bytes(export)

    script = json.loads(
        subprocess.check_output([sys.executable, ROOT / "docs" / "reproduce_validation.py", sheet])
    )

    assert b"colleague" not in export
    assert script["export_checksum"] == report["checksums"]["export"]
    assert script["flow"].items() <= report["flow"].items()
    assert report["models"][1]["not_scored"] in (2, 3)
    for rater in report["models"] + [each for each in report["readers"] if each["reads"]]:
        worked_out = script["raters"][rater["name"]]
        for figure in ("sensitivity", "specificity", "ppv", "npv"):
            assert worked_out[figure] | {"n": 0} == pytest.approx(rater["detection"][figure] | {"n": 0})
    for model in report["models"]:
        worked_out = script["raters"][model["name"]]
        assert worked_out["confusion_matrix"] == model["summary"]["confusion_matrix"]
        assert worked_out["kappa"]["value"] == pytest.approx(model["summary"]["kappa"]["value"])
        assert worked_out["auc"]["value"] == pytest.approx(model["roc"]["auc"])
    assert len(report["comparisons"]) == 5
    for pair in report["comparisons"]:
        forwards, backwards = (
            script["differences"].get(" - ".join(names))
            for names in ((pair["first"], pair["second"]), (pair["second"], pair["first"]))
        )
        for figure, found in pair["differences"].items():
            if found["value"] is not None:
                assert found["value"] == pytest.approx(forwards[figure] if forwards else -backwards[figure])
    assert list(script["agreement"].values()) == pytest.approx(
        [each["kappa"]["value"] for each in report["agreement"]]
    )
