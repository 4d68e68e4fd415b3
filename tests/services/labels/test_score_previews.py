"""What a score sheet's preview shows and asks, and results that are not numbers."""

import pytest
from django.core.management import CommandError, call_command

from classifier.models import Score
from tests.services.labels.scores import fields, other, preview, send, stored
from tests.services.labels.sheets import effects, form_of
from tests.support import records

SHEET = "accession,score\nA,87.5\nB,4.25\nC,35\nD,-2\nTotal,124.75\n"
IN_WORDS = "3 scores from 4.25 to 87.5 out of 100. Positive at the threshold 35: 2 of 3."


@pytest.fixture
def cases(site):
    return [records.scored(accession=accession) for accession in "ABCD"]


def test_the_api_summarises_the_scores_on_their_own_scale(cases, reviewer):
    reply = preview(reviewer, SHEET, out_of=100, threshold=35).json()

    (summary,) = reply["summaries"]
    assert summary.pop("examples")[1] == {"row": 3, "result": "4.25 of 100", "positive": False}
    assert summary == {
        **{"code": "effusion", "out_of": 100, "threshold": 35, "lowest": 4.25, "highest": 87.5},
        **{"results": 3, "positive": 2, "suspected": 0, "failed": 1},
    }
    assert (reply["rows"][3]["scores"], reply["rows"][3]["answers"]) == ([None], ["failed"])


def test_three_probabilities_are_summarised_by_class(cases, reviewer):
    sheet = "accession,p_normal,p_pneumonia,p_covid19\nA,0.9,0.1,0\nB,0.1,0.2,0.7\nC,0.8,0.1,0.1\n"

    summaries = preview(reviewer, sheet, target="").json()["summaries"]

    assert [(each["highest"], each["positive"]) for each in summaries] == [(0.9, 2), (0.2, 0), (0.7, 1)]


def test_the_command_asks_for_a_threshold_and_then_shows_the_scores(cases, tmp_path, capsys):
    (sheet := tmp_path / "scores.csv").write_text(SHEET)
    command = ("import_scores", sheet, "--name=Other", "--target=effusion", "--out-of=100")

    with pytest.raises(CommandError, match=r"give a threshold.* from 4\.25 to 87\.5"):
        call_command(*command)
    call_command(*command, "--threshold=35", "--preview")

    output = capsys.readouterr().out
    assert IN_WORDS in output
    assert "Row 2: 87.5 of 100 (positive)" in output
    assert not Score.objects.exists()


def test_the_page_shows_the_range_and_imports_only_with_a_threshold(cases, reviewer):
    url = reviewer.post("/models/scores/", fields(SHEET, out_of=100)).url
    page = reviewer.get(url)
    assert "give a threshold" in page.text
    assert "3 scores from 4.25 to 87.5 out of 100." in page.text
    reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]})
    assert not Score.objects.exists()

    page = reviewer.post(url, form_of(page) | {"threshold-effusion": 35}, follow=True)
    assert IN_WORDS in page.text
    reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]})

    assert stored("value", "answer", "positive", "detail") == [
        (0.875, "", True, "87.5 of 100"),
        (0.0425, "", False, "4.25 of 100"),
        (0.35, "", True, "35 of 100"),
        (None, "failed", None, "Error code -2"),
    ]


def test_the_page_needs_a_doubtful_scale_to_be_confirmed_for_the_numbers_that_it_shows(cases, reviewer):
    url = reviewer.post("/models/scores/", fields("accession,score\nA,0.9\n", out_of=100, threshold=35)).url
    page = reviewer.get(url)
    assert ("all lie between 0 and 1" in page.text, page.context["to_write"]) == (True, 0)

    page = reviewer.post(url, form_of(page) | {"confirm_scale": "on"}, follow=True)
    assert page.context["to_write"] == 1
    page = reviewer.post(url, form_of(page) | {"threshold-effusion": 0.5}, follow=True)
    assert page.context["to_write"] == 0
    assert "between 0 and the highest" in reviewer.post(url, form_of(page) | {"out_of": 0.1}).text


@pytest.mark.parametrize(
    ("scores", "out_of", "threshold", "cause", "first"),
    [
        (["0.9", "0.1"], 100, 35, "all lie between 0 and 1", 0.009),
        (["0.9", "0.1", "-1"], 100, 0.5, "all lie between 0 and 1", 0.009),
        (["90", "10"], 100, 0.5, "50% is a threshold of 50", 0.9),
        (["90%", "10%"], 100, 0.35, "35% is a threshold of 35", 0.9),
        (["0.8", "90"], 1, 0.5, "run from 0.8 to 90", 0.8),
        (["0.8", "-0.4"], 1, 0.5, "run from -0.4 to 0.8", 0.8),
        (["1", "-1"], 1, 0.5, "stored as the model's failures", 1),
        (["7", "2", *["1"] * 18], 100, 50, "the highest score is 7", 0.07),
    ],
)
def test_a_doubtful_scale_is_refused_until_it_is_confirmed(
    cases, reviewer, scores, out_of, threshold, cause, first
):
    sheet = "accession,score\n" + "".join(f"{chr(65 + place)},{each}\n" for place, each in enumerate(scores))
    sheet += "Sum,99\n"

    refused = preview(reviewer, sheet, out_of=out_of, threshold=threshold)
    assert (refused.status_code, cause in refused.text) == (400, True)

    send(reviewer, sheet, out_of=out_of, threshold=threshold, confirm_scale=True)
    assert stored("value")[0] == first


def test_a_score_replaces_a_failure_and_a_failure_never_replaces_a_score(cases, reviewer):
    send(reviewer, "accession,score\nA,-1\nB,0.2\nC,-3.0\nD,error\nD,0.7\n", threshold=0.5)

    again = send(reviewer, "accession,score\nA,0.9\nB,\N{MINUS SIGN}1\nC,-3\n")

    assert effects(again) == ["change", "ignored", "same"]
    assert stored("value", "answer") == [(0.9, ""), (0.2, ""), (None, "failed"), (0.7, "")]


def test_a_blind_reader_does_not_learn_that_the_model_failed(cases, reviewer, colleague):
    send(reviewer, "accession,score\nA,-1\nB,0.2\n", threshold=0.5)

    rows = send(colleague, "accession,score\nA,0.9\nC,0.9\n")["rows"]

    assert [(row["effect"], row["message"]) for row in rows] == [("new", "")] * 2
    assert stored("value") == [0.9, 0.2, 0.9]


@pytest.mark.parametrize(
    "sheet",
    [
        "accession,effusion,nodule\nA,Yes,no\nB,suspected,no\nC,negative,yes\nD,,\nTotal,2,1\n",
        "accession,effusion,score\nA,no,yes\nB,no,Suspected\nC,yes,no\n",
        "accession,finding,score\nA,Effusion,TRUE\nA,Nodule,4\nB,Effusion,doubt\nC,Effusion,absent\n",
    ],
)
def test_answers_without_numbers_need_no_threshold(cases, reviewer, sheet):
    for case in cases:
        records.import_findings(case, effusion=case.accession == "A")

    send(reviewer, sheet)

    assert stored("value", "answer", "positive") == [
        (None, "present", True),
        (None, "suspected", True),
        (None, "absent", False),
    ]
    assert other().thresholds == {"effusion": None}
    figures = reviewer.json("metrics/", version="Other")
    assert (figures["sensitivity"]["value"], figures["specificity"]["value"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("sheet", "given", "cause"),
    [
        ("accession,effusion,Acme\nA,yes,87\nB,no,3\n", {}, "could be a reference"),
        ("accession,effusion,Acme\nA,yes,no\nB,no,no\n", {}, "could be a reference"),
        ("accession,effusion,Acme\nA,1,0.8\nB,0,0.3\nC,1,0.6\nTotal,2,\n", {"threshold": 0.5}, "a reference"),
        ("accession,effusion\nA,yes\nB,no\n", {"threshold": 0.5}, "a threshold cannot apply"),
        ("accession,effusion\nA,1\nB,0\n", {}, "give a threshold"),
        ("accession,effusion\nA,-1\n", {}, "has no numbers"),
    ],
)
def test_a_reference_is_not_taken_for_the_models_answers(cases, reviewer, sheet, given, cause):
    refused = preview(reviewer, sheet, **given)

    assert (refused.status_code, cause in refused.text) == (400, True)


def test_a_finding_has_either_numbers_or_answers(cases, reviewer):
    send(reviewer, "accession,effusion,age\nA,yes,60\n", columns='{"effusion": "effusion"}')
    send(reviewer, "accession,nodule\nA,0.4\n", target="nodule", threshold=0.5)

    assert "imported without numbers" in preview(reviewer, "accession,score\nB,0.4\n").text
    assert "gives no numbers" in preview(reviewer, "accession,score\nB,0.4\n", threshold=0.5).text
    assert "new name" in preview(reviewer, "accession,score\nB,yes\n", target="nodule").text
    assert effects(send(reviewer, "accession,score\nB,+\nC,-\nD,-1\n")) == ["new", "problem", "problem"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("percent_cells.xlsx", [(0.875, True), (0.0425, False), (0.35, True), (1, True)]),
        ("long_findings.csv", [(0.875, True), (1, True)]),
        ("series_uid.csv", [(0.875, True), (0.0425, False), (0.35, True), (1, True)]),
        ("total_row.csv", [(0.875, True), (0.0425, False), (0.35, True), (0.999, True)]),
    ],
)
def test_the_reported_sheets(shared, reviewer, worker, name, expected):
    folder = shared / "reported" / "network"
    for path in sorted((folder / "score_films").iterdir()):
        records.upload(reviewer, path.read_bytes(), path.name)
    records.work(worker)

    options = ("--name=Other", "--target=pneumonia", "--out-of=100", "--threshold=35")
    call_command("import_scores", folder / name, *options)

    assert stored("value", "positive") == expected
