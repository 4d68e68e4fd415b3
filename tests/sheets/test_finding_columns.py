import pytest

from classifier.imaging.limits import Limits
from classifier.sheets.label_sheets import Choices, Sheet
from classifier.sheets.score_models import OutsideModel, Target
from classifier.sheets.score_sheets import ScoreSheet
from classifier.sheets.tables import BadTable
from classifier.training.examples import read_examples
from tests.support.films import write_folder

NAMES = {"pneumonia": "Pneumonia", "covid19": "COVID-19", "effusion": "Pleural effusion", "nodule": "Nodule"}


def read(*lines, **choices):
    return Sheet.read("\n".join(lines).encode(), Choices(**choices), findings=NAMES)


def scores(targets, *lines, **columns):
    model = OutsideModel("Other", [Target(code, NAMES[code], 0.5) for code in targets])
    return ScoreSheet.of("\n".join(lines).encode(), Choices(columns), model).rows


def test_a_finding_is_named_by_its_code_or_name_and_an_empty_cell_is_unknown():
    sheet = read("Audit;of;May;2026", "File;Pleural Effusion;NODULE", "a;yes;0", "b;;1.0", "c;;")

    assert [row.findings for row in sheet.rows] == [
        {"effusion": "present", "nodule": "absent"},
        {"nodule": "present"},
        {},
    ]


def test_a_hedge_waits_for_a_meaning_which_can_differ_between_findings():
    lines = "file,effusion,nodule", "a,-1,-1"
    sheet = read(*lines)
    assert (sheet.rows[0].findings, sheet.unclear["nodule"]) == ({}, {"-1": 1})
    assert sheet.rows[0].problem.startswith("Pleural effusion: '-1'")

    words = {"findings": {"-1": "present"}, "nodule": {"-1": "nothing"}}
    assert read(*lines, words=words).rows[0].findings == {"effusion": "present"}


@pytest.mark.parametrize("word", ["No pneumonia", "no_pneumonia", "non-pneumonia"])
def test_no_pneumonia_answers_that_finding_and_gives_no_label(word):
    (row,) = read("file,label", f"a,{word}").rows

    assert (row.problem, row.label, row.findings) == ("", "", {"pneumonia": "absent"})


@pytest.mark.parametrize(
    "line", ["a,No pneumonia,yes,", "a,No pneumonia,,yes", "a,,0,1", "a,no pneumonia?,,"]
)
def test_a_row_that_both_denies_and_allows_pneumonia_is_a_problem(line):
    (row,) = read("file,label,pneumonia,covid19", line).rows

    assert (bool(row.problem), row.findings) == (True, {})


def test_a_models_probabilities_under_a_findings_name_are_not_answers():
    sheet = read("file,ground truth,pneumonia,covid19", "a,normal,0.12,3%", "b,covid,0.8,1", "c,covid,1,0.93")

    assert sheet.ignored == ["pneumonia", "covid19"]
    assert [row.label for row in sheet.rows] == ["normal", "covid19", "covid19"]


def test_a_label_that_names_a_finding_does_not_make_its_row_the_header():
    sheet = read("Bild,Befund", "a,pneumonia", columns={"file_name": "Bild", "label": "Befund"})

    assert [(row.file_name, row.label) for row in sheet.rows] == [("a", "pneumonia")]


@pytest.mark.parametrize("heading", ["score", "effusion", "Pleural Effusion", "Effusion score"])
def test_the_headings_of_a_single_score(heading):
    assert scores(["effusion"], f"file,nodule,{heading}", "a,0.9,0.2")[0].scores == (0.2,)


def test_a_findings_column_beside_a_score_is_passed_over_only_if_it_holds_yes_and_no():
    assert scores(["effusion"], "file,effusion,score", "a,1,0.2")[0].scores == (0.2,)

    lines = "file,effusion,score", "a,0.9,0.2"
    with pytest.raises(BadTable, match="could both be"):
        scores(["effusion"], *lines)
    assert scores(["effusion"], *lines, effusion="effusion")[0].scores == (0.9,)
    assert scores(["effusion"], *lines, score="score")[0].scores == (0.2,)


def test_several_findings_each_need_a_column_and_a_bad_score_names_its_finding():
    with pytest.raises(BadTable, match="no column named 'nodule'"):
        scores(["effusion", "nodule"], "file,effusion,score", "a,0.9,0.2")

    (row,) = scores(["effusion", "nodule"], "file,effusion,nodule", "a,0.9,high")
    assert (row.scores, row.problem[:14]) == ((), "Nodule: 'high'")


def test_training_ignores_findings_and_uids_and_names_the_rows_that_have_no_class(tmp_path, capsys):
    rows = ["normal/0.png,normal,maybe,1.2", "normal/1.png,No pneumonia,,1.3"]
    manifest = write_folder(tmp_path, 2) / "manifest.csv"
    manifest.write_text("\n".join(["file,label,pneumonia,study_uid", *rows]))

    assert [each.name for each in read_examples(manifest, Limits())] == ["normal/0.png"]
    said = capsys.readouterr().err
    assert ("Ignored: 'pneumonia', 'study_uid'" in said, "label are left out: 3." in said) == (True, True)


def test_a_tick_in_utf_8_is_not_read_as_windows_text():
    rows = read("Accession,effusion", "A001,✓", "A002,no").rows

    assert [row.findings["effusion"] for row in rows] == ["present", "absent"]


@pytest.mark.parametrize(
    "lines",
    [
        ("file,label,normal,pneumonia,covid19", "a,covid,0,0,1", "b,normal,1,0,0"),
        ("file,label,effusion", "a,covid,left", "b,normal,-"),
        ("patient_id,date,Study Instance UID,label", "P1,2021-03-14,,covid", "P2,2021-03-15,,normal"),
    ],
)
def test_columns_that_hold_no_answers_do_not_cost_a_sheet_its_labels(lines):
    rows = read(*lines).rows

    assert [(row.problem, row.label, row.findings) for row in rows] == [
        ("", "covid19", {}),
        ("", "normal", {}),
    ]


@pytest.mark.parametrize("beside", ["", "left lower", "1"])
def test_a_score_column_is_preferred_to_a_findings_column_without_scores(beside):
    (row,) = scores(["pneumonia"], "file,score,pneumonia", f"a,0.25,{beside}")

    assert row.scores == (0.25,)
