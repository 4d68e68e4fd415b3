"""A RIS export is previewed and imported on the page, through the API and by a command."""

import io
import json
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from classifier.models import Action, AuditEvent, CaseReport, Exposure, LabelSheet, Process, RadiologyReport
from classifier.services.labels import report_previews
from classifier.services.monitoring import processes
from classifier.services.radiology import intake
from classifier.services.shared import submissions
from classifier.services.shared.errors import Refusal
from classifier.services.site import backup
from classifier.services.worker.sweep import sweep
from tests.services.labels.sheets import form_of
from tests.support import records
from tests.support.validations import started

EFFUSION = "The lungs are clear. There is a small left pleural effusion."
NORMAL = "The lungs are clear. No pleural effusion."
SHEET = f"accession,patient_id,report\nA1,P1,{EFFUSION}\nA2,P2,{NORMAL}\n"


def preview(person, sheet=SHEET, **choices):
    return person.post("/api/v1/report-imports/", {"file": records.file_of(sheet.encode()), **choices})


def apply(person, previewed):
    return person.post(f"/api/v1/report-imports/{previewed.json()['id']}/apply/")


def outcomes(reply):
    return [row["outcome"] for row in reply.json()["rows"]]


def open_preview(person, sheet=SHEET):
    return person.post("/radiology-reports/import/", {"file": records.file_of(sheet.encode())}, follow=True)


def submit(person, page, **fields):
    return person.post(page.request["PATH_INFO"], form_of(page) | fields, follow=True)


def effusions():
    return {each.case.accession: each.labels["effusion"] for each in CaseReport.objects.all()}


def audited():
    return list(AuditEvent.objects.filter(action=Action.IMPORTED_REPORTS).values_list("user", "detail"))


@pytest.fixture
def cases(site):
    return [records.scored(accession=f"A{number}", patient_id=f"P{number}") for number in (1, 2)]


def test_the_import_does_what_the_preview_said(reviewer, cases):
    sheet = "accession,patient_id,status,exam,report\n" + "\n".join(
        [
            f"A1,P1,Final,XR Chest,{EFFUSION}",
            f"A1,P1,Final,XR Chest,{EFFUSION}",
            f"A2,P9,Final,XR Chest,{NORMAL}",
            f"A3,P3,Final,XR Chest,{NORMAL}",
            f"A4,P4,Draft,XR Chest,{NORMAL}",
            "A5,P5,Final,CT Head,No haemorrhage.",
            "A6,P6,Final,XR Chest,%PDF-1.4",
            f"1.2E+11,P7,Final,XR Chest,{NORMAL}",
        ]
    )
    expected = ["matched", "repeat", "mismatched", "waiting", "ignored", "ignored", "unreadable", "problem"]

    assert outcomes(previewed := preview(reviewer, sheet)) == expected
    assert (RadiologyReport.objects.count(), audited()) == (0, [])
    assert outcomes(apply(reviewer, previewed)) == expected
    assert effusions() == {"A1": "present"}
    assert audited() == [(reviewer.user.pk, "Rows in the sheet: 8")]


def test_the_page_imports_with_one_click_and_leads_to_the_results(reviewer, cases):
    page = open_preview(reviewer)
    assert "Import 2 reports" in page.text

    done = submit(reviewer, page, **{"import": "1"})

    assert effusions() == {"A1": "present", "A2": "absent"}
    assert 'href="/dashboard/?reference=report"' in done.text
    assert done.context["preview"].counts["matched"] == 2


def test_a_second_click_changes_nothing(reviewer, cases):
    page = open_preview(reviewer)
    replies = [submit(reviewer, page, **{"import": "1", "csrfmiddlewaretoken": token}) for token in "aab"]

    assert [reply.context["preview"].counts["matched"] for reply in replies] == [2, 2, 2]
    assert (RadiologyReport.objects.count(), len(audited())) == (2, 1)


def test_a_changed_choice_is_previewed_before_it_is_imported(reviewer, cases):
    page = open_preview(reviewer, f"Ref,Status,RPT\nA1,Complete,{EFFUSION}\n")
    assert "no column named" in page.text

    page = submit(reviewer, page, accession="Ref", report="RPT")
    (word,) = page.context["form"].word_fields()
    page = submit(reviewer, page, **{word.name: "final", "import": "1"})
    assert ("nothing was imported yet" in page.text, effusions()) == (True, {})

    submit(reviewer, page, **{"import": "1"})
    assert effusions() == {"A1": "present"}


def test_the_api_takes_the_same_choices(reviewer, cases):
    sheet = f"Ref,Status,Signed date,RPT\nA1,Complete,03/04/2026,{EFFUSION}\n"
    columns, words = {"accession": "Ref", "report": "RPT"}, {"status": {"Complete": "final"}}
    assert preview(reviewer, sheet).status_code == 400
    assert preview(reviewer, words='{"status": {"Complete": "normal"}}').status_code == 400

    chosen = {"columns": json.dumps(columns), "words": json.dumps(words), "date_order": "day_first"}
    apply(reviewer, preview(reviewer, sheet, **chosen))

    assert CaseReport.objects.get().written_at.isoformat() == "2026-04-03T23:59:59+00:00"


def test_an_interrupted_import_is_finished_and_audited_once(reviewer, cases, monkeypatch):
    page, receive = open_preview(reviewer), intake.receive

    def first_report_only(reports, *others):
        receive(reports[:1], *others)
        raise ConnectionError

    with monkeypatch.context() as patch:
        patch.setattr(intake, "receive", first_report_only)
        with pytest.raises(ConnectionError):
            report_previews.apply_stored(LabelSheet.objects.get())
    assert "Finish the import" in reviewer.text(page.request["PATH_INFO"])

    reviewer.post(page.request["PATH_INFO"], {"import": "1"})

    assert effusions() == {"A1": "present", "A2": "absent"}
    assert (RadiologyReport.objects.count(), len(audited())) == (2, 1)


def test_reloading_an_import_that_a_restart_cut_short_finishes_it(reviewer, colleague, cases, monkeypatch):
    page, fields = open_preview(reviewer), {"import": "1", "csrfmiddlewaretoken": "a"}
    monkeypatch.setattr(submissions, "PATIENCE_SECONDS", 0.3)
    first_server = processes.Heartbeat(Process.Part.WEB)
    with monkeypatch.context() as patch:  # a killed process never records that its requests ended
        patch.setattr(submissions, "end", lambda *_: None)
        patch.setattr(intake, "receive", Mock(side_effect=Refusal("Stopped")))
        submit(reviewer, page, **fields)
    link = f'href="{page.request["PATH_INFO"]}">Finish the import'
    assert [link in each.text("/radiology-reports/") for each in (reviewer, colleague)] == [True, False]
    assert reviewer.json("radiology-reports/totals/")["unfinished_imports"] == [
        str(LabelSheet.objects.get().uuid)
    ]

    processes.Heartbeat(Process.Part.WEB)
    assert (
        "This action is still running" in submit(reviewer, page, **fields).text,
        effusions(),
    ) == (True, {})

    Process.objects.filter(pk=first_server.id).update(state=Process.State.STOPPED)
    assert "The sheet has been imported" in submit(reviewer, page, **fields).text
    assert (effusions(), len(audited())) == ({"A1": "present", "A2": "absent"}, 1)
    assert link not in reviewer.text("/radiology-reports/")


def test_a_preview_that_an_erasure_deleted_asks_for_the_sheet_again(admin, reviewer, cases):
    page, previewed = open_preview(reviewer), preview(reviewer)

    admin.delete(f"/api/v1/cases/{cases[0].uuid}/")

    for reply in (
        submit(reviewer, page, **{"import": "1"}),
        reviewer.get(page.request["PATH_INFO"], follow=True),
    ):
        assert ("Upload it again" in reply.text, 'type="file"' in reply.text) == (True, True)
    assert "Upload it again" in apply(reviewer, previewed).text


def test_a_report_that_is_deleted_while_its_repeat_arrives_is_labelled_again(reviewer, cases, monkeypatch):
    apply(reviewer, preview(reviewer))
    previewed, lock = preview(reviewer), intake.case_lock

    def delete_then_lock():
        RadiologyReport.objects.all().delete()
        return lock()

    monkeypatch.setattr(intake, "case_lock", delete_then_lock)

    assert outcomes(apply(reviewer, previewed)) == ["matched", "matched"]
    assert effusions() == {"A1": "present", "A2": "absent"}


def test_the_preview_tells_a_blind_reader_only_each_rows_outcome(admin, reviewer, colleague, cases):
    started(admin, [reviewer, colleague], [admin])
    page, reply = open_preview(reviewer), preview(reviewer)

    assert reply.json()["rows"][0] == {"row": 2, "accession": "A1", "outcome": "matched", "message": ""}
    for secret in ("effusion", "lungs", "present", str(cases[0].uuid)[:8]):
        assert secret not in page.text + reply.text
    assert not Exposure.objects.filter(user=reviewer.user).exists()


def test_an_addendum_is_added_to_a_report_that_is_already_here(reviewer, cases):
    apply(reviewer, preview(reviewer, f"accession,report,addendum\nA1,{NORMAL},\n"))
    later = preview(reviewer, f"accession,report,addendum\nA1,{NORMAL},There is a small pleural effusion.\n")

    assert outcomes(apply(reviewer, later)) == ["matched"]
    assert (effusions(), CaseReport.objects.get().labels["pneumothorax"]) == ({"A1": "present"}, "absent")


def test_an_empty_cell_does_not_supersede_a_report(reviewer, cases):
    apply(reviewer, preview(reviewer))

    assert outcomes(apply(reviewer, preview(reviewer, SHEET.replace(EFFUSION, "")))) == ["ignored", "repeat"]
    assert effusions() == {"A1": "present", "A2": "absent"}


def test_an_accession_number_that_has_lost_its_zeros_is_refused(reviewer):
    for accession in ("004211", "007", "7"):
        records.scored(accession=accession)
    previewed = preview(reviewer, f"accession,report\n4211,{NORMAL}\n7,{NORMAL}\n8,{NORMAL}\n")

    assert outcomes(previewed) == outcomes(apply(reviewer, previewed)) == ["problem", "matched", "waiting"]
    assert "leading zeros" in previewed.json()["rows"][0]["message"]


def test_an_imported_sheet_is_emptied_and_a_repeat_gives_its_counts(reviewer, cases):
    first = apply(reviewer, previewed := preview(reviewer))
    again = apply(reviewer, previewed).json()

    assert (again["counts"], again["rows"]) == (first.json()["counts"], [])
    stored = LabelSheet.objects.get()
    assert (bytes(stored.packed_table), stored.rows, stored.report_outcomes["rows"]) == (b"", [], [])


def test_a_previewed_sheet_expires_and_is_not_backed_up(reviewer):
    previewed = preview(reviewer)
    LabelSheet.objects.update(created_at=timezone.now() - timedelta(minutes=61))
    sweep()

    assert apply(reviewer, previewed).status_code == 404
    assert LabelSheet not in backup.kept_models()


def test_erasing_a_patient_deletes_a_previewed_sheet(admin, reviewer, cases):
    previewed = preview(reviewer)

    assert admin.delete(f"/api/v1/cases/{cases[0].uuid}/").status_code == 204
    assert (LabelSheet.objects.count(), apply(reviewer, previewed).status_code) == (0, 404)


def test_an_erasure_stops_an_import_before_it_stores_the_patients_report(admin, reviewer, cases, monkeypatch):
    preview(reviewer)
    receive = intake.receive

    def then_erase(*arguments):
        received = receive(*arguments)
        admin.delete(f"/api/v1/cases/{cases[1].uuid}/")
        return received

    monkeypatch.setattr(intake, "REPORTS_AT_ONCE", 1)
    monkeypatch.setattr(intake, "receive", then_erase)
    with pytest.raises(Refusal, match="Upload it again"):
        report_previews.apply_stored(LabelSheet.objects.get())

    assert list(RadiologyReport.objects.values_list("accessions", flat=True)) == [["A1"]]


def test_a_sheet_of_reports_is_not_a_sheet_of_labels(reviewer):
    sheet = preview(reviewer).json()["id"]

    assert reviewer.get(f"/labels/{sheet}/").status_code == 404
    assert reviewer.post(f"/api/v1/label-imports/{sheet}/apply/").status_code == 404


def test_the_command_previews_imports_and_names_rows_by_number(cases, tmp_path):
    (path := tmp_path / "export.csv").write_text(f"{SHEET}1.2E+11,P3,{NORMAL}\n")

    def run(*options):
        with pytest.raises(CommandError, match="need attention, listed above: 1"):
            call_command("import_reports", path, *options, stdout=(output := io.StringIO()))
        return output.getvalue()

    assert "Row 2: Matched." in run("--dry-run")
    assert (effusions(), audited()) == ({}, [])
    output = run()
    assert "Reports imported: 1 problem, 0 mismatched, 0 unreadable, 2 matched," in output
    assert not any(each in output for each in ("A1", "P1", "effusion"))
    assert effusions() == {"A1": "present", "A2": "absent"}
    assert "0 matched, 0 waiting, 2 repeat" in run()
