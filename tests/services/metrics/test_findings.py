"""Measuring any finding, and counting the answers that are not one of the three classes."""

import csv

import pytest

from classifier.models import Finding
from classifier.services.reading import references
from tests.support import records
from tests.support.validations import JSON, started

SHIPPED = [
    "pneumonia",
    "covid19",
    "opacity",
    "effusion",
    "pneumothorax",
    "nodule",
    "cardiomegaly",
    "edema",
    "atelectasis",
    "tuberculosis",
]


def matrix(person, **query):
    return person.json("metrics/", **query)["confusion_matrix"]


def test_anyone_lists_the_findings_and_an_admin_adds_one_that_can_be_measured(admin, clinician):
    assert [each["code"] for each in clinician.json("findings/")["results"]] == SHIPPED
    admin.post("/findings/", {"code": "rib_fracture", "name": "Rib fracture", "routine": "on"})
    records.score(case := records.scored(), records.vendor(rib_fracture=0.3), rib_fracture=0.4)
    admin.read(case, "other_finding", rib_fracture=True)

    assert matrix(admin, target="rib_fracture") == [[0, 0], [0, 1]]
    assert "Confusion matrix for Rib fracture" in admin.text("/dashboard/", {"target": "rib_fracture"})
    assert admin.patch("/api/v1/findings/rib_fracture/", {"code": "rib"}, JSON).status_code == 400
    assert not admin.patch("/api/v1/findings/rib_fracture/", {"routine": False}, JSON).json()["routine"]


@pytest.mark.parametrize(
    ("code", "name", "field"),
    [
        ("effusion", "Fluid", "code"),
        ("fluid", "pleural EFFUSION", "name"),
        ("classes", "Classes2", "code"),
        ("x", "Patient ID", "name"),
        ("9lives", "Nine", "code"),
    ],
)
def test_a_finding_that_could_be_mistaken_for_something_else_is_refused(admin, code, name, field):
    reply = admin.post("/api/v1/findings/", {"code": code, "name": name})

    assert reply.status_code == 400
    assert field in reply.json() or "That name is taken." in reply.text
    assert admin.post("/findings/", {"code": code, "name": name}).status_code == 200
    assert list(Finding.objects.values_list("code", flat=True)) == SHIPPED


def test_other_findings_are_false_alarms_and_an_extra_row(reviewer):
    for called, confirmed in [
        ("normal", "normal"),
        ("pneumonia", "pneumonia"),
        ("pneumonia", "other_finding"),
        ("covid19", "other_finding"),
        ("normal", "other_finding"),
    ]:
        records.scored(called, confirmed)
    classes = reviewer.json("metrics/")

    assert (classes["n"], classes["kappa"]["value"], classes["other_finding"]) == (2, 1, [1, 1, 1])
    assert (classes["any_pneumonia"]["specificity"]["value"], classes["covid19"]["specificity"]["value"]) == (
        0.5,
        0.8,
    )
    assert matrix(reviewer, target="pneumonia") == [[2, 2], [0, 1]]
    assert reviewer.json("metrics/breakdown/")["overall"]["specificity"]["value"] == 0.8
    assert reviewer.json("metrics/threshold/")["specificity"]["value"] == 0.8
    roc = reviewer.json("metrics/curves/")["roc"]["covid19"]
    assert (roc["positives"], roc["negatives"]) == (0, 5)
    assert "row=other_finding&amp;column=covid19" in reviewer.text("/dashboard/")
    assert reviewer.json("cases/", row="other_finding", column="covid19")["count"] == 1


def test_unreadable_and_unscored_images_are_indeterminate(reviewer):
    for called, confirmed in [("normal", "normal"), ("pneumonia", "pneumonia"), ("normal", "unreadable")]:
        records.scored(called, confirmed)
    for status in ("held", "failed"):
        references.import_label(None, records.stopped(status), "covid19")
    records.stopped("held")

    found = reviewer.json("metrics/", target="pneumonia")["indeterminate"]

    assert (found["no_result"], found["no_reference"]) == (2, 1)
    assert [found[name]["value"] for name in ("accuracy", "sensitivity", "specificity")] == [2 / 5, 1 / 3, 1]
    assert "3 indeterminate" in reviewer.text("/dashboard/")


def test_a_finding_that_nobody_was_asked_about_is_unknown(reviewer):
    vendor, (asked, not_asked) = records.vendor(effusion=0.5), (records.scored(), records.scored())
    for case in (asked, not_asked):
        records.score(case, vendor, effusion=0.1)
    reviewer.read(asked, "normal", effusion=False)
    reviewer.read(not_asked, "normal")
    found = reviewer.json("metrics/", target="effusion")

    assert (found["labels"], found["confusion_matrix"]) == (["absent", "present"], [[1, 0], [0, 0]])
    assert (found["left_out"]["no_reference"], found["any_pneumonia"], found["versions"]) == (
        1,
        None,
        {"Vendor": 1},
    )
    assert [reviewer.json(f"cases/{case.uuid}/")["findings"] for case in (asked, not_asked)] == [
        {"effusion": "absent"},
        {},
    ]
    assert reviewer.json("metrics/", target="nodule")["n"] == 0
    assert reviewer.get("/api/v1/metrics/", {"target": "nodule", "version": "Vendor"}).status_code == 400


def test_a_confirmed_finding_is_measured_without_opening_the_cases_own_result(reviewer):
    vendor, scored, held = (
        records.vendor(tuberculosis=0.5),
        records.scored("covid19"),
        records.stopped("held"),
    )
    for case in (scored, held):
        records.score(case, vendor, tuberculosis=0.75)
        records.import_findings(case, tuberculosis=True)

    assert matrix(reviewer, target="tuberculosis") == [[0, 0], [0, 2]]
    assert (
        reviewer.json("metrics/threshold/", target="tuberculosis", threshold=0.8)["sensitivity"]["value"] == 0
    )
    rows = list(csv.DictReader(reviewer.text("/api/v1/export/", {"target": "tuberculosis"}).splitlines()))
    assert {(row["answer"], row["predicted_label"], row["score"], row["p_covid19"]) for row in rows} == {
        ("present", "present", "0.75", "")
    }
    assert (
        reviewer.text("/cases/", {"target": "tuberculosis", "row": "present"}).count("reference: present")
        == 2
    )
    assert reviewer.json(f"cases/{scored.uuid}/")["blinded"]
    assert reviewer.read(scored, "covid19").json()["blind"]


@pytest.mark.parametrize(("target", "is_blind"), [("classes", True), ("nodule", True), ("effusion", False)])
def test_only_the_figures_of_a_finding_count_as_seeing_it(admin, reviewer, colleague, target, is_blind):
    Finding.objects.filter(code="effusion").update(routine=True)
    records.score(case := records.scored(), records.vendor(effusion=0.5), effusion=0.9)
    records.import_findings(case, effusion=True)
    for person in (reviewer, colleague):
        person.json("metrics/", target=target)

    validation = started(admin, [reviewer], target="effusion", versions=["Vendor"])

    assert reviewer.json(f"validations/{validation.pk}/tasks/")[0]["blind"] == is_blind
    assert colleague.read(case, "other_finding", effusion=True).json()["blind"] == is_blind


def test_pneumonia_or_not_is_counted_without_a_class_and_the_later_import_wins(reviewer):
    case = records.scored("pneumonia", confirmed="covid19")
    records.import_findings(case, pneumonia=False)
    classes = reviewer.json("metrics/")

    assert matrix(reviewer, target="pneumonia") == [[0, 1], [0, 0]]
    assert (classes["n"], classes["left_out"]["no_class"], classes["any_pneumonia"]["accuracy"]["n"]) == (
        0,
        1,
        0,
    )
    assert "1 case is labelled only as pneumonia or not" in reviewer.text("/dashboard/")
    assert matrix(reviewer, target="covid19") == [[1, 0], [0, 0]]
    records.import_findings(case, pneumonia=True)
    assert reviewer.json("metrics/", target="covid19")["n"] == 0
    records.import_findings(case, pneumonia=False)
    assert reviewer.json(f"cases/{case.uuid}/")["blinded"]
    reviewer.post(f"/cases/{case.uuid}/reveal/")

    records.import_findings(case, covid19=True)
    assert reviewer.json(f"cases/{case.uuid}/")["findings"] == {"covid19": "present"}

    references.import_label(None, case, "pneumonia")
    assert matrix(reviewer, target="pneumonia") == [[0, 0], [0, 1]]
    assert reviewer.json(f"cases/{case.uuid}/")["findings"] == {}


def test_readers_outrank_an_import_for_each_finding_that_they_were_asked_about(reviewer):
    case = records.scored()
    records.import_findings(case, effusion=True, nodule=True)
    reviewer.read(case, "other_finding", effusion=False)
    assert reviewer.read(case, "normal", nodule=True).status_code == 409
    reviewer.read(case, "pneumonia")

    assert reviewer.json(f"cases/{case.uuid}/")["findings"] == {"effusion": "absent", "nodule": "present"}


def test_readers_who_differ_on_a_finding_are_in_dispute(two_reads, reviewer, colleague, admin):
    case = records.scored()
    reviewer.read(case, "other_finding", effusion=True, nodule=True)
    colleague.read(case, "other_finding", effusion=False, nodule=True)
    assert records.fresh(case).state == "disputed"

    admin.read(case, "other_finding", "A small one", effusion=True)

    assert admin.json(f"cases/{case.uuid}/")["findings"] == {"effusion": "present", "nodule": "present"}


def test_overruling_a_colleagues_finding_needs_a_reason(reviewer, colleague):
    case = records.scored()
    reviewer.read(case, "other_finding", effusion=True)

    assert colleague.read(case, "other_finding", effusion=False).status_code == 409
    assert (
        colleague.read(case, "other_finding", "Only thickening", effusion=False).json()["kind"]
        == "adjudication"
    )


@pytest.mark.parametrize(("target", "is_blind"), [("classes", True), ("covid19", False)])
def test_an_answer_about_pneumonia_alone_leaves_the_case_to_be_read_blind(reviewer, target, is_blind):
    records.import_findings(case := records.scored("covid19"), pneumonia=False)

    assert "Hidden until you read it" in reviewer.text("/cases/")
    reviewer.text("/dashboard/", {"target": target})

    assert reviewer.read(case, "normal").json()["blind"] == is_blind


@pytest.mark.parametrize(("label", "left"), [("normal", {"nodule": "absent"}), ("unreadable", {})])
def test_an_overruled_read_does_not_confirm_findings_that_the_decision_rules_out(
    reviewer, colleague, label, left
):
    case = records.scored()
    reviewer.read(case, "other_finding", effusion=True, nodule=False)
    colleague.read(case, label, "Nothing is there")

    assert colleague.json(f"cases/{case.uuid}/")["findings"] == left


def test_correcting_an_import_that_had_confirmed_a_half_read_case_keeps_it_confirmed(two_reads, reviewer):
    reviewer.read(case := records.scored(confirmed="normal"), "normal")
    references.import_label(None, case, "pneumonia")

    assert records.fresh(case).confirmed_label == "pneumonia"


def test_the_case_page_starts_from_the_confirmed_findings(reviewer):
    Finding.objects.filter(code__in=["effusion", "nodule"]).update(routine=True)
    records.import_findings(case := records.scored(confirmed="pneumonia"), effusion=True, nodule=False)

    page = reviewer.text(case.get_absolute_url())

    assert ['value="effusion" checked' in page, 'value="nodule" checked' in page] == [True, False]


def test_the_dashboard_starts_from_a_models_own_threshold_and_has_no_figures_without_a_model(reviewer):
    records.score(case := records.scored(), records.vendor(effusion=0.35), effusion=0.4)
    records.import_findings(case, effusion=True, nodule=True)

    assert "At a threshold of 35%" in reviewer.text("/dashboard/threshold/", {"target": "effusion"})
    page = reviewer.text("/dashboard/", {"target": "nodule"})
    assert ("No model has scores" in page, "indeterminate" in page) == (True, False)


def test_a_withdrawn_import_does_not_let_a_later_one_end_reading(two_reads, reviewer):
    records.import_findings(case := records.scored(confirmed="pneumonia"), pneumonia=False)
    reviewer.read(case, "normal")
    references.import_label(None, case, "covid19")

    assert records.fresh(case).state == "unconfirmed"


def test_a_confirmed_label_takes_the_place_of_an_imported_answer_about_pneumonia(reviewer):
    records.import_findings(case := records.scored(), pneumonia=True, nodule=False)
    reviewer.read(case, "normal")

    assert reviewer.json(f"cases/{case.uuid}/")["findings"] == {"nodule": "absent"}
