"""Compares a validation's frozen figures with those from docs/reproduce_validation.py."""

import json
import subprocess
import sys

import pytest

from tests.support.servers import ROOT


def same_share(theirs, ours):
    return ours["value"] is None or theirs | {"n": 0} == pytest.approx(ours | {"n": 0})


def assert_reproduced(report, export_path):
    script = json.loads(
        subprocess.check_output([sys.executable, ROOT / "docs" / "reproduce_validation.py", export_path])
    )
    assert script["export_checksum"] == report["checksums"]["export"]
    findings = script["findings"]
    assert list(findings) == [each["target"] for each in report["findings"]]
    for each in report["findings"]:
        assert findings[each["target"]]["flow"].items() <= each["flow"].items()
    for rater in report["models"] + [each for each in report["readers"] if each["reads"]]:
        theirs = findings[rater["target"]]["raters"][rater["name"]]
        for figure in ("sensitivity", "specificity", "ppv", "npv"):
            assert same_share(theirs[figure], rater["detection"][figure]), (rater["name"], figure)
        for figure, found in theirs["indeterminate_as_wrong"].items():
            assert same_share(found, rater["indeterminate"][figure]), (rater["name"], figure)
    for model in report["models"]:
        theirs = findings[model["target"]]["raters"][model["name"]]
        assert theirs["confusion_matrix"] == model["summary"]["confusion_matrix"]
        assert theirs["kappa"]["value"] == pytest.approx(model["summary"]["kappa"]["value"])
        assert theirs["auc"]["value"] == pytest.approx(model["roc"]["auc"])
        assert same_share(theirs["specificity_at_90"], model["at_90_sensitivity"]["specificity"])
    for pair in report["comparisons"]:
        differences = findings[pair["target"]]["differences"]
        forwards = differences.get(f"{pair['first']} - {pair['second']}")
        backwards = differences.get(f"{pair['second']} - {pair['first']}")
        for figure, found in pair["differences"].items():
            if found["value"] is not None:
                assert found["value"] == pytest.approx(forwards[figure] if forwards else -backwards[figure])
    for pair in report["agreement"]:
        theirs = findings[pair["target"]]["agreement"][f"{pair['first']} - {pair['second']}"]
        assert theirs == pytest.approx(pair["kappa"]["value"])
