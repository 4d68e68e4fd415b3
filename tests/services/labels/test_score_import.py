import pytest
from django.core.management import CommandError, call_command

from classifier.models import Case, ModelVersion, Score
from tests.services.labels.sheets import effects, form_of
from tests.support import records


def send(person, sheet, apply=True, **model):
    given = {"file": records.file_of(sheet.encode(), "a.csv"), "name": "Other", "target": "pneumonia"} | model
    given.setdefault("threshold", 0.5 if given["target"] == "pneumonia" else None)
    reply = person.post("/api/v1/score-imports/", {name: value for name, value in given.items() if value})
    return (person.post(f"/api/v1/score-imports/{reply.json()['id']}/apply/") if apply else reply).json()


def stored(name="Other"):
    scores = Score.objects.filter(version__name=name).order_by("case", "finding")
    return list(scores.values_list("case__accession", "finding", "value", "positive"))


def thresholds():
    return ModelVersion.objects.get(name="Other").thresholds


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
    ("score", "cause"), [("85", "out of"), ("high", "not a score"), ("-0.2", "not a score"), ("1,234.5", "")]
)
def test_a_score_that_is_not_one_is_a_problem(reviewer, score, cause):
    records.scored(accession="A")
    (row,) = send(reviewer, f"accession,score\nA,{score}\n")["rows"]
    assert (row["effect"], cause in row["message"]) == ("problem", True)
    assert ModelVersion.objects.count() == 1


def test_an_ordinary_import_changes_no_score_label_or_active_model(admin, tmp_path):
    case = records.scored(accession="A")
    (sheet := tmp_path / "scores.csv").write_text("accession,score\nA,85\n")
    command = ("import_scores", sheet, "--name", "Other", "--target", "pneumonia", "--out-of", "100")
    for _ in range(2):
        call_command(*command, "--threshold", "50")
    sheet.write_text("accession,score\nA,15\n")
    for again in (command, (*command, "--threshold", "10"), (*command[:3], "first", *command[4:])):
        with pytest.raises(CommandError):
            call_command(*again)

    other = ModelVersion.objects.get(name="Other")
    assert stored("Other") == [("A", "pneumonia", 0.85, True)]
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


SEVERAL = "Accession,Pleural effusion,Air\nA,30,69\nB,,70\n"
SEVERAL_STORED = [
    ("A", "effusion", 0.3, True),
    ("A", "pneumothorax", 0.69, False),
    ("B", "pneumothorax", 0.7, True),
]


@pytest.fixture
def two_cases(site):
    return [records.scored(accession=accession) for accession in "AB"]


def test_the_command_pairs_each_target_with_its_threshold(two_cases, tmp_path):
    (sheet := tmp_path / "scores.csv").write_text(SEVERAL)
    pairs = ("--target", "pneumothorax", "--threshold", "70", "--target", "effusion", "--threshold", "30")

    call_command("import_scores", sheet, "--name=Other", "--out-of=100", "--column=pneumothorax=Air", *pairs)

    assert (stored(), thresholds()) == (SEVERAL_STORED, {"effusion": 0.3, "pneumothorax": 0.7})


def test_the_api_pairs_each_target_with_its_threshold(two_cases, reviewer):
    model = {"target": ["pneumothorax", "effusion"], "threshold": [70, 30], "out_of": 100}

    reply = send(reviewer, SEVERAL, columns='{"pneumothorax": "Air"}', **model)

    assert [row["scores"] for row in reply["rows"]] == [[0.69, 0.3], [0.7, None]]
    assert stored() == SEVERAL_STORED


def test_the_page_imports_several_findings(two_cases, reviewer):
    model = {
        "name": "Other",
        "out_of": 100,
        "target": "effusion",
        "threshold": 30,
        "further": "pneumothorax",
    }
    url = reviewer.post("/models/scores/", {"file": records.file_of(SEVERAL.encode()), **model}).url
    page = reviewer.get(url)
    assert "no column named &#x27;pneumothorax" in page.text

    page = reviewer.post(
        url, form_of(page) | {"finding-pneumothorax": "Air", "threshold-pneumothorax": 70}, follow=True
    )
    reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]})

    assert stored() == SEVERAL_STORED


def test_a_model_gains_a_finding_and_keeps_its_thresholds_and_scores(two_cases, reviewer):
    send(reviewer, "accession,score\nA,0.3\n", target="effusion", threshold="0")
    checksum = ModelVersion.objects.get(name="Other").checksum
    send(reviewer, "accession,nodule\nA,0.3\n", target="nodule", threshold=0.4)

    again = send(reviewer, "accession,effusion\nA,0.9\nB,0.1\n", target="effusion")
    refused = send(reviewer, "accession,nodule\nB,0.3\n", apply=False, target="nodule", threshold=0.2)

    assert effects(again) == ["conflict", "new"]
    assert "already has the threshold 0.4" in refused["detail"]
    assert stored() == [
        ("A", "effusion", 0.3, True),
        ("A", "nodule", 0.3, False),
        ("B", "effusion", 0.1, True),
    ]
    assert thresholds() == {"effusion": 0, "nodule": 0.4}
    assert ModelVersion.objects.get(name="Other").checksum == checksum


def test_a_threshold_that_was_fixed_after_the_preview_is_not_overwritten(two_cases, reviewer):
    waiting = send(reviewer, "accession,score\nB,0.3\n", apply=False, target="nodule", threshold=0.2)
    send(reviewer, "accession,score\nA,0.3\n", target="nodule", threshold=0.4)

    assert reviewer.post(f"/api/v1/score-imports/{waiting['id']}/apply/").status_code == 409
    assert (stored(), thresholds()) == ([("A", "nodule", 0.3, False)], {"nodule": 0.4})


def test_an_import_cannot_take_another_models_title(two_cases, reviewer):
    ModelVersion.objects.update(title="Built-in model 1")

    reply = send(reviewer, "accession,score\nA,0.3\n", apply=False, name="built-in model 1")

    assert "Choose a new name" in reply["detail"]


def test_a_model_cannot_have_both_probabilities_and_scores(two_cases, reviewer):
    send(reviewer, "accession,p_normal,p_pneumonia,p_covid19\nA,0.1,0.2,0.7\n", target="")

    assert "three probabilities" in send(reviewer, "accession,score\nA,0.3\n", apply=False)["detail"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--target=effusion", "--target=nodule", "--threshold=0.5"], "one threshold for each"),
        (["--target=effusion", "--target=effusion"], "given twice"),
        (["--target=fracture"], "not the code of a finding"),
        (["--threshold=0.5"], "needs a target"),
        (["--target=effusion", "--threshold=50"], "between 0 and"),
        (["--target=effusion", "--name=Reader 1"], "for their readers"),
        (["--target=effusion", "--name=reader  12"], "for their readers"),
    ],
)
def test_a_model_that_is_described_wrongly_is_refused(two_cases, tmp_path, options, cause):
    (sheet := tmp_path / "scores.csv").write_text("accession,effusion,nodule\nA,0.1,0.2\n")

    with pytest.raises(CommandError, match=cause):
        call_command("import_scores", sheet, "--name=Other", *options)
