"""Tests that the same scores give the same results in every sheet layout and number format."""

import random

import pytest

from classifier.sheets.label_sheets import Choices
from classifier.sheets.score_models import OutsideModel, Target
from classifier.sheets.score_sheets import ScoreSheet
from classifier.sheets.tables import BadTable

CODES = ("effusion", "nodule")


def read(lines, out_of=100, codes=CODES, **columns):
    model = OutsideModel("Other", [Target(code, code.title(), 0.35) for code in codes], out_of)
    return ScoreSheet.of("\n".join(lines).encode(), Choices(columns), model)


@pytest.mark.parametrize("seed", range(20))
def test_every_layout_and_notation_gives_the_same_results_and_summary(seed):
    rng = random.Random(seed)
    hundredths = {
        (f"A{image}", code): rng.choice([3500, 3499, rng.randrange(10_001)]) if image else 9000
        for image in range(12)
        for code in CODES
    }
    out_of, divisor, form = rng.choice(
        [(100, 100, "{}"), (100, 100, "{} %"), (1, 100, "{}%"), (1, 1e4, "{:e}")]
    )
    mark = rng.choice(".,")
    cell = {key: form.format(each / divisor).replace(".", mark) for key, each in hundredths.items()}
    wide = [f"A{n};{cell[f'A{n}', 'nodule']};{cell[f'A{n}', 'effusion']}" for n in range(12)]
    long = [f"{image};{code};{text}" for (image, code), text in rng.sample(list(cell.items()), len(cell))]

    for lines in (["accession;nodule;effusion", *wide], ["accession;finding;score", *long, "A1;Mass;7"]):
        sheet = read([*lines, "Total;;999"], out_of)
        found = {
            (row.accession, code): score
            for row in sheet.rows
            for code, score in zip(CODES, row.scores, strict=False)
            if score is not None
        }
        assert found == {key: each / 10_000 for key, each in hundredths.items()}
        assert [each.positive for each in sheet.summaries] == [
            sum(hundredths[key] >= 3500 for key in hundredths if key[1] == code) for code in CODES
        ]


def test_a_number_that_could_have_a_separator_of_thousands_is_a_problem():
    rows = read(["accession;score", "A;1.250", "B;9000", "C;12.500"], 10_000, ["nodule"]).rows

    assert "could mean 1250 or 1.25" in rows[0].problem
    assert [row.scores for row in rows[1:]] == [(0.9,), (0.00125,)]


@pytest.mark.parametrize(("heading", "normal"), [("Predicted class", 1), ("label", 3)])
def test_the_confidence_in_a_predicted_label_is_not_taken_for_a_score(heading, normal):
    lines = [f"accession,{heading},score", "A,nodule,90", *(f"B{n},normal,98" for n in range(normal))]

    with pytest.raises(BadTable, match="confidence in that label"):
        read(lines, codes=["nodule"])
    assert read(lines, codes=["nodule"], finding="").rows[1].scores == (0.98,)
    assert read([*lines, "C,normal,2"], codes=["nodule"]).rows[-1].scores == (0.02,)


@pytest.mark.parametrize(("rows", "cause"), [([], "no rows below"), (["A,,50"], "says what each row scores")])
def test_a_sheet_that_names_no_finding_says_so(rows, cause):
    with pytest.raises(BadTable, match=cause):
        read(["accession,finding,score", *rows])
