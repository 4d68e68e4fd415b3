"""Tests DICOM networking against Orthanc and DCMTK. Each test runs in its own network."""

import io
import subprocess
from collections import Counter
from contextlib import closing

import pydicom
from dicomweb_client import DICOMwebClient
from playwright.sync_api import expect

from tests.support.pacs import Orthanc, c_store, faults_in, instance, storescp
from tests.support.running import UNGATED
from tests.support.servers import free_port, listens, program, ran_in_own_network, until

# Each study's objects. Half go by C-STORE and half by STOW-RS, and some by both.
MIX = [["chest"]] * 2 + [
    ["chest", "lateral", "report"],
    ["ct"],
    ["ct", "report"],
    ["hand"],
    ["hand"],
    ["report"],
]
STUDIES = 200


def receiving_site(new_site, **variables):
    site = new_site(launcher=UNGATED, CXRWEB_DICOM_PORT=str(port := free_port()), **variables).serve()
    until(lambda: listens(port))
    site.dicom_port = port
    return site


def traffic(api):
    totals = Counter()
    for row in api.json("traffic/")["results"]:
        totals[row["outcome"]] += row["count"]
    return totals


def all_delivered(api, count):
    until(lambda: api.json("peers/")["results"][0]["deliveries"]["done"] == count, 60, 0.5)


def assert_no_name_is_kept(site):
    holders = {
        path.name for path in site.folder.rglob("*") if path.is_file() and b"PLANTED" in path.read_bytes()
    }
    assert holders == {"original"}


def test_orthanc_forwards_mixed_studies_and_gets_each_result_once(request, new_site, tmp_path):
    if ran_in_own_network(request):
        return
    site = receiving_site(new_site)
    api = site.api()
    with closing(Orthanc(tmp_path / "orthanc", site, api.token)) as orthanc:
        site.run(
            "add_peer",
            "PACS",
            "--aet",
            "ORTHANC",
            "--host",
            "localhost",
            "--port",
            orthanc.port,
            "--send-results",
        )
        api.patch("peers/1/", json={"account": "lead"}).raise_for_status()
        kinds = [MIX[number % len(MIX)] for number in range(STUDIES)]
        added = (orthanc.add(instance(number, kind)) for number, each in enumerate(kinds) for kind in each)
        studies = list(dict.fromkeys(added))
        chests = [number for number, each in enumerate(kinds) if "chest" in each]
        # By instance, since results join their studies meanwhile.
        objects = [
            [each["ID"] for each in orthanc.get(f"studies/{study}/instances").json()] for study in studies
        ]
        by_c_store, by_stow = (sum(part, []) for part in (objects[:108], objects[92:]))  # noqa: RUF017
        orthanc.post("modalities/cxrweb/store", json=by_c_store)
        orthanc.post("dicom-web/servers/cxrweb/stow", json={"Resources": by_stow})
        api.wait()
        # The tally counts arrivals that have been answered, and one result answers both routes.
        all_delivered(api, len(chests) + sum(92 <= number < 108 for number in chests))

        counted = traffic(api)
        assert counted.total() == len(by_c_store) + len(by_stow)
        assert counted["refused"] == 0
        assert (api.count("scored"), api.count("held")) == (len(chests), STUDIES // len(MIX))
        results = []
        for number, study in enumerate(studies):
            new = [
                each["ID"]
                for each in orthanc.get(f"studies/{study}/instances").json()
                if each["ID"] not in objects[number]
            ]
            assert len(new) == (2 if number in chests else 0)
            results += new
        assert orthanc.get("statistics").json()["CountStudies"] == STUDIES
        for result in results:
            (path := tmp_path / "result.dcm").write_bytes(orthanc.get(f"instances/{result}/file").content)
            assert faults_in(path) == []

        orthanc.post("modalities/cxrweb/store", json=results[:20])
        orthanc.post("dicom-web/servers/cxrweb/stow", json={"Resources": results[20:40]})
        assert traffic(api) - counted == {"dropped": 40}
    DICOMwebClient(f"{site.url}/dicomweb", session=api).store_instances(
        [pydicom.dcmread(io.BytesIO(instance(900)))]
    )
    assert api.json("cases/")["results"][0]["accession"] == "ACC0900"
    assert_no_name_is_kept(site)


def test_a_pull_fetches_exactly_what_is_there_through_a_restart(request, new_site, tmp_path):
    if ran_in_own_network(request):
        return
    site = receiving_site(new_site, CXRWEB_LEASE_SECONDS="6", CXRWEB_PULL_PAUSE_SECONDS="0.02")
    site.add_person("ada", "admin")
    api, page = site.api(), request.getfixturevalue("visit")(site, "ada")
    with closing(Orthanc(tmp_path / "orthanc", site, api.token)) as orthanc:
        for number in range(10, 110):
            for kind in ("ct",) if number < 30 else ("chest", "hand"):
                orthanc.add(instance(number, kind))
        page.goto("/connections/")
        for label, value in {
            "Name": "PACS",
            "AE title": "ORTHANC",
            "Host": "127.0.0.1",
            "Port": orthanc.port,
        }.items():
            page.get_by_label(label).fill(str(value))
        page.get_by_role("button", name="Add node").click()
        page.get_by_role("button", name="Echo").click()
        expect(page.get_by_text("PACS answered the echo")).to_be_visible()
        page.locator("#peer-1").click()
        page.get_by_label("Accession numbers").fill(
            "\n".join(["ACC*", *(f"ACC{number:04}" for number in range(1, 100))])
        )
        page.get_by_role("button", name="Look up").click()
        fetch = page.get_by_role("button", name="Fetch 70 studies")
        expect(fetch).to_be_visible()
        assert not api.cases()
        fetch.click()
        until(lambda: len(api.cases()) > 10)
        site.kill()
        site.serve()
        until(lambda: api.json("pulls/1/")["status"] == "done", pause=0.5)
        page.reload()
        expect(page.locator("#fetched")).to_have_text("70 of 70 studies fetched")

        assert sorted(case["accession"] for case in api.cases()) == [
            f"ACC{number:04}" for number in range(30, 100)
        ]
        assert api.json("cases/", batch=api.json("pulls/1/")["batch"])["count"] == 70
        items = api.json("pulls/1/items/", page_size=500)["results"]
        unknown = {item["accession"] for item in items if item["state"] == "unknown"}
        assert unknown == {"ACC*", *(f"ACC{number:04}" for number in range(1, 10))}

        api.post("pulls/", json={"peer": "PACS", "date_from": "2021-05-01", "date_to": "2021-05-02"})
        until(lambda: api.json("pulls/2/")["status"] == "done")
        found = {item["accession"] for item in api.json("pulls/2/items/")["results"]}
        assert found == {"ACC0056", "ACC0057", "ACC0084", "ACC0085"}
    assert_no_name_is_kept(site)


def test_killing_any_part_loses_no_acknowledged_film_and_no_delivery(request, new_site, tmp_path):
    if ran_in_own_network(request):
        return
    site, peer_port = receiving_site(new_site, CXRWEB_LEASE_SECONDS="6"), free_port()
    api, landed = site.api(), tmp_path / "landed"
    assert c_store(site.dicom_port, instance(0)) is None
    site.run(
        "add_peer", "PACS", "--aet", "PACS", "--host", "127.0.0.1", "--port", peer_port, "--send-results"
    )
    assert c_store(site.dicom_port, instance(0), called="ELSEWHERE") is None
    assert [row["sender"] for row in api.json("traffic/")["results"]] == ["PACS", "PACS at 127.0.0.1"]
    (films := tmp_path / "films").mkdir()
    for number in range(40):
        (films / f"{number:02}").write_bytes(instance(number))
    to_us = ["-aet", "PACS", "-aec", "CXRWEB", "127.0.0.1", str(site.dicom_port)]
    subprocess.run([program("echoscu", "/usr/bin"), *to_us], check=True)

    def send(paths):
        command = [program("storescu", "/usr/bin"), "-v", *to_us, *paths]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    paths, acknowledged = sorted(films.iterdir()), 0
    for line in send(paths).stdout:
        acknowledged += "Store Response (Success)" in line
        if acknowledged == 15 and "Success" in line:
            site.child("dicom").kill()
    assert 15 <= acknowledged < len(paths)
    until(lambda: site.log.count("The DICOM receiver is") == 2)
    assert send(paths[acknowledged:]).communicate()[0].count("(Success)") == len(paths) - acknowledged
    with storescp(landed, peer_port):
        until(lambda: len(list(landed.iterdir())) > 6)
        for process in site.pool_processes():  # They are mostly idle by now.
            process.kill()
    until(lambda: api.json("peers/")["results"][0]["problem"])
    with storescp(landed, peer_port):
        until(lambda: len(list(landed.iterdir())) > 30)
        site.child("sweep").kill()
        all_delivered(api, len(paths))

    studies = Counter(pydicom.dcmread(path).StudyInstanceUID for path in landed.iterdir())
    assert studies == {f"2.25.1{number}": 2 for number in range(len(paths))}
    assert api.count("scored") == len(paths)

    (site.data / "files" / "cases").rename(site.data / "away")
    (site.data / "files" / "cases").touch()
    assert c_store(site.dicom_port, instance(99)) == [0xA700]
