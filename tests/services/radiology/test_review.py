"""Reviewers see a report, correct its labels and spot-check the extraction. Admins extend the phrases."""

import re
from datetime import timedelta

from classifier.models import Finding, PhraseList, SpotCheck
from classifier.services.radiology import extraction, spot_checks
from tests.support import records
from tests.support.report_texts import CLEAR, EFFUSION, GERMAN, PNEUMONIA, case_with, labels_of, send
from tests.support.validations import started

LOCAL_WORDING = "There is a right basal whiteness. The heart size is normal. No pleural effusion."


def report(person, case):
    return person.json(f"cases/{case.uuid}/radiology-report/")


def correct(person, case, finding, label, version=None):
    given = {"version": version or report(person, case)["version"], "finding": finding, "label": label}
    return person.patch(f"/api/v1/cases/{case.uuid}/radiology-report/", given, "application/json")


def add_phrases(admin, name, *added):
    given = {"kind": "finding", "name": name, "added": added}
    response = admin.post("/api/v1/radiology-reports/phrases/", given, "application/json")
    extraction.read_again()
    return response


def test_the_case_page_marks_the_deciding_sentences_and_keeps_text_as_text(admin):
    case = case_with(f"History: <b>cough</b>.\nFindings: {PNEUMONIA}")

    page = admin.text(case.get_absolute_url())

    marks = re.findall(r'<mark class="(\w+)"[^>]*>([^<]*)', page)
    assert [label for label, text in marks if "consolidation" in text] == ["present"]
    assert [label for label, text in marks if "No pleural effusion" in text] == ["absent"]
    assert "&lt;b&gt;cough" in page


def test_a_correction_holds_for_the_study_until_a_new_version_decides_that_finding(admin):
    case, lateral = (records.scored(accession="A1", patient_id="P1") for _ in range(2))
    send("A1", PNEUMONIA, hour=1)
    first = report(admin, case)["version"]

    assert correct(admin, case, "pneumonia", "uncertain").status_code == 200
    assert correct(admin, case, "effusion", "").status_code == 200
    assert labels_of(lateral)["pneumonia"] == "uncertain"
    assert "effusion" not in labels_of(lateral)
    assert records.fresh(case).confirmed_label == ""

    send("A1", "There is a small left pleural effusion.", "addendum", hour=2)
    assert (labels_of(case)["pneumonia"], labels_of(case)["effusion"]) == ("uncertain", "present")
    assert correct(admin, case, "nodule", "present", first).status_code == 409

    send("A1", CLEAR, "corrected", hour=3)
    assert labels_of(case)["pneumonia"] == "absent"
    assert len(report(admin, case)["earlier"]) == 2


def test_a_clinician_learns_nothing_from_a_report(clinician):
    case = case_with(PNEUMONIA, by=clinician)

    assert "consolidation" not in clinician.text(case.get_absolute_url())
    for query in ({"reference": "report"}, {"disagreements": "true"}, {"report_written": "before"}):
        for path in ("/cases/", "/api/v1/cases/"):
            assert clinician.get(path, query).status_code == 400
    row = clinician.post(f"/cases/{case.uuid}/reveal/?reference=report", headers={"HX-Request": "true"})
    assert "report says" not in row.text


def test_a_blind_reviewer_sees_the_report_after_reading_and_is_then_not_blind_to_the_study(reviewer):
    case, second = (records.scored(accession="A1", patient_id="P1") for _ in range(2))
    send("A1", PNEUMONIA)
    assert "consolidation" not in reviewer.text(case.get_absolute_url())
    assert reviewer.get(f"/api/v1/cases/{case.uuid}/radiology-report/").status_code == 403

    assert reviewer.read(case, "normal").json()["blind"]

    assert "consolidation" in reviewer.text(case.get_absolute_url())
    assert not reviewer.read(second, "normal").json()["blind"]


def test_whoever_brought_a_report_in_does_not_read_its_image_blind(reviewer, colleague, two_reads):
    outcomes = [send("A1", PNEUMONIA, user=each.user) for each in (reviewer, colleague)]

    case = records.scored(accession="A1")

    assert outcomes == ["waiting", "repeat"]
    assert [each.read(case, "normal").json()["blind"] for each in (reviewer, colleague)] == [False, False]


def test_a_report_is_hidden_while_any_of_its_images_is_in_the_users_validation(admin, reviewer):
    case = records.scored(accession="A1", patient_id="P1", confirmed="normal")
    records.scored(accession="A1", patient_id="P1", site="North")
    send("A1", PNEUMONIA)

    started(admin, [reviewer], filters="site=North")

    assert "consolidation" not in reviewer.text(case.get_absolute_url())
    assert reviewer.post("/api/v1/spot-checks/draw/").status_code == 204


def test_spot_checks_measure_the_rules_as_they_were_before_any_correction(admin, reviewer):
    texts = [PNEUMONIA, PNEUMONIA, LOCAL_WORDING, CLEAR, GERMAN]
    cases = {str(case.uuid): case for case in map(case_with, texts)}

    while (reply := reviewer.post("/api/v1/spot-checks/draw/")).status_code == 200:
        drawn = reply.json()
        assert reviewer.post("/api/v1/spot-checks/draw/").json() == drawn
        if drawn["current"][0]["text"] == LOCAL_WORDING:
            correct(reviewer, cases[drawn["case"]], "pneumonia", "present")
        for _ in range(2):
            assert (
                reviewer.post("/api/v1/spot-checks/finish/", {"version": drawn["version"]}).status_code == 204
            )
    add_phrases(admin, "pneumonia", "whiteness")

    found = reviewer.json("metrics/", reference="report")["extraction"]
    assert {name: (each["value"], each["n"]) for name, each in found.items()} == {
        "agreement": (3 / 4, 4),
        "recall": (2 / 3, 3),
        "precision": (1, 2),
    }
    assert "75.0% of the labels were right" in reviewer.text("/dashboard/", {"reference": "report"})
    assert [reviewer.read(case, "normal").json()["blind"] for case in cases.values()] == [False] * 4 + [True]


def test_two_reviewers_draw_different_reports_and_a_superseded_one_is_not_counted(reviewer, colleague):
    cases = {str(case.uuid): case for case in map(case_with, [PNEUMONIA, CLEAR])}
    first, second = (each.post("/api/v1/spot-checks/draw/").json() for each in (reviewer, colleague))
    assert first["case"] != second["case"]

    send(cases[first["case"]].accession, EFFUSION, "corrected")

    assert reviewer.post("/api/v1/spot-checks/finish/", {"version": first["version"]}).status_code == 409
    assert not SpotCheck.objects.exclude(checked_at=None).exists()


def test_added_phrases_apply_to_stored_reports_and_can_be_taken_back(admin):
    case, fractured = case_with(LOCAL_WORDING), case_with(f"{CLEAR} There is a broken rib on the left.")
    Finding.objects.create(code="fracture", name="Rib fracture")
    assert labels_of(case)["pneumonia"] == "absent"

    add_phrases(admin, "pneumonia", "Whiteness")
    assert labels_of(case)["pneumonia"] == "present"
    assert "fracture" not in labels_of(fractured)
    add_phrases(admin, "fracture", "broken rib")
    add_phrases(admin, "pneumonia")

    assert (labels_of(case)["fracture"], labels_of(fractured)["fracture"]) == ("absent", "present")
    assert labels_of(case)["pneumonia"] == "absent"
    assert not extraction.outdated().exists()
    assert add_phrases(admin, "pneumonia", "...").status_code == 409
    assert add_phrases(admin, "no_such_finding", "blob").status_code == 409


def test_a_slow_double_click_does_not_pass_the_next_report(reviewer, monkeypatch):
    monkeypatch.setattr(spot_checks, "SHORTEST_READING", timedelta(hours=1))
    case = case_with(CLEAR)
    reviewer.post("/radiology-reports/spot-check/")

    reviewer.post("/radiology-reports/spot-check/", {"version": case.reported.report.uuid})

    assert SpotCheck.objects.get().checked_at is None


def test_saving_phrases_from_an_outdated_page_loses_nobodys(admin):
    def save(typed, *seen):
        given = {"kind": "finding", "name": "pneumonia", "phrases": typed, "seen": seen}
        return admin.post("/radiology-reports/phrases/save/", given).text

    save("grubby shadowing")
    page = save("mucky base")

    assert "It now has: grubby shadowing." in page
    assert "mucky base</textarea>" in page
    save("grubby shadowing\nmucky base", "grubby shadowing")
    assert PhraseList.objects.get().phrases == ["grubby shadowing", "mucky base"]
