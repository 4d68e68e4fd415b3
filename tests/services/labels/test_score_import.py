import pytest
from django.core.management import CommandError, call_command

from classifier.models import Case, ModelVersion, Prediction
from tests.support import records


def send(person, sheet, apply=True, **model):
    given = {"file": records.file_of(sheet.encode(), "a.csv"), "name": "Other", "target": "pneumonia"} | model
    reply = person.post("/api/v1/score-imports/", {name: value for name, value in given.items() if value})
    return (person.post(f"/api/v1/score-imports/{reply.json()['id']}/apply/") if apply else reply).json()


def test_an_outside_model_is_measured_on_its_target_and_what_it_lacks_is_counted(reviewer):
    for number, label in enumerate(("normal", "pneumonia", "covid19", "covid19")):
        records.scored(confirmed=label, accession=f"A{number}")
    send(reviewer, "Accession;Score\nA0;0,30\nA1;29%\nA2;9E-1\nA3;\n", target="covid19", threshold=0.3)
    found = reviewer.json("metrics/", version="Other")

    assert (found["labels"], found["confusion_matrix"]) == (["not_covid19", "covid19"], [[1, 1], [0, 1]])
    assert (found["left_out"]["not_scored"], found["auc"]["value"]) == (1, 1)
    assert reviewer.get("/api/v1/metrics/", {"version": "Other", "target": "pneumonia"}).status_code == 400
    listed = reviewer.json("cases/", version="Other", order="oldest")["results"]
    assert [case["prediction"]["label"] for case in listed] == ["covid19", "not_covid19", "covid19"]
    for page in (
        "/models/",
        ModelVersion.objects.get(name="Other").get_absolute_url(),
        "/dashboard/?version=Other",
    ):
        assert "Other" in reviewer.text(page)


def test_three_probabilities_give_three_classes(reviewer):
    records.scored(confirmed="covid19", accession="A")
    send(reviewer, "accession,p_normal,p_pneumonia,p_covid19\nA,0.1,0.2,\uff10\uff0e\uff17\n", target="")
    assert reviewer.json("metrics/", version="Other")["confusion_matrix"][2] == [0, 0, 1]


@pytest.mark.parametrize(
    ("score", "cause"), [("85", "out of"), ("high", "no score"), ("-0.2", "no score"), ("1,234.5", "")]
)
def test_a_score_that_is_not_one_is_a_problem(reviewer, score, cause):
    records.scored(accession="A")
    (row,) = send(reviewer, f"accession,score\nA,{score}\n")["rows"]
    assert (row["effect"], cause in row["message"]) == ("problem", True)
    assert ModelVersion.objects.count() == 1


def test_scores_are_never_changed_and_never_a_label_or_the_scorer(admin, tmp_path):
    case = records.scored(accession="A")
    (sheet := tmp_path / "scores.csv").write_text("accession,score\nA,85\n")
    command = ("import_scores", sheet, "--name", "Other", "--target", "pneumonia", "--out-of", "100")
    for _ in range(2):
        call_command(*command)
    sheet.write_text("accession,score\nA,15\n")
    for again in (command, (*command, "--threshold", "10"), (*command[:3], "first", *command[4:])):
        with pytest.raises(CommandError):
            call_command(*again)

    other = ModelVersion.objects.get(name="Other")
    assert Prediction.objects.get(version=other).p_abnormal == 0.85
    assert (Case.objects.get().confirmed_label, Case.objects.get().result) == ("", case.result)
    for step in ("activate", "score-past"):
        assert admin.post(f"/api/v1/models/{other.pk}/{step}/").status_code == 409


def test_imported_scores_are_covered_by_blinding(reviewer, colleague):
    case = records.scored(accession="A")
    send(reviewer, "accession,score\nA,0.9\n")

    assert colleague.json("cases/", version="Other")["results"][0]["prediction"] is None
    guesses = [
        send(colleague, f"accession,score\nA,{guess}\n", apply=False)["rows"][0] for guess in (0.9, 0.1)
    ]
    assert len({(row["effect"], row["message"]) for row in guesses}) == 1
    assert [person.read(case, "normal").json()["blind"] for person in (colleague, reviewer)] == [True, False]
