"""The "Read blind" switch, what is said where blinding hides something, and what is recorded as seen."""

import re

import pytest

from classifier.models import Case, Exposure
from classifier.services.site import accounts
from classifier.services.worker import scoring_loop
from tests.support import records
from tests.support.phantom import film
from tests.support.servers import ROOT
from tests.support.validations import JSON, answer, call, started


def switch(person, on):
    assert person.patch("/api/v1/users/me/", {"reads_blind": on}, JSON).json()["reads_blind"] == on


def test_it_starts_on_for_reviewers_and_off_for_admins(site):
    added = [accounts.add_user(None, role, role, None) for role in ("reviewer", "admin")]

    assert [each.reads_blind for each in added] == [True, False]


def test_with_it_off_every_result_is_shown_and_reads_are_not_blind(admin):
    listed, unlisted = records.scored("covid19", site="North"), records.scored(site="South")
    triage = "/cases/?order=triage&site=North"
    assert 'aria-checked="true"' in admin.text(triage)
    assert "Hidden until" in admin.text(triage)

    reply = admin.post(
        "/account/read-blind/", {"reads_blind": "false"}, headers={"Referer": f"http://testserver{triage}"}
    )

    assert reply.url.endswith(triage)
    assert "Hidden until" not in admin.text(triage)
    assert not admin.read(records.scored(), "normal").json()["blind"]
    switch(admin, True)
    assert [admin.read(case, "normal").json()["blind"] for case in (listed, unlisted)] == [False, True]
    assert "Switched “Read blind” off" in admin.text("/audit/")


def test_an_export_with_it_off_is_recorded_as_seeing_its_cases(reviewer):
    exported, other = records.scored(site="North"), records.scored(site="South")
    switch(reviewer, False)
    reviewer.text("/api/v1/export/", {"site": "North"})
    switch(reviewer, True)

    assert [reviewer.read(case, "normal").json()["blind"] for case in (exported, other)] == [False, True]


def test_a_validations_reader_stays_blind_with_it_off_and_is_told_why(admin, reviewer):
    case = records.scored("covid19", accession="A100")
    switch(reviewer, False)
    validation = started(admin, [reviewer])

    for url in (case.get_absolute_url(), f"/api/v1/cases/{case.uuid}/", f"/cases/{case.uuid}/overlay.json"):
        reply = reviewer.get(url)
        assert (reply.status_code, "validation that you are reading blind" in reply.text) == (403, True)
    assert (
        "1 matching case is not listed" in reviewer.post("/cases/search/", {"text": "A100"}, follow=True).text
    )
    found = reviewer.post("/api/v1/cases/search/", {"text": "A100"}).json()
    assert (found["count"], found["blinding"][:15]) == (0, "1 matching case")
    answer(reviewer, validation, case, "normal")
    assert call(admin, validation, "freeze")["figures"]["readers"][0]["not_blind"] == 0


@pytest.mark.parametrize("sent_it_first", [True, False])
def test_a_reader_who_uploads_a_hidden_image_is_told_why_it_has_no_result(
    admin, reviewer, worker, sent_it_first
):
    def upload(person):
        return person.post("/api/v1/cases/", {"image": records.file_of(film())})

    assert upload(reviewer if sent_it_first else admin).status_code == 202
    Case.objects.update(released=True)
    scoring_loop.score_for_a_turn(worker)
    started(admin, [reviewer])

    reply = upload(reviewer)

    assert (reply.status_code, "validation that you are reading blind" in reply.text) == (409, True)


def test_a_search_says_that_file_names_are_left_out_only_while_blind(reviewer):
    records.scored(name="covid_7.png")

    def search():
        return reviewer.post("/api/v1/cases/search/", {"text": "covid"}).json()

    assert (search()["count"], "file names" in search()["blinding"]) == (0, True)
    switch(reviewer, False)
    assert (search()["count"], search()["blinding"]) == (1, "")


@pytest.mark.parametrize("path", ["/reports/{}/", "/api/v1/reports/{}/", "/api/v1/reports/{}/export/"])
def test_opening_a_report_is_seeing_its_own_cases_and_no_others(admin, reviewer, path):
    inside, outside = (records.scored(confirmed="normal", site=site) for site in ("North", "South"))
    report = admin.post("/api/v1/reports/?site=North", {"title": "North"}).json()["id"]

    reviewer.text("/dashboard/reports/")
    reviewer.text(path.format(report))

    validation = started(admin, [reviewer])
    tasks = {each["case"]: each["blind"] for each in reviewer.json(f"validations/{validation.pk}/tasks/")}
    assert tasks == {str(inside.uuid): False, str(outside.uuid): True}
    call(admin, validation, "stop", reason="Enough")
    assert [reviewer.read(case, "normal").json()["blind"] for case in (inside, outside)] == [False, True]
    assert not Exposure.objects.filter(user=reviewer.user).exists()


@pytest.mark.parametrize("kind", ["dashboard", "validation"])
def test_a_report_on_another_finding_leaves_routine_reading_blind(admin, reviewer, kind):
    records.score(case := records.scored(), records.vendor(effusion=0.5), effusion=0.9)
    records.import_findings(case, effusion=True)
    plan = {"target": "effusion", "versions": ["Vendor"]}
    if kind == "dashboard":
        report = admin.post("/api/v1/reports/?target=effusion", {"title": "Effusion"}).json()
    else:
        report = call(admin, started(admin, reference="import", **plan), "freeze")

    reviewer.text(f"/reports/{report['id']}/")

    assert admin.read(case, "normal").json()["blind"]
    tasks = reviewer.json(f"validations/{started(admin, [reviewer], **plan).pk}/tasks/")
    assert [task["blind"] for task in tasks] == [False]


def test_only_one_module_decides_or_records_blinding():
    """Check that only the blinding module touches its records. Others may call it and read `is_open`."""
    records_of_blinding = re.compile(
        r"Exposure\.objects|\.exposures\b|[.]seen_by|_seen_by|metrics_seen_at|unconfirmed_cases|\.reads_blind"
    )
    sources = [
        path for path in (ROOT / "classifier").rglob("*.py") if not {"models", "migrations"} & set(path.parts)
    ]

    assert [path.name for path in sources if records_of_blinding.search(path.read_text())] == ["blinding.py"]


@pytest.mark.parametrize("kind", ["label", "score"])
def test_a_preview_that_compares_with_what_is_stored_counts_as_seeing_it(reviewer, kind):
    records.score(case := records.scored(), records.vendor(pneumonia=0.5), pneumonia=0.9)
    records.import_findings(case, pneumonia=True)
    sheet = f"case_id,{kind}\n{case.uuid},{'normal' if kind == 'label' else 0.9}\n"
    model = {"name": "Vendor", "target": "pneumonia"} if kind == "score" else {}

    preview = reviewer.post(f"/api/v1/{kind}-imports/", {"file": records.file_of(sheet.encode())} | model)

    assert preview.status_code == 201
    assert not reviewer.read(case, "normal").json()["blind"]
