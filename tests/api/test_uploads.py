from dataclasses import replace

import pytest
from django.core.management import call_command

from classifier.models import Case, Upload
from classifier.services.shared import files
from tests.support import phantom, records
from tests.support.phantom import film
from tests.support.records import file_of


def upload(person, data, name="film.png", **fields):
    return person.post("/api/v1/cases/", {"image": file_of(data, name), **fields})


def send(person, films, batch=None, **fields):
    url = f"/api/v1/batches/{batch}/files/" if batch else "/api/v1/batches/"
    response = person.post(url, {"files": [file_of(data, name) for name, data in films.items()], **fields})
    assert response.status_code == 202, response.content
    return response.json()


def counts(batch):
    return {state: count for state, count in batch["counts"].items() if count}


def test_the_same_file_is_one_case_whoever_sends_it(clinician, outsider):
    first, again, by_another = (
        upload(person, film(), name)
        for person, name in ((clinician, "Doe.png"), (clinician, "b.png"), (outsider, "c.png"))
    )

    assert [reply.status_code for reply in (first, again, by_another)] == [202, 200, 202]
    assert first.json()["id"] == again.json()["id"] == by_another.json()["id"]
    assert (first.json()["status"], first.json()["prediction"], first.json()["confirmed_label"]) == (
        "queued",
        None,
        None,
    )
    assert "Doe" not in outsider.text(Case.objects.get().get_absolute_url()) + outsider.text("/cases/")


def test_the_same_file_under_another_patient_is_refused(clinician, outsider):
    upload(clinician, film())
    assert upload(clinician, film(), patient_id="P1").json()["patient_id"] == "P1"

    refused = upload(outsider, film(), patient_id="P2")

    assert refused.status_code == 409
    assert "another patient id" in refused.json()["detail"]
    assert outsider.json("cases/")["count"] == 0
    assert counts(send(outsider, {"a.png": film()}, patient_id="P2")) == {"refused": 1}


def test_the_original_comes_back_unchanged_under_a_neutral_name(clinician):
    data = phantom.dicom(phantom.chest())
    case = upload(clinician, data, "Doe.dcm").json()["id"]

    download = clinician.get(f"/api/v1/cases/{case}/original/")

    assert download.getvalue() == data
    assert download["Content-Disposition"] == f'attachment; filename="case-{case[:8]}.dcm"'


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (b"", 400, "empty"),
        (phantom.archive({"a.png": b"a" * 200}), 400, "batches"),
        (b"x" * 1001, 413, "limit"),
    ],
    ids=["empty", "zip", "large"],
)
def test_what_cannot_be_a_case_is_refused_with_its_cause(clinician, settings, data, status, cause):
    settings.LIMITS = replace(settings.LIMITS, film_bytes=1000)

    response = upload(clinician, data)

    assert (response.status_code, Case.objects.count()) == (status, 0)
    assert cause in response.text


def test_an_upload_that_cannot_be_stored_is_an_error_and_no_case(clinician, tmp_path):
    (tmp_path / "files").write_text("a file where the folder should be")

    response = upload(clinician, film())

    assert (response.status_code, Case.objects.count()) == (503, 0)
    assert "not saved" in response.json()["detail"]


def test_a_batchs_counts_add_up_and_each_has_its_reason(clinician, worker):
    members = {
        "a/IM1": phantom.dicom(phantom.chest(1)),
        "b/IM1": phantom.dicom(phantom.chest(2), Modality="CT"),
        "../../escape.png": film(3),
        "copy.png": film(3),
        "cut.jpg": phantom.jpeg(phantom.chest())[:5000],
        "inner.zip": phantom.archive({"x.png": film(4)}),
        "README.TXT": b"Hello",
    }
    batch = send(clinician, {"cd.zip": phantom.archive(members), "loose.png": film(5)}, too_large="huge.dcm")[
        "id"
    ]
    Case.objects.exclude(uploads__path__endswith="b/IM1").update(released=True)

    records.work_with_gate(worker)

    assert counts(clinician.json(f"batches/{batch}/")) == {
        "scored": 3,
        "held": 1,
        "refused": 3,
        "duplicate": 1,
        "skipped": 1,
    }
    listed = clinician.json(f"batches/{batch}/files/")["results"]
    assert len(listed) == 9
    assert all(bool(file["reason"]) == (file["state"] != "scored") for file in listed)
    assert "<strong>9 of 9</strong>" in clinician.text(f"/batches/{batch}/")
    assert all(files.exists(case.original_key) for case in Case.objects.all())


def test_an_interrupted_upload_can_be_repeated(clinician):
    films = {f"{n}.png": film(n) for n in range(4)} | {"notes.txt": b"Hello"}
    films["rest.zip"] = phantom.archive({"x.png": film(9)})
    batch = send(clinician, dict(list(films.items())[:2]), expected=6)["id"]
    assert "4 still to arrive" in clinician.text(f"/batches/{batch}/")

    for _ in range(2):
        assert counts(send(clinician, films, batch)) == {"waiting": 5, "skipped": 1}
    assert counts(send(clinician, films)) == {"duplicate": 5, "skipped": 1}
    assert Case.objects.count() == 5


def test_a_folders_paths_are_kept(clinician):
    send(clinician, {"IM1": film(1), "IM2": film(2)}, paths=["cd/a/IM1", "cd/b/IM1"])

    assert list(Upload.objects.values_list("path", flat=True)) == ["cd/a/IM1", "cd/b/IM1"]


@pytest.mark.parametrize(
    ("archive", "fields", "cause"),
    [
        (phantom.archive({f"{n}.png": b"a" for n in range(4)}), {}, "limit"),
        (phantom.archive({"a.png": film()})[:-30], {}, "damaged"),
        (phantom.archive({"a.png": film()}), {"patient_id": "P1"}, "not an archive"),
    ],
    ids=["many", "cut", "typed id"],
)
def test_an_archive_that_cannot_be_taken_is_listed_as_refused(clinician, settings, archive, fields, cause):
    settings.LIMITS = replace(settings.LIMITS, archive_files=3)

    batch = send(clinician, {"cd.zip": archive}, **fields)

    assert counts(batch) == {"refused": 1}
    assert cause in clinician.json(f"batches/{batch['id']}/files/")["results"][0]["reason"]


def test_files_under_a_wrong_field_name_are_not_silently_dropped(clinician):
    assert "`files`" in clinician.post("/api/v1/batches/", {"image": file_of(film())}).json()["image"][0]


def test_the_schema_is_valid_without_warnings(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")

    assert "/api/v1/cases/{id}/reads/" in (tmp_path / "schema.yml").read_text()


def test_a_batch_of_a_zip_and_loose_files_that_is_cut_off_says_what_is_missing(clinician):
    zipped = {"cd.zip": phantom.archive({f"{n}.png": film(n) for n in range(7)})}
    batch = send(clinician, zipped, expected=6)["id"]
    send(clinician, zipped, batch)

    assert clinician.get(f"/batches/{batch}/").context["progress"].missing == 5


def test_a_bad_file_that_is_sent_again_keeps_its_reason(clinician, worker):
    cut = {"cut.jpg": phantom.jpeg(phantom.chest())[:5000]}
    send(clinician, cut)
    records.work(worker)

    (listed,) = clinician.json(f"batches/{send(clinician, cut)['id']}/files/")["results"]

    assert (listed["state"], "cut short" in listed["reason"]) == ("refused", True)
