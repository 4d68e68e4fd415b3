"""The dashboard, exports, validations and the Disagreements list, with reports as the reference."""

import csv
import io
import json
import subprocess
import sys

import pytest

from classifier.models import Case, Exposure, Read
from classifier.services import blinding
from classifier.views.dashboard import TABS
from tests.support import records
from tests.support.report_texts import CLEAR, EFFUSION, GERMAN, HEDGED, PNEUMONIA, at, case_with, send
from tests.support.reproducing import assert_reproduced
from tests.support.servers import ROOT
from tests.support.validations import call, started

DISAGREEMENTS = {"disagreements": "true", "reference": "report", "confirmed_label": "none"}


@pytest.fixture
def cases(admin):
    pairs = [(PNEUMONIA, "pneumonia"), (PNEUMONIA, "covid19"), (PNEUMONIA, "normal"), (CLEAR, "pneumonia")]
    pairs += [(CLEAR, "normal"), (EFFUSION, "normal"), (HEDGED, "pneumonia"), (GERMAN, "normal")]
    return [*(case_with(text, result) for text, result in pairs), records.scored(confirmed="normal")]


def left_out(metrics):
    return {standing: count for standing, count in metrics["left_out"].items() if count}


def test_reports_are_a_reference_of_their_own(admin, cases):
    admin.read(cases[0], "normal")

    metrics = admin.json("metrics/", reference="report")

    assert metrics["labels"] == ["no_pneumonia", "any_pneumonia"]
    assert metrics["confusion_matrix"] == [[2, 1], [1, 2]]
    assert metrics["uncertain_mentions"] == [0, 1]
    assert left_out(metrics) == {"uncertain": 1, "no_reference": 1, "no_report": 1}
    assert admin.json("metrics/")["n"] == 2
    assert admin.json("metrics/", reference="report", target="covid19")["n"] == 0
    missed = admin.json("cases/", reference="report", row="any_pneumonia", column="no_pneumonia")
    assert [each["id"] for each in missed["results"]] == [str(cases[2].uuid)]
    for tab in TABS:
        assert "extracted from radiology reports" in admin.text(f"/dashboard/{tab}/", {"reference": "report"})


def test_another_models_finding_is_measured_against_reports(admin, cases):
    for case in cases:
        records.score(case, records.vendor(effusion=0.5), effusion=0.9 if case in cases[4:6] else 0.1)

    assert admin.json("metrics/", reference="report", target="effusion")["confusion_matrix"] == [
        [5, 1],
        [0, 1],
    ]


def test_a_filter_separates_reports_that_may_have_followed_our_result(admin):
    sent = {"A1": None, "A2": at(3), "A3": at(1), "A4": at(3), "A5": at(1)}
    for accession, sent_at in sent.items():
        records.scored(accession=accession, facts={"sent_at": sent_at})
        send(accession, hour=None if accession == "A5" else 2)
    send("A4", "There is a small pneumothorax.", "addendum", hour=4)
    records.scored(accession="A6")

    def listed(when):
        return sorted(each["accession"] for each in admin.json("cases/", report_written=when)["results"])

    assert (listed("before"), listed("after")) == (["A1", "A2"], ["A3", "A4", "A5"])
    assert admin.json("metrics/", reference="report", report_written="before")["n"] == 2


def test_exports_have_the_labels_and_never_the_text(admin, cases):
    frozen = admin.post("/api/v1/reports/?reference=report", {"title": "March"}).json()

    for path, query in (("export/", {"reference": "report"}), (f"reports/{frozen['id']}/export/", {})):
        text = admin.text(f"/api/v1/{path}", query)
        rows = list(csv.DictReader(io.StringIO(text)))
        assert [row["answer"] for row in rows][:7] == [*["present"] * 3, *["absent"] * 3, "uncertain"]
        assert {row["reference"] for row in rows} == {"report"}
        assert "consolidation" not in text


def test_the_figures_can_be_worked_out_again_from_the_export(admin, cases, tmp_path):
    (export := tmp_path / "export.csv").write_text(admin.text("/api/v1/export/?reference=report"))

    script = json.loads(subprocess.check_output([sys.executable, ROOT / "docs" / "reproduce.py", export]))

    metrics = admin.json("metrics/", reference="report")
    assert script["confusion_matrix"] == metrics["confusion_matrix"]
    assert [script["kappa"], *script["auc"]] == pytest.approx(
        [metrics[name]["value"] for name in ("kappa", "auc")]
    )


def test_a_blind_reviewer_gets_pooled_figures_but_no_single_result(reviewer):
    for _ in range(blinding.SMALLEST_BLIND_GROUP - 1):
        case_with(PNEUMONIA, "normal")
    assert left_out(reviewer.json("metrics/", reference="report")) == {"hidden": 19}

    case = case_with(PNEUMONIA, "pneumonia")

    assert reviewer.json("metrics/", reference="report")["confusion_matrix"] == [[0, 0], [19, 1]]
    assert reviewer.json("cases/", reference="report", errors_only="true")["count"] == 0
    assert "/cases/" + str(Case.objects.first().uuid) not in reviewer.text(
        "/dashboard/errors/?reference=report"
    )
    assert "present" not in reviewer.text("/api/v1/export/", {"reference": "report"})
    assert reviewer.post("/api/v1/reports/?reference=report", {"title": "March"}).status_code == 409
    assert not Exposure.objects.exists()
    assert reviewer.read(case, "normal").json()["blind"]


def test_a_validation_locks_report_labels_and_counts_uncertain_ones_apart(admin, cases, tmp_path):
    validation = started(admin, [], reference="report")
    send(cases[2].accession, CLEAR, "corrected")

    figures = call(admin, validation, "freeze")["figures"]

    assert figures["models"][0]["summary"]["confusion_matrix"] == [[2, 1], [1, 2]]
    assert (figures["flow"]["uncertain"], figures["flow"]["no_reference"]) == (1, 2)
    assert figures["models"][0]["indeterminate"]["no_reference"] == 0
    assert figures["not_taken_in"] == "1 changed reference"
    assert "extracted from radiology reports" in validation.reports.get().body
    (export := tmp_path / "export.csv").write_text(
        admin.text(f"/api/v1/validations/{validation.pk}/export/"), newline=""
    )
    assert_reproduced(figures, export)


def test_the_room_reads_disagreements_blind_and_the_dashboard_can_leave_them_out(admin, reviewer, cases):
    differing = {str(case.uuid) for case in cases[2:4]}
    listed = reviewer.json("cases/", **DISAGREEMENTS)["results"]
    assert {each["id"] for each in listed} == differing
    assert len(reviewer.post("/read/resume/").json()["films"]) == 3

    images = reviewer.post("/read/resume/", query_params=DISAGREEMENTS).json()["films"]
    assert {each["id"] for each in images} == differing
    for image in images:
        assert reviewer.post(image["answer"], {"label": "pneumonia"}).json()["error"] == ""
    reviewer.read(cases[0], "pneumonia")

    assert [(read.blind, read.from_disagreements) for read in Read.objects.all()] == [
        (True, True),
        (True, True),
        (True, False),
    ]
    metrics = admin.json("metrics/")
    assert (metrics["n"], metrics["from_disagreements"]) == (4, 2)
    assert "2 of the counted cases (50.0%)" in admin.text("/dashboard/")
    assert admin.json("metrics/", without_disagreements="true")["n"] == 2
    assert reviewer.json("cases/", **DISAGREEMENTS)["count"] == 0


def test_a_read_on_a_page_opened_from_the_list_stays_marked_when_it_is_corrected(admin, cases):
    admin.post(f"/cases/{cases[2].uuid}/read/", {"label": "normal"}, query_params=DISAGREEMENTS)

    admin.read(cases[2], "pneumonia")

    assert admin.json("metrics/")["from_disagreements"] == 1


def test_the_room_asks_about_the_finding_that_is_in_question(reviewer):
    records.score(case_with(EFFUSION), records.vendor(effusion=0.5), effusion=0.1)
    query = DISAGREEMENTS | {"target": "effusion"}

    assert 'data-finding="effusion"' in reviewer.text("/read/", query)
    assert len(reviewer.post("/read/resume/", query_params=query).json()["films"]) == 1
    assert reviewer.post("/read/resume/", query_params=DISAGREEMENTS).json()["films"] == []


def test_pooled_figures_never_narrow_down_to_one_closed_case(reviewer):
    for _ in range(blinding.SMALLEST_BLIND_GROUP):
        case_with(CLEAR, site="Main")
    case_with("Bilateral opacities in keeping with COVID-19 pneumonia.", site="ICU")

    by_site = reviewer.json("metrics/breakdown/", reference="report")["subgroups"]["site"]

    assert [group["name"] for group in by_site] == ["Main"]
    assert "ICU" not in reviewer.text("/dashboard/subgroups/?reference=report").partition('class="tabs"')[2]
    assert reviewer.json("metrics/", reference="report", target="covid19")["n"] == 0


def test_a_chosen_read_of_a_finding_is_marked_although_the_label_was_confirmed(admin):
    records.score(
        case := case_with(EFFUSION, confirmed="other_finding"), records.vendor(effusion=0.5), effusion=0.1
    )
    answer = {"label": "other_finding", "findings": {"effusion": "present"}, "from_disagreements": True}

    admin.post(f"/api/v1/cases/{case.uuid}/reads/", answer, "application/json")

    assert admin.json("metrics/", target="effusion")["from_disagreements"] == 1


def test_routine_reading_cannot_undo_its_way_back_to_a_disagreement(reviewer, cases):
    first, second = reviewer.post("/read/resume/", query_params=DISAGREEMENTS).json()["films"]
    reviewer.post(first["answer"], {"label": "normal"})
    assert reviewer.post(second["skip"]).json()["last"]

    assert reviewer.post("/read/resume/").json()["last"] is None
