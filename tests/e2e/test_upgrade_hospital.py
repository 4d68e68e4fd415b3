"""Tests that the current code opens a site that release 0.2.0 filled and connected to DICOM nodes."""

import json
from contextlib import closing

import pytest

from tests.support import upgraded_studies
from tests.support.nodes import filed_under
from tests.support.old_hospital import TAGS, Hospital, patient_of, rival_record, study_of, xray
from tests.support.releases import as_before, await_backfills, launcher_of
from tests.support.running import UNGATED
from tests.support.servers import free_port, until

KEPT = (
    *("id", "status", "prediction", "confirmed_label", "confirmed_by", "blind_label", "pcr", "created_at"),
    *("patient", "patient_id", "accession", "site", "in_conflict", "study_date", "age", "sex", "view"),
)
STORED = """
import json
rows = Case.objects.values("uuid", "patient", "study_uid", "issuer", "birth_key")
print(json.dumps({str(row.pop("uuid")): {"held_out": row.pop("patient") % 5 == 0, **row} for row in rows}))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return launcher_of("0.2.0", tmp_path_factory.mktemp("released"))


@pytest.fixture
def hospital():
    with closing(Hospital()) as made:
        yield made


def state_of(hospital):
    lead = hospital.lead
    listed, stored = {case["id"]: case for case in lead.cases()}, json.loads(lead.site.query(STORED))
    frozen = ("id", "title", "created_at", "figures")
    state = {
        "reports": [{field: each[field] for field in frozen} for each in lead.json("reports/")["results"]],
        "validation": lead.json(f"{hospital.validation}/"),
        "validation's rows": lead.get(f"{hospital.validation}/export/").text,
        "cases": len(listed),
    }
    for name, uuid in hospital.cases.items():
        original = lead.get(f"cases/{uuid}/original/")
        state[name] = {field: listed[uuid][field] for field in KEPT} | {
            **stored[uuid],
            "reads": lead.json(f"cases/{uuid}/reads/"),
            "original": original.ok and original.content,
        }
    return state


def check_unchanged(hospital, before):
    after = state_of(hospital)
    for name in before:
        assert as_before(after[name], before[name]) == before[name], name


def check_clinicians(hospital):
    """Check that each user sees their own patients, and a notice in place of a colleague's patient."""
    cleo, dana, cases = hospital.cleo, hospital.dana, hospital.cases
    for name, strangers_id in (
        ("wrong first", rival_record("wrong first")[0]),
        ("anonymous", patient_of("anonymous")),
    ):
        shown = cleo.json(f"cases/{cases[name]}/")
        assert (shown["withheld"], shown["patient_id"], shown["prediction"]) == (True, "", None)
        assert strangers_id not in json.dumps(cleo.cases())
        assert not cleo.get(f"cases/{cases[name]}/picture/").ok
        assert dana.json(f"cases/{cases[name]}/")["patient_id"] == strangers_id
    assert cleo.json(f"cases/{cases['typed over']}/")["patient_id"] == "TYPED"
    assert "PRIVATE" not in json.dumps(cleo.cases())
    gone = {"id": hospital.erased, "gone": True}
    assert gone in cleo.json("changes/")["changes"]
    assert gone not in dana.json("changes/")["changes"]


def record_of(name):
    return patient_of(name), study_of(name)


def check_deliveries(hospital, waiting_events):
    lead = hospital.lead
    until(lambda: not any(tally["waiting"] for tally in hospital.tallies()), pause=0.3)
    owed = [
        *map(record_of, ("north waiting", "sent twice", "uploaded first", "unscored")),
        rival_record("waiting resolved"),
    ]
    # Each result is a report and a heat map.
    assert filed_under(hospital.north) == sorted(owed * 2)
    assert filed_under(hospital.south) == [record_of("south waiting")] * 2

    names = {uuid: name for name, uuid in hospital.cases.items()}
    north, south = (
        {
            (names[each["case"]], each["status"])
            for each in lead.json(f"peers/{peer['id']}/deliveries/", page_size=500)["results"]
            if each["status"] != "done"
        }
        for peer in lead.json("peers/")["results"]
    )
    assert north == {
        (name, "held") for name in ("waiting id", "waiting accession", "waiting resolved", "open rival")
    }
    assert south == {("open conflict", "held")}
    until(lambda: waiting_events <= hospital.hook.events)
    until(lambda: lead.json(hospital.waiting_pull)["status"] == "done", pause=0.3)


def check_alerts(hospital):
    """Check that each node is told of each result that release 0.2.0 put into a wrong record there."""
    alerts = hospital.lead.json("alerts/", page_size=500)["results"]
    misfiled = [each for each in alerts if each["kind"] == "misfiled"]
    wrong = ("corrected id", "corrected accession", "removed and corrected", "wrong first")
    assert sorted(
        (each["study"]["study_uid"], node.aet, each["ending"])
        for each in misfiled
        for node in hospital.nodes
        if node.aet in each["message"]
    ) == sorted(
        (study_of(name), node.aet, "") for name in (*wrong, "typed over", "shared") for node in hospital.nodes
    )
    records = {(each["study"]["patient_id"], each["study"]["study_uid"]) for each in misfiled}
    assert records >= {record_of("corrected id"), record_of("wrong first")}


def check_later_images(hospital, before):
    """Check that the old merges and the old split decide whose new images are."""
    in_split_study = {"StudyInstanceUID": study_of("split off"), "InstitutionName": "East"}
    later = {
        "later id": ("merged id", {"PatientID": patient_of("merged other id"), "PatientBirthDate": ""}),
        "later birth": ("merged birth", TAGS["merged other birth"]),
        "later split": ("split", TAGS["split"]),
        "later split off": ("split off", TAGS["split off"]),
        "later view": ("split off", TAGS["split off"] | in_split_study),
    }
    for name, (earlier, tags) in later.items():
        case = hospital.lead.upload(xray(name, **tags))
        assert hospital.lead.json(f"cases/{case}/")["patient"] == before[earlier]["patient"], name


def check_studies(studies, before):
    upgraded_studies.check_intact(studies, before)
    studies.post("cases/reveal/")
    until(lambda: upgraded_studies.has_exact_weeks(studies), pause=0.3)
    upgraded_studies.check_work_goes_on(studies, before)


def check_paused(hospital):
    lead = hospital.lead
    paths = [
        f"{kind}/{each['id']}" for kind in ("peers", "webhooks") for each in lead.json(f"{kind}/")["results"]
    ]
    assert [lead.json(f"{path}/")["paused"] for path in paths] == [True] * 3
    for path in paths:
        hospital.post(f"{path}/retry/")
    # Scoring an image takes many times longer than the dispatcher needs to find what is due.
    lead.upload(xray("after the restore"))
    lead.wait()
    assert hospital.north.received == hospital.south.received == []
    assert not hospital.hook.events
    assert lead.json(hospital.waiting_pull)["status"] == "queued"
    return paths


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_a_connected_site_and_its_backup_open_whole(new_site, released, hospital, tmp_path, stack):
    variables = {"CXRWEB_DICOM_PORT": str(free_port()), "CXRWEB_LEASE_SECONDS": "10"}
    site = new_site(stack, launcher=released, **variables).serve()
    hospital.fill(site)
    hospital.post("cases/reveal/")
    hospital.post(f"{hospital.validation}/reveal/")
    before, studies = state_of(hospital), hospital.studies
    old_studies = upgraded_studies.state_of(studies)
    assert before["merged id"]["patient"] == before["merged other id"]["patient"]
    assert before["merged birth"]["patient"] == before["merged other birth"]["patient"]
    assert before["split"]["patient"] != before["split off"]["patient"]
    events = {each["event"] for each in hospital.lead.json("webhooks/1/deliveries/")["results"]}
    assert events
    cursor = hospital.cleo.json("changes/")["cursor"]
    site.run("backup", tmp_path / "old.zip")
    site.kill()
    (site.folder / "scoring paused").unlink()

    site.launcher = UNGATED
    hospital.turn_to(site)
    site.serve("--no-worker")
    for peer in ("peers/1", "peers/2", "webhooks/1"):
        hospital.post(f"{peer}/retry/")
    check_clinicians(hospital)
    news = hospital.cleo.json("changes/", since=cursor)["changes"]
    assert {hospital.erased, hospital.cases["wrong first"]} <= {each["id"] for each in news}
    check_unchanged(hospital, before)
    # The one intended change: a header that names the patient now outranks an anonymised one.
    before["uploaded first"]["study_uid"] = study_of("uploaded first")
    site.start_worker()
    await_backfills(site)
    hospital.lead.wait()
    check_unchanged(hospital, before)
    check_clinicians(hospital)
    check_deliveries(hospital, events)
    check_alerts(hospital)
    check_later_images(hospital, before)
    check_studies(studies, old_studies)
    upgraded_studies.check_a_new_backup_restores(studies, new_site(stack, bare=True), tmp_path / "new.zip")
    site.kill()

    restored = new_site(stack, bare=True, launcher=UNGATED, **variables)
    restored.run("restore", tmp_path / "old.zip")
    hospital.turn_to(restored)
    restored.serve()
    await_backfills(restored)
    check_unchanged(hospital, before)
    check_clinicians(hospital)
    for path in check_paused(hospital):
        hospital.post(f"{path}/resume/")
    check_deliveries(hospital, events)
    check_alerts(hospital)
    check_later_images(hospital, before)
    check_studies(studies, old_studies)
