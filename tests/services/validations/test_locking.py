"""Nothing changes a validation's result or a frozen export without leaving a record."""

import hashlib

import pytest

from classifier.models import Case, ModelVersion, Report
from classifier.services.cases import copies
from classifier.services.reading import references
from classifier.services.shared.locks import case_lock
from tests.support import records
from tests.support.validations import JSON, answer, call, export, started

CRITERIA = [{"metric": "sensitivity", "above": 0.6, "expected": 0.9}]


def outcome(report):
    return report["figures"]["models"][0]["criteria"][0]["outcome"]


def page_of(person, report):
    return person.text(f"/reports/{report['id']}/")


@pytest.mark.parametrize("reference", ["import", "confirmed"])
def test_later_labels_count_only_after_an_amendment_that_names_its_author(admin, reviewer, reference):
    missed = [records.scored("normal", confirmed="pneumonia") for _ in range(20)]
    for _ in range(10):
        records.scored("pneumonia", confirmed="pneumonia")
    unlabelled = records.scored("pneumonia")
    validation = started(reviewer, reference=reference, criteria=[CRITERIA[0] | {"above": 0.7}])
    for case in missed:
        references.import_label(None, case, "normal")
    references.import_label(None, unlabelled, "pneumonia")

    as_locked = call(reviewer, validation, "freeze")
    assert (outcome(as_locked), as_locked["figures"]["flow"]["no_reference"]) == ("not met", 1)
    assert "locked: 1 new reference, 20 changed references. This report does not use" in page_of(
        admin, as_locked
    )

    call(admin, validation, "update-references", [409], reason="...")
    call(admin, validation, "update-references", reason="The first sheet was wrong")
    call(admin, validation, "update-references", [409], reason="Again")
    amended = call(reviewer, validation, "freeze")
    assert outcome(amended) == "met"
    assert amended["figures"]["amendments"] == [
        {
            "change": "Took in 1 new reference, 20 changed references, after the results were open",
            "reason": "The first sheet was wrong",
            "author": "admin",
        }
    ]
    assert "ran as planned" not in page_of(admin, amended)


def test_scores_imported_after_the_start_also_need_an_amendment(admin):
    vendor, cases = records.vendor(effusion=0.5), [records.scored() for _ in range(2)]
    for case in cases:
        records.import_findings(case, effusion=True)
    records.score(cases[0], vendor, effusion=0.9)
    validation = started(admin, reference="import", target="effusion", versions=["Vendor"])
    records.score(cases[1], vendor, effusion=0.9)

    assert "were locked: 1 new score" in admin.text(validation.get_absolute_url())
    assert call(admin, validation, "freeze")["figures"]["models"][0]["not_scored"] == 1
    call(admin, validation, "update-references", reason="The vendor sent the rest")
    assert call(admin, validation, "freeze")["figures"]["models"][0]["not_scored"] == 0


def test_a_label_that_is_imported_after_a_read_is_still_that_sources_reference(admin, reviewer):
    cases = [records.scored("pneumonia") for _ in range(3)]
    for case in cases[:2]:
        reviewer.read(case, "normal")
    for case in cases:
        references.import_label(None, case, "pneumonia")

    figures = call(admin, started(admin, reference="import"), "freeze")["figures"]

    assert figures["models"][0]["summary"]["confusion_matrix"] == [[0, 0], [0, 3]]
    assert [records.fresh(case).confirmed_label for case in cases] == ["normal", "normal", "pneumonia"]


@pytest.mark.parametrize("kind", ["validation", "dashboard"])
def test_a_frozen_export_changes_only_by_erasure_and_the_report_then_says_so(admin, kind):
    cases = [records.scored("pneumonia", confirmed="normal", patient_id=f"P{n}") for n in range(4)]
    twin = records.scored("pneumonia", confirmed="normal")
    validation = started(admin, reference="import")
    if kind == "validation":
        report = call(admin, validation, "freeze")
        assert report["export_sha256"] == report["figures"]["checksums"]["export"]
    else:
        report = admin.post("/api/v1/reports/", {"title": "All"}).json()

    def download():
        rows = admin.get(f"/api/v1/reports/{report['id']}/export/").getvalue()
        assert kind != "validation" or export(admin, validation) == rows
        return rows

    frozen = download()
    assert hashlib.sha256(frozen).hexdigest() == report["export_sha256"]
    assert report["export_sha256"] in page_of(admin, report)

    references.import_label(None, cases[0], "covid19")
    assert (
        admin.post(f"/api/v1/cases/{cases[1].uuid}/merge/", {"case": cases[2].uuid}, JSON).status_code == 200
    )
    call(admin, validation, "exclude", case=str(cases[1].uuid), reason="A test image")
    with case_lock():
        copies.join(None, records.fresh(cases[3]), records.fresh(twin))
    assert download() == frozen
    assert "been erased" not in page_of(admin, report)

    assert admin.delete(f"/api/v1/cases/{cases[3].uuid}/").status_code == 204
    gone = [str(case.uuid).encode() for case in (cases[3], twin)]
    assert download().splitlines() == [
        row for row in frozen.splitlines() if not any(each in row for each in gone)
    ]
    assert "2 cases have been erased since this report was frozen" in page_of(admin, report)
    now = admin.json(f"reports/{report['id']}/")
    assert (now["erased"], now["figures"]) == (2, report["figures"])
    listed = {
        each["case"]: each["removed"]
        for each in admin.json(f"validations/{validation.pk}/cohort/")["results"]
    }
    assert (len(listed), listed[str(twin.uuid)], listed[str(cases[3].uuid)]) == (5, "duplicate", "erased")


def test_a_blind_reader_cannot_freeze_a_report_that_would_omit_their_cases(admin, reviewer):
    hidden = records.scored(confirmed="normal", site="North")
    records.scored(confirmed="normal", site="South")
    validation = started(admin, [reviewer], filters="site=North")

    refused = reviewer.post("/reports/freeze/", {"title": "All"}, follow=True)
    assert "You are reading 1 of these cases blind" in refused.text
    assert reviewer.post("/api/v1/reports/", {"title": "All"}).status_code == 409
    assert not Report.objects.exists()
    assert (
        "Frozen by reviewer"
        in reviewer.post("/reports/freeze/?site=South", {"title": "South"}, follow=True).text
    )

    everything = admin.post("/api/v1/reports/", {"title": "All"}).json()["id"]
    for url in (
        f"/reports/{everything}/",
        f"/api/v1/reports/{everything}/",
        f"/api/v1/reports/{everything}/export/",
    ):
        reply = reviewer.get(url)
        assert (reply.status_code, "reading blind in a validation" in reply.text) == (403, True)
    assert reviewer.post(f"/reports/{everything}/reveal/").status_code == 403
    answer(reviewer, validation, hidden, "normal")
    assert not Case.objects.filter(exposures__user=reviewer.user).exists()


def test_a_later_conflict_changes_nothing_and_a_join_that_replaces_a_result_is_an_amendment(admin):
    older = records.scored("normal", site="South")
    member = records.scored("pneumonia", confirmed="pneumonia", site="North")
    validation = started(admin, reference="import", filters="site=North")
    Case.objects.filter(pk=member.pk).update(conflicts_with=older)

    def frozen():
        figures = call(admin, validation, "freeze")["figures"]
        return figures["models"][0]["summary"]["confusion_matrix"][1], [
            each["author"] for each in figures["amendments"]
        ]

    assert frozen() == ([0, 1], [])
    with case_lock():
        copies.join(None, records.fresh(older), records.fresh(member))
    assert frozen() == ([1, 0], ["CXRweb"])


def test_correcting_a_patient_or_releasing_an_image_changes_nothing_without_an_amendment(admin):
    trained = records.scored(patient_id="T1", site="South")
    records.version().trained_patients.create(patient_key=trained.patient_key)
    missed = records.scored("normal", confirmed="pneumonia", site="North")
    references.import_label(None, held := records.stopped("held", site="North"), "pneumonia")
    validation = started(admin, reference="import", filters="site=North")

    admin.patch(f"/api/v1/cases/{missed.uuid}/", {"patient_id": "T1", "site": "South"}, JSON)
    records.scored("pneumonia", case=held)

    def frozen():
        figures = call(admin, validation, "freeze")["figures"]
        return figures["models"][0]["summary"]["confusion_matrix"][1], figures["not_taken_in"]

    assert frozen() == ([1, 0], "1 changed patient, 1 changed scoring status")
    call(admin, validation, "update-references", reason="The patient was misidentified")
    assert frozen() == ([0, 1], "")


def test_erasing_images_of_a_cohort_is_an_amendment(admin):
    cases = [records.scored(confirmed="pneumonia", patient_id="P1") for _ in range(2)]
    validation = started(admin, reference="import")
    admin.delete(f"/api/v1/cases/{cases[0].uuid}/patient/")

    assert call(admin, validation, "freeze")["figures"]["amendments"] == [
        {"change": "Removed 2 images from the cohort", "reason": "Erased", "author": "admin"}
    ]


def test_a_finding_that_a_model_gains_after_the_start_is_not_in_the_report(admin):
    case, vendor = records.scored(), records.vendor(effusion=0.5)
    records.import_findings(case, effusion=True, pneumonia=True)
    records.score(case, vendor, effusion=0.9)
    validation = started(
        admin, reference="import", targets=["pneumonia", "effusion"], versions=["first", "Vendor"]
    )
    ModelVersion.objects.filter(pk=vendor.pk).update(thresholds={"effusion": 0.5, "pneumonia": 0.5})
    records.score(case, records.vendor(), pneumonia=0.9)

    models = call(admin, validation, "freeze")["figures"]["models"]

    assert [(each["target"], each["name"], each["threshold"]) for each in models] == [
        ("pneumonia", "first", 0.5),
        ("effusion", "Vendor", 0.5),
    ]


def test_a_score_that_a_cohort_image_gains_from_its_copy_is_an_amendment(admin):
    member, copy = records.scored(site="North"), records.scored(site="South")
    records.import_findings(member, effusion=True)
    records.score(copy, records.vendor(effusion=0.5), effusion=0.1)
    validation = started(
        admin, reference="import", filters="site=North", target="effusion", versions=["Vendor"]
    )
    with case_lock():
        copies.join(None, records.fresh(member), records.fresh(copy))

    figures = call(admin, validation, "freeze")["figures"]

    assert figures["models"][0]["summary"]["n"] == 1
    assert [each["change"] for each in figures["amendments"]] == [
        f"Gave case {member} the results that only case {copy} had"
    ]
