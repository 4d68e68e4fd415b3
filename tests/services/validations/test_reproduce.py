import random

import pytest

from classifier.labels import LABELS
from tests.support import records
from tests.support.reproducing import assert_reproduced
from tests.support.validations import answer, call, export, started


@pytest.mark.slow
@pytest.mark.parametrize(
    ("targets", "reference", "comparisons"),
    [(["pneumonia"], "readers", 5), (["covid19"], "import", 5), (["effusion", "pneumonia"], "readers", 7)],
)
def test_the_script_gives_the_reports_figures(
    admin, reviewer, colleague, tmp_path, targets, reference, comparisons
):
    dice, cases = random.Random(1), {}
    other = records.version() and records.vendor("Other 2.0", **dict.fromkeys(targets, 0.5))

    def mostly(label):
        return (
            label if dice.random() < 0.7 else dice.choice([*LABELS, *LABELS, "other_finding", "unreadable"])
        )

    def as_asked(label):
        if "effusion" not in targets or label == "unreadable":
            return {"label": label}
        return {
            "findings": {
                "effusion": label in ("pneumonia", "other_finding"),
                "pneumonia": label in LABELS[1:],
            }
        }

    for number in range(30):
        truth = LABELS[number % 3]
        called = called if (called := mostly(truth)) in LABELS else "normal"
        case = records.scored(called, truth, dice.uniform(0.4, 1), {"patient_key": dice.randrange(18)})
        cases[case] = truth
        if number >= 3:
            records.score(case, other, **{code: round(dice.random(), 1) for code in targets})
    plan = {"versions": ["first", "Other 2.0"], "targets": targets, "reference": reference}
    validation = started(admin, [reviewer, colleague], [admin], **plan)
    for case, truth in cases.items():
        for reader in (reviewer, colleague):
            answer(reader, validation, case, **as_asked(mostly(truth)))
        answer(admin, validation, case, **as_asked(truth), note="Plainly", status=[204, 409])
    call(reviewer, validation, "undo", case=str(case.uuid))
    call(admin, validation, "exclude", case=str(case.uuid), reason="A test image")
    call(admin, validation, "finish")
    report = call(admin, validation, "freeze")["figures"]
    (sheet := tmp_path / "export.csv").write_bytes(export(admin, validation))

    assert b"colleague" not in sheet.read_bytes()
    assert report["models"][-1]["not_scored"] in (2, 3)
    assert any(reader["indeterminate"]["no_result"] for reader in report["readers"])
    assert (len(report["comparisons"]), len(report["agreement"])) == (comparisons, len(targets))
    assert_reproduced(report, sheet)
