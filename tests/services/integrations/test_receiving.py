"""Objects that a PACS forwards by STOW-RS. C-STORE differs only in how the bytes are transferred."""

import gzip
from dataclasses import replace

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from classifier.dicomnet import sorting
from classifier.models import Case, Peer, Traffic, Upload
from classifier.services.cases import batches
from classifier.services.integrations import pulls, traffic
from classifier.services.site import accounts
from classifier.services.worker import scoring
from tests.support import phantom, records
from tests.support.pacs import KINDS, STOW, instance, multipart


@pytest.fixture
def stow(outsider):
    token = accounts.create_token(outsider.user, "PACS", scope="upload")
    client = Client(headers={"Authorization": f"Bearer {token}", "Accept": "application/dicom+json"})
    return lambda body, kind=STOW, **headers: client.generic(
        "POST", "/dicomweb/studies", body, kind, headers=headers
    )


def outcomes():
    return sorted((row["outcome"], row["total"]) for row in traffic.lately())


def test_only_chest_radiographs_become_cases_and_everything_is_counted(stow):
    reply = stow(multipart(*(instance(1, kind) for kind in KINDS), instance(1)))

    assert (reply.status_code, reply["Content-Type"]) == (200, "application/dicom+json")
    assert [item["00081155"]["Value"] for item in reply.json()["00081199"]["Value"]][:2] == [
        ["2.25.35"],
        ["2.25.36"],
    ]
    assert sorted(Case.objects.values_list("view", flat=True)) == ["LL", "PA"]
    assert outcomes() == [*[("dropped", 1)] * 3, ("repeated", 1), ("stored", 2)]


def test_pages_show_the_studys_description_in_place_of_a_uid_except_to_a_blind_reader(stow, admin, reviewer):
    described = phantom.dicom(
        phantom.chest(), SOPInstanceUID="2.25.991", StudyDescription="XR Chest PA/COVID"
    )
    assert stow(multipart(described)).status_code == 200
    admin.post("/account/read-blind/", {"reads_blind": "false"})

    for url in ("/cases/", Case.objects.get().get_absolute_url()):
        assert ("XR Chest PA/COVID" in admin.text(url), "2.25.991" in admin.text(url)) == (True, False)
        assert "XR Chest" not in reviewer.text(url)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (instance(2)[:9000], sorting.CUT_SHORT),
        (b"%PDF-1.7", sorting.NOT_DICOM),
        (instance(2) + bytes(300_000), "The file is larger than the limit of 200 kB per image."),
    ],
    ids=["cut short", "no DICOM", "oversized"],
)
def test_what_cannot_be_taken_fails_alone(stow, settings, bad, reason):
    settings.LIMITS = replace(settings.LIMITS, film_bytes=200_000)
    alone, among_others = stow(multipart(bad)), stow(multipart(bad, instance(1)))

    assert (alone.status_code, among_others.status_code) == (409, 202)
    assert [item["00081197"]["Value"] for item in among_others.json()["00081198"]["Value"]] == [[0xC000]]
    assert Traffic.objects.get(outcome="refused").reason == reason
    assert Case.objects.get().accession == "ACC0001"


@pytest.mark.parametrize("cut", [1, 30, 5000, -30, -6])
def test_a_truncated_body_is_never_acknowledged(stow, cut):
    assert stow(multipart(instance(1))[:cut]).status_code == 400
    assert not Case.objects.exists()


def test_another_kind_of_body_is_refused(stow):
    assert stow(instance(1), "application/dicom").status_code == 415
    assert stow(multipart(instance(1)), STOW.replace("xyz", "other")).status_code == 400


def test_a_compressed_body_is_refused_by_name_and_counted(stow):
    reply = stow(gzip.compress(multipart(instance(1))), **{"Content-Encoding": "gzip"})
    assert (reply.status_code, "gzip" in reply.text, outcomes()) == (415, True, [("refused", 1)])


def test_a_makers_private_class_is_judged_by_its_content_like_an_upload(stow):
    private = {"SOPClassUID": "1.2.392.200036.9125.1.1.2"}
    stow(multipart(instance(1, **private), instance(2, **private, Rows=None, PixelData=None)))
    assert (Case.objects.get().accession, outcomes()) == ("ACC0001", [("dropped", 1), ("stored", 1)])


def test_with_storage_down_the_sender_is_told_to_try_again(stow, monkeypatch):
    monkeypatch.setattr("cxrweb.storage.disk.SPARE_BYTES", 10**18)
    assert stow(multipart(instance(1, "ct"), instance(1))).status_code == 503
    assert not Case.objects.exists()


def test_a_peer_names_the_site_and_the_clinicians_of_its_films(stow, outsider, clinician, reviewer, worker):
    call_command(
        "add_peer", "Ward", "--aet", "W", "--host", "localhost", "--site", "North", "--clinician", "clinician"
    )
    Peer.objects.update(account=outsider.user)
    stow(multipart(instance(1)))
    records.work(worker)

    (seen,) = clinician.json("cases/")["results"]
    assert (seen["site"], seen["accession"], bool(seen["prediction"])) == ("North", "ACC0001", True)
    assert clinician.get(f"/api/v1/cases/{seen['id']}/original/").status_code == 404
    assert reviewer.json("cases/")["results"][0]["blinded"]
    assert "PLANTED" not in str(list(Upload.objects.values()))
    Peer.objects.get().clinicians.clear()
    assert clinician.json("cases/")["count"] == 0


def test_live_films_go_behind_someone_at_the_screen_and_ahead_of_bulk(stow, clinician, worker):
    bulk = records.queued(clinician, batch=batches.open_batch(clinician.user, expected=100))
    stow(multipart(instance(1)))
    live, single, order = Case.objects.latest("pk"), records.queued(clinician), []
    while scoring.score_next(worker):
        order += Case.objects.exclude(status="queued").exclude(pk__in=[each.pk for each in order])
    assert order == [single, live, bulk]


@pytest.mark.parametrize(
    "wrong", [["--aet", "A" * 17], ["--host", "pacs:104"], ["--send-results"], ["--port", "0"]]
)
def test_a_peer_that_could_not_work_is_refused(site, wrong):
    with pytest.raises(CommandError):
        call_command("add_peer", "PACS", "--aet", "PACS", "--host", "localhost", *wrong)
    assert not Peer.objects.exists()


def test_strangers_cannot_fill_the_traffic_table(site, monkeypatch):
    monkeypatch.setattr(traffic, "MOST_ROWS_A_DAY", 3)
    for number in range(10):
        traffic.count(f"AE{number}", Traffic.Outcome.REFUSED)
    assert outcomes() == [*[("refused", 1)] * 4, ("refused", 6)]


def test_accession_numbers_are_taken_as_they_are_pasted():
    assert pulls.accessions_in('\ufeff0012\r\n "A 7";\'0013,\t\n\n') == ["0012", "A 7", "0013"]


def test_erasing_a_patient_takes_their_accession_from_a_pull(stow, admin):
    pull = Peer.objects.create(name="PACS", aet="PACS", host="localhost").pulls.create(user=admin.user)
    for accession in ("ACC0001", "ACC0002"):
        pull.items.create(accession=accession)
    stow(multipart(instance(1)))
    admin.delete(f"/api/v1/cases/{Case.objects.get().uuid}/patient/")
    assert [item.accession for item in pull.items.all()] == ["ACC0002"]
