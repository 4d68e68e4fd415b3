import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from tests.support import phantom
from tests.support.resending import image
from tests.support.running import UNGATED
from tests.support.servers import until

THEIRS = re.compile(rb"(?i)zimmerfeld|MRN-4711")
IDENTITY = {"PatientName": "ZIMMERFELD^ODA", "PatientID": "MRN-4711", "PatientBirthDate": "19610304"}
# Confirmed cases to train on, with the patient's among those that are learnt from.
PREPARE = """
from classifier.services.reading import references
others = list(Case.objects.filter(status="scored").order_by("pk"))
for number, case in enumerate(others):
    key = 1 if case.patient_id == "MRN-4711" else 5 * number + 5 + (number % 7 > 0)
    Case.objects.filter(pk=case.pk).update(patient=Patient.objects.get_or_create(key=key)[0])
    references.import_label(None, case, ("normal", "pneumonia")[number % 2])
Case.objects.filter(patient_id="MRN-4711").update(patient=1)
"""
TRAIN = """
import time
from classifier.services.worker import training_jobs
training_jobs.start(User.objects.first())
while not TrainingJob.objects.get().stage:
    time.sleep(0.02)
"""
# A backup that has taken its snapshot, and waits there for the test.
SLOW_BACKUP = """
import pathlib, time
from classifier.services.site import backup
write = backup._write_table
def write_and_wait(archive, model):
    count = write(archive, model)
    pathlib.Path("backing up").touch()
    while not pathlib.Path("go on").exists():
        time.sleep(0.05)
    return count
backup._write_table = write_and_wait
backup.back_up(pathlib.Path("site.zip"), lambda: None)
"""


def bucket_of(site):
    names = {"aws_access_key_id": "AWS_ACCESS_KEY_ID", "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY"}
    options = {option: site.environment[name] for option, name in names.items()}
    s3 = boto3.resource("s3", "us-east-1", endpoint_url=site.environment["CXRWEB_S3_ENDPOINT"], **options)
    return s3.Bucket(site.environment["CXRWEB_S3_BUCKET"])


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_nothing_of_a_patient_is_left_and_a_neighbour_is_untouched(
    new_site, visit, postgres, tmp_path, stack
):
    (temporary := tmp_path / "temporary").mkdir()
    site = new_site(stack, launcher=UNGATED, TMPDIR=str(temporary), CXRWEB_LEASE_SECONDS="15")
    if stack == "hospital":
        bucket_of(site).Versioning().enable()
    api = site.serve().api()
    site.add_person("root", "admin")
    api.upload_batch({f"{n}.png": phantom.film(n) for n in range(76)})
    disc = {
        "ZIMMERFELD_ODA/IM1": image(0, **IDENTITY),
        "ZIMMERFELD_ODA/IM1 again": image(0, "JPEG 2000", **IDENTITY),
        "ZIMMERFELD_ODA/IM2": image(1, **IDENTITY, InstitutionName="ICU")[:3000],
        "ZIMMERFELD_ODA/letter.txt": b"Dear colleague",
        "reports/MRN-4711.pdf": b"%PDF",
        "reports/SR1": image(0, **IDENTITY, SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11"),
        "NEIGHBOUR/IM1": image(2),
        "NEIGHBOUR/letter.txt": b"Dear colleague",
    }
    batch = api.upload_batch({"disc.zip": phantom.archive(disc | {"padding.bin": phantom.film() * 60})})
    api.wait()
    site.query(PREPARE)
    neighbour = api.post("cases/search/", json={"text": "MRN0001"}).json()["results"][0]
    page = visit(site, "root")
    page.goto("/cases/")
    page.get_by_label("Search").fill("Zimmerfeld")
    page.get_by_role("button", name="Search").click()
    page.locator("a.film").last.click()
    backup = site.start("shell", "--no-imports", "-c", SLOW_BACKUP)
    until((site.folder / "backing up").exists)
    (paused := site.folder / "scoring paused").touch()
    site.query(TRAIN)
    api.upload(image(4, **IDENTITY, InstitutionName="Elsewhere"), "Zimmerfeld.dcm")

    page.get_by_role("link", name="Erase…").click()
    page.get_by_role("button", name="Erase the ticked cases").click()
    page.get_by_text("Cases erased, with all their files: 3.").wait_for()
    paused.unlink()
    (site.folder / "go on").touch()

    assert backup.wait(120) == 0
    until(lambda: site.query("print(TrainingJob.objects.get().is_waiting)") == "False", pause=1)
    assert (
        site.query(
            "print(TrainingJob.objects.get().status, TrainedPatient.objects.filter(patient_key=1).count())"
        )
        == "done 0"
    )
    for path in (
        "/cases/",
        f"/batches/{batch}/",
        "/audit/",
        "/dashboard/",
        "/api/v1/export/?identifiers=true",
    ):
        text = page.request.get(path).body()
        assert not THEIRS.search(text)
        assert b"never arrived" not in text
    with zipfile.ZipFile(site.folder / "site.zip") as archive:
        assert not [name for name in archive.namelist() if THEIRS.search(archive.read(name))]
    until(
        lambda: not [at for at in tmp_path.rglob("*") if at.is_file() and THEIRS.search(at.read_bytes())],
        30,
        1,
    )
    if stack == "hospital":
        assert not THEIRS.search(postgres.dump(site.environment["DATABASE_URL"]))
        versions = [each for each in bucket_of(site).object_versions.filter(Prefix="cases/") if each.size]
        assert len(versions) > 76
        assert not [each.key for each in versions if THEIRS.search(each.get()["Body"].read())]
    assert api.json(f"cases/{neighbour['id']}/").items() >= neighbour.items()
    assert api.get(f"cases/{neighbour['id']}/original/").content == disc["NEIGHBOUR/IM1"]
    assert "NEIGHBOUR/letter.txt" in api.get(f"batches/{batch}/files/").text


def test_an_upload_in_flight_has_no_name_in_the_temporary_folder(new_site, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    site = new_site(TMPDIR=str(temporary)).serve("--no-worker")
    api = site.api()
    archive = phantom.archive({f"{n}.dcm": phantom.dicom(phantom.chest(n)) for n in range(150)})

    with ThreadPoolExecutor() as pool:
        pool.submit(api.upload_batch, {"disc.zip": archive})
        until(lambda: list(site.data.glob("files/cases/*")), pause=0.005)
        site.kill()

    assert len(archive) > 10**7
    assert list(temporary.iterdir()) == []
