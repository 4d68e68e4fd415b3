import json

import pytest
from django.core.management import call_command

from classifier.models import AuditEvent, Case, Finding, Reference
from tests.services.labels.sheets import apply, effects, findings, form_of, imported, labels, preview
from tests.support import phantom, records


def test_a_sheet_of_findings_alone_stores_what_it_says_and_nothing_else(reviewer):
    Finding.objects.create(code="days", name="Rib fracture")
    first, second = (records.scored(accession=accession) for accession in "AB")
    sheet = "accession,Pleural effusion,rib fracture\nA,yes,0\nB,,TRUE\n"

    reply = apply(reviewer, sheet)

    expected = [{"effusion": "present", "days": "absent"}, {"days": "present"}]
    assert [row["findings"] for row in reply["rows"]] == expected
    assert ([findings(first), findings(second)], labels(first, second)) == (expected, ["", ""])

    written = Reference.objects.count(), AuditEvent.objects.count()
    assert effects(apply(reviewer, sheet)) == ["same", "same"]
    assert (Reference.objects.count(), AuditEvent.objects.count()) == written

    (row,) = apply(reviewer, "accession,effusion\nA,no\n")["rows"]
    assert (row["effect"], "Pleural effusion: present" in row["message"]) == ("change", True)
    assert findings(first) == {"effusion": "absent", "days": "absent"}


def test_the_api_lists_a_hedge_and_takes_its_meaning(reviewer):
    case, sheet = records.scored(accession="A"), "accession,PTX\nA,possible\n"
    columns = json.dumps({"pneumothorax": "PTX"})

    reply = apply(reviewer, sheet, columns=columns)
    assert (effects(reply), reply["unknown_words"]["pneumothorax"]) == (["problem"], ["possible"])
    assert findings(case) == {}

    apply(reviewer, sheet, columns=columns, words=json.dumps({"pneumothorax": {"possible": "present"}}))
    assert findings(case) == {"pneumothorax": "present"}


def test_the_command_takes_a_findings_column_and_words(site, tmp_path):
    case = records.scored(accession="A")
    (sheet := tmp_path / "labels.csv").write_text("accession,PTX,edema,nodule\nA,-1,?,1\n")

    call_command("import_labels", sheet, "--column=pneumothorax=PTX", "--word=-1=absent", "--word=?=nothing")

    assert findings(case) == {"pneumothorax": "absent", "nodule": "present"}


def test_the_page_takes_a_findings_column_and_words(reviewer):
    Finding.objects.create(code="days", name="Rib fracture")
    case = records.scored(accession="A")
    url = reviewer.post("/labels/", {"file": records.file_of(b"accession,nodule,Ribs\nA,no,?\n")}).url

    page = reviewer.post(url, form_of(reviewer.get(url)) | {"finding-days": "Ribs"}, follow=True)
    (word,) = page.context["form"].word_fields()
    page = reviewer.post(url, form_of(page) | {word.name: "present"}, follow=True)
    assert ("Present: Rib fracture" in page.text, "Absent: Nodule" in page.text) == (True, True)
    reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]})

    assert findings(case) == {"days": "present", "nodule": "absent"}


def test_a_manifest_of_images_can_give_findings(site, tmp_path):
    (folder := tmp_path / "images").mkdir()
    (folder / "a.png").write_bytes(phantom.film(1))
    (manifest := tmp_path / "manifest.csv").write_text("file,effusion\na.png,yes\n")

    call_command("import_images", folder, "--manifest", manifest)

    assert findings(Case.objects.get()) == {"effusion": "present"}


def test_no_pneumonia_is_counted_as_a_negative(reviewer):
    case = records.scored("pneumonia", accession="A")

    assert effects(apply(reviewer, "accession,label\nA,No pneumonia\n")) == ["new"]

    assert (labels(case), findings(case)) == ([""], {"pneumonia": "absent"})
    assert reviewer.json("metrics/", target="pneumonia")["confusion_matrix"] == [[0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("A,normal,yes,", ["problem"]),
        ("A,pneumonia,yes,yes", ["problem"]),
        ("A,covid,no,", ["problem"]),
        ("A,normal,,\nA,,yes,", ["conflict", "conflict"]),
        ("A,covid,,\nA,No pneumonia,,", ["conflict", "conflict"]),
    ],
)
def test_a_label_and_a_finding_that_contradict_each_other_are_not_stored(reviewer, rows, expected):
    case = records.scored(accession="A")

    assert effects(apply(reviewer, f"accession,label,pneumonia,covid19\n{rows}\n")) == expected
    assert imported(case) == {}


def test_a_newer_import_withdraws_the_older_one_that_it_contradicts(reviewer):
    case = records.scored(accession="A", confirmed="covid19")
    assert effects(preview(reviewer, "accession,pneumonia\nA,yes\n")) == ["new"]

    (row,) = apply(reviewer, "accession,label\nA,No pneumonia\n")["rows"]
    assert (row["effect"], "Withdraws the imported label COVID-19" in row["message"]) == ("change", True)
    assert imported(case) == {"pneumonia": "absent"}

    assert effects(apply(reviewer, "accession,label\nA,pneumonia\n")) == ["change"]
    assert imported(case) == {None: "pneumonia"}
