"""Percentages, one row per finding, totals and UID keys, through the command, the page and the API."""

import io

import openpyxl
import pytest
from django.core.management import CommandError, call_command

from classifier.models import Score
from classifier.services.labels.sheet_import import label_table
from tests.services.labels.sheets import effects, form_of
from tests.support import records


@pytest.fixture(autouse=True)
def images(site):
    for number, accession in enumerate("AB", 1):
        records.scored(accession=accession, facts={"study_uid": f"1.{number}", "series_uid": f"2.{number}"})


def workbook(*cells):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    sheet.append(["Accession", "Score"])
    for accession, (value, number_format) in zip("AB", cells, strict=True):
        sheet.append([accession, value])
        sheet.cell(sheet.max_row, 2).number_format = number_format
    book.save(saved)
    return saved.getvalue()


def stored():
    scores = Score.objects.filter(version__name="Other").order_by("case", "finding")
    return list(scores.values_list("case__accession", "finding", "value"))


def fields(data, **given):
    file = records.file_of(data if isinstance(data, bytes) else data.encode(), "sheet")
    model = {"file": file, "name": "Other", "target": "pneumonia", "out_of": 100} | given
    targets = model["target"] if isinstance(model["target"], list) else [model["target"]]
    return {"threshold": [0.35 * model["out_of"]] * len(targets)} | model


def send(person, data, **given):
    reply = person.post("/api/v1/score-imports/", fields(data, **given)).json()
    return person.post(f"/api/v1/score-imports/{reply['id']}/apply/").json() if "id" in reply else reply


RIGHT = [("A", "pneumonia", 0.875), ("B", "pneumonia", 1)]
LONG = "accession,finding,score\nA,Pneumonia,87.5\nA,Pneumothorax,93\nB,Nodule,-1\nB,PNA,100\nZ,Mass,3\n"


@pytest.mark.parametrize("way", ["command", "page", "api"])
@pytest.mark.parametrize(
    "data",
    [
        workbook((0.875, "0.00%"), (1, "0%")),
        LONG.encode(),
        b"accession,score\nA,87.5\nB,100\nTotal,187.5\nMean (n=2),93.75\n",
        b"Series Instance UID,score\n2.1,87.5\n2.2,100\n",
        b"StudyInstanceUID,score\n1.1,87.5\n1.2,100\nTotal:,187.5\n",
    ],
    ids=["percentages", "long", "totals", "series", "study"],
)
def test_every_way_of_importing_stores_the_same_scores(reviewer, tmp_path, way, data):
    if way == "command":
        (sheet := tmp_path / "sheet").write_bytes(data)
        call_command(
            "import_scores", sheet, "--name=Other", "--target=pneumonia", "--out-of=100", "--threshold=35"
        )
    elif way == "page":
        url = reviewer.post("/models/scores/", fields(data)).url
        page = reviewer.get(url)
        reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]})
    else:
        assert set(effects(send(reviewer, data))) <= {"new", "ignored"}
    assert stored() == RIGHT


@pytest.mark.parametrize(
    ("data", "out_of"),
    [
        (workbook((0.875, "0%"), (1, "0%")), 1),
        (workbook((0.875, "0.0%;[Red]-0.0%"), (100, "General")), 100),
        (workbook((0.875, "0%"), (1, "General")), 1),
        (workbook((87.5, '0.0"%"'), (100, r"0\%")), 1),
        (workbook((87.5, "0.0_%"), (100, "0")), 100),
        ("accession;score\nA;87,5 %\nB;100%\n", 100),
        ("accession,score\nA,87.5%\nB,100%\n", 1),
        ("accession,Pathology,probability\nA,233604007,87.5\nB,RID5350,100\nB,36118008,2\n", 100),
        ("accession,class,score\nA,pneumonia,87.5\nA,normal,12.5\nB,PNEUMONIA,100\nB,normal,0\n", 100),
        ("accession,finding,pneumonia score\nA,Nodule,87.5\nB,Normal,100\n", 100),
        ("accession,ground truth,score\nA,pneumonia,87.5\nB,normal,100\n", 100),
        ("note,accession,score\n,A,87.5\n,B,100\nGrand total,,187.5\n", 100),
    ],
    ids=lambda each: "workbook" if isinstance(each, bytes) else None,
)
def test_other_forms_of_the_same_scores(reviewer, data, out_of):
    assert set(effects(send(reviewer, data, out_of=out_of))) <= {"new", "ignored"}
    assert stored() == RIGHT


@pytest.mark.parametrize(
    ("data", "out_of", "cause"),
    [
        (workbook((0.875, "0%"), (0.35, "General")), 100, "could mean 35% or 0.35%"),
        (workbook((0.875, "0%"), (35, "0%")), 100, "3500% is above 100%"),
        ("accession,score (%)\nA,87.5\nB,0.5\n", 1, "could mean 50% or 0.5%"),
        ("accession,finding,score\nA,Pneumonia,9\nB,,9\n", 100, "no finding"),
        ("accession,finding,score\nA,Pneumonia,9\nB,Pnuemonia,9\n", 100, "may mean Pneumonia"),
        ("accession,finding,score\nA,Pneumonia,9\nB,No pneumonia,9\n", 100, "may mean Pneumonia"),
        ("accession,score\nA,9\n,9\n", 100, "no case id"),
        ("accession,score,note\nA,9,\nB,187.5,total\n", 100, "above 100"),
    ],
    ids=lambda each: "workbook" if isinstance(each, bytes) else None,
)
def test_a_doubtful_row_is_a_problem_that_names_its_cause(reviewer, data, out_of, cause):
    row = send(reviewer, data, out_of=out_of)["rows"][1]

    assert (row["effect"], cause in row["message"]) == ("problem", True)
    assert "B" not in [accession for accession, *_ in stored()]


def test_several_findings_are_read_from_rows_and_the_others_are_listed(reviewer):
    reply = send(reviewer, LONG, target=["pneumothorax", "pneumonia"])

    assert effects(reply) == ["new", "new", "ignored", "new", "ignored"]
    assert "'Nodule'" in reply["rows"][2]["message"]
    assert stored() == [RIGHT[0], ("A", "pneumothorax", 0.93), RIGHT[1]]


def test_a_column_can_be_headed_by_a_common_spelling(reviewer):
    send(reviewer, "accession,PTX,Oedema score,score,prob\nA,10,20,30,40\n", target=["pneumothorax", "edema"])

    assert stored() == [("A", "edema", 0.2), ("A", "pneumothorax", 0.1)]


def test_a_target_without_a_row_is_refused(reviewer):
    assert "No row scores Pleural effusion" in str(send(reviewer, LONG, target="effusion"))


@pytest.mark.parametrize(("choice", "expected"), [("finding=", RIGHT), ("finding=label", RIGHT[:1])])
def test_a_column_that_could_be_a_diagnosis_needs_a_choice(tmp_path, choice, expected):
    (sheet := tmp_path / "sheet").write_text("accession,label,score\nA,pneumonia,0.875\nB,effusion,1\n")
    command = ("import_scores", sheet, "--name=Other", "--target=pneumonia", "--threshold=0.35")

    with pytest.raises(CommandError, match="'label' names findings"):
        call_command(*command)
    call_command(*command, "--column", choice)

    assert stored() == expected


def test_a_column_that_calls_some_images_normal_is_a_diagnosis(tmp_path):
    (sheet := tmp_path / "sheet").write_text("accession,label,score\nA,pneumonia,0.875\nB,normal,1\n")

    call_command("import_scores", sheet, "--name=Other", "--target=pneumonia", "--threshold=0.35")

    assert stored() == RIGHT


def test_a_label_sheet_still_reads_the_number_behind_a_percentage():
    table = label_table(workbook((0.875, "0%"), (1, "0%")))

    assert [cells[1] for _, cells in table.rows] == ["0.875", "1"]


def test_choosing_the_score_column_on_the_page_keeps_the_finding_column(reviewer):
    url = reviewer.post("/models/scores/", fields(LONG.replace("score", "output"))).url

    page = reviewer.post(url, form_of(reviewer.get(url)) | {"score": "output"}, follow=True)
    reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]})

    assert stored() == RIGHT
