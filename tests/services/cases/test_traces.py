"""Erasing a patient removes every mention of them, and no other patient's data."""

from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from classifier.models import Case, SiteSettings, Upload
from classifier.services.cases import retention
from tests.support import nodes, phantom, records
from tests.support.records import file_of, upload
from tests.support.resending import image, tags_of
from tests.support.validations import started

NAMED = {"PatientName": "Müller^Jörg"}


def send(person, members):
    return person.post("/api/v1/batches/", {"files": [file_of(phantom.archive(members), "disc.zip")]})


def picture(number):
    return phantom.jpeg(phantom.chest(number, (160, 144)))


def paths():
    return [path.removeprefix("disc.zip/") for path in Upload.objects.values_list("path", flat=True)]


def erase(admin, patient_id="MRN0000"):
    case = Case.objects.filter(patient_id=patient_id).first()
    assert admin.delete(f"/api/v1/cases/{case.uuid}/patient/").status_code == 204


def remove_originals(worker):
    for _ in range(2):
        retention.remove_old_originals()
        records.work(worker)


def holders_of(text, folder):
    """Return the tables and stored files that contain the text."""
    tables = apps.get_app_config("classifier").get_models()
    rows = [each.__name__ for each in tables if text.lower() in str(list(each.objects.values())).lower()]
    stored = (path for path in (folder / "files" / "cases").rglob("*") if path.is_file())
    return rows + [path.name for path in stored if text.encode() in path.read_bytes()]


def test_a_picture_named_after_the_patient_is_erased_with_them(admin):
    members = {"IM1": image(0, **NAMED), "IM2": image(2), "jpeg/MULLER_JORG_MRN0000.jpg": picture(7)}
    send(admin, members | {"jpeg/Muller.jpg": picture(8), "jpeg/other.jpg": picture(9)})
    upload(admin, picture(10), "muller MRN0000.jpg")
    listed = admin.json(f"cases/{Case.objects.first().uuid}/patient/")
    assert [each["same_patient"] for each in listed] == [True, True, False, True]

    erase(admin)

    assert paths() == ["IM2", "jpeg/Muller.jpg", "jpeg/other.jpg"]


def test_such_a_picture_stays_findable_if_only_the_dicom_is_erased(admin):
    send(admin, {"IM1": image(0, **NAMED), "MULLER_JORG_MRN0000.jpg": picture(7)})
    admin.delete(f"/api/v1/cases/{Case.objects.first().uuid}/")
    assert admin.post("/api/v1/cases/search/", {"text": "MRN0000"}).json()["count"] == 1


def test_a_counter_or_a_namesake_does_not_get_a_strangers_picture_erased(admin):
    twins = {"a/IM1": image(0, PatientID="1234", **NAMED), "b/IM1": image(2, **NAMED)}
    send(admin, twins | {"IMG_1234.jpg": picture(7), "Jorg Muller.jpg": picture(8)})
    erase(admin, "1234")
    assert Case.objects.count() == 3


def test_an_id_in_another_letter_case_is_erased_too(admin):
    upload(admin, image(0))
    upload(admin, picture(7), patient_id="mrn0000")
    send(admin, {"SR": image(1, PatientID="Mrn0000", SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11")})
    erase(admin)
    assert not Upload.objects.exists()


@pytest.mark.parametrize("after_retention", [False, True])
def test_skipped_files_named_after_the_patient_or_their_study_go(admin, worker, after_retention):
    send(
        admin,
        {"a/IM1": image(0, AccessionNumber="ACC7788", **NAMED), "b/IM1": image(2), "b/Muller.txt": b"Dear"},
    )
    send(
        admin, dict.fromkeys(["ACC7788.pdf", "letters/Muller.txt", "Jorg Muller.txt", "Miller.txt"], b"Dear")
    )
    records.work(worker)
    if after_retention:
        SiteSettings.objects.update(keep_originals_days=1)
        Case.objects.update(created_at=timezone.now() - timedelta(days=2))
        remove_originals(worker)
        assert all(case.original_removed for case in Case.objects.all())

    erase(admin)

    assert paths() == ["b/IM1", "Miller.txt"]


def test_a_pull_forgets_all_of_the_patients_studies(admin, archive):
    namesake = image(4, PatientID="MRN0000", PatientBirthDate="19990909")
    archive.start().studies = [image(1), image(2), namesake]
    nodes.add(archive)
    nodes.arrive(image(0))
    pull = nodes.pull(admin, archive, "ACC1", "ACC2", "ACC4", fetch=False)

    erase(admin)

    assert [item["accession"] for item in admin.json(f"pulls/{pull}/items/")["results"]] == ["ACC2", "ACC4"]


def test_an_admin_can_erase_the_cases_that_they_are_reading_blind(admin, reviewer):
    hidden = records.scored(confirmed="covid19", patient_id="P1234", accession="IN")
    started(reviewer, [admin])
    shown = records.scored(patient_id="P1234")
    assert f"/cases/{hidden.uuid}/erase/" in admin.post("/cases/search/", {"text": "P1234"}, follow=True).text
    assert "covid19" not in str(admin.json(f"cases/{hidden.uuid}/patient/"))

    page = admin.get(url := f"/cases/{shown.uuid}/erase/").context
    admin.post(url, {"scope": "chosen", "cases": [case.uuid for case in page["cases"]]})

    assert not Case.objects.exists()


def test_erasing_with_nothing_ticked_says_so(admin):
    case, _ = (records.scored(patient_id="P1") for _ in range(2))
    page = admin.post(f"/cases/{case.uuid}/erase/", {"scope": "chosen"}, follow=True).text
    assert ("Nothing was erased" in page, "Cases erased" in page) == (True, False)


@pytest.mark.parametrize("how", ["conflict, wrong first", "conflict, right first", "correction"])
def test_a_patient_leaves_the_case_that_once_came_under_their_id(admin, worker, tmp_path, how):
    wrong = {"PatientID": "WRONG77", "PatientName": "PLANTED^W", "PatientBirthDate": "19990909"}
    upload(admin, image(4, **wrong))
    files = [image(0, "new UIDs", **wrong), image(0)][:: -1 if "right first" in how else 1]
    ids = [
        upload(admin, data, "WRONG77.dcm" if b"PLANTED" in data else "a.dcm")
        for data in files[: 1 + ("conflict" in how)]
    ]
    records.work(worker)
    if how == "correction":
        admin.patch(f"/api/v1/cases/{ids[0]}/", {"patient_id": "MRN0000"}, "application/json")
    else:
        admin.post(
            f"/api/v1/cases/{ids[1]}/resolve/", {"patient": "other" if "right first" in how else "this"}
        )

    Case.objects.with_id(ids[0]).get().objections.create(user=admin.user, reason="Mr PLANTED has oedema")

    erase(admin, "WRONG77")
    remove_originals(worker)

    assert (holders_of("WRONG77", tmp_path), holders_of("PLANTED", tmp_path)) == ([], [])
    assert admin.json(f"cases/{ids[0]}/")["patient_id"] == Case.objects.get().patient_id == "MRN0000"
    records.show_pictures(worker)
    assert admin.get(f"/cases/{ids[0]}/pixels").status_code == 200


def test_a_similar_id_or_a_folder_with_their_surname_is_not_the_patients(admin):
    send(
        admin, {"IM1": image(0, PatientID="P101", **NAMED), "P10_1.jpg": picture(7), "P101_1.jpg": picture(8)}
    )
    send(admin, {"Muller Jane/notes.txt": b"Dear"})
    erase(admin, "P101")
    assert paths() == ["[erased]", "Muller Jane/notes.txt"]


@pytest.mark.parametrize(
    ("header", "typed", "stays"), [({"PatientID": "MRN0000"}, "", True), (tags_of(0), "P9", False)]
)
def test_another_cases_original_goes_only_if_its_header_is_the_erased_patients(
    admin, worker, header, typed, stays
):
    upload(admin, image(1))
    case = upload(admin, image(4, **header), patient_id=typed)
    admin.patch(f"/api/v1/cases/{case}/", {"patient_id": "P9"}, "application/json")
    records.work(worker)

    erase(admin)
    remove_originals(worker)

    assert (Case.objects.get().original_removed, Upload.objects.get().header_patient_id) == (not stays, "")


def test_a_patient_who_is_only_a_mistake_is_erased_without_another_who_has_their_id(admin, worker, tmp_path):
    wrong = {"PatientID": "SHARED7", "PatientName": "PLANTED^W", "PatientBirthDate": "19500101"}
    namesakes = image(4, PatientID="SHARED7", PatientBirthDate="19710203")
    first = upload(admin, image(0, "new UIDs", **wrong))
    second, third = upload(admin, image(0)), upload(admin, namesakes)
    records.work(worker)
    admin.post(f"/api/v1/cases/{second}/resolve/", {"patient": "this"})

    assert admin.delete(f"/api/v1/cases/{first}/overruled/").status_code == 204
    remove_originals(worker)

    assert holders_of("PLANTED", tmp_path) == []
    assert admin.get(f"/api/v1/cases/{third}/").json()["patient_id"] == "SHARED7"
    assert admin.get(f"/api/v1/cases/{third}/original/").getvalue() == namesakes


@pytest.mark.parametrize("births", [("19500101", "19500101"), ("19500101", ""), ("", "19500101")])
def test_a_mistaken_patient_who_may_have_a_case_is_not_erased_as_a_mere_mistake(admin, worker, births):
    first = upload(admin, image(0, "new UIDs", PatientID="SHARED7", PatientBirthDate=births[0]))
    second = upload(admin, image(0))
    upload(admin, image(4, PatientID="SHARED7", PatientBirthDate=births[1]))
    records.work(worker)
    admin.post(f"/api/v1/cases/{second}/resolve/", {"patient": "this"})

    assert admin.delete(f"/api/v1/cases/{first}/overruled/").status_code == 409


def test_a_patient_who_is_here_only_as_a_mistake_can_be_found_and_erased(admin, worker, tmp_path):
    first = upload(admin, image(0, "new UIDs", PatientID="WRONG77", PatientName="PLANTED^W"), "WRONG77.dcm")
    second = upload(admin, image(0))
    records.work(worker)
    admin.post(f"/api/v1/cases/{second}/resolve/", {"patient": "this"})
    url = f"/cases/{first}/erase/"
    assert url in admin.post("/cases/search/", {"text": "wrong77"}, follow=True).text

    admin.post(url, {"scope": "overruled"})
    remove_originals(worker)

    assert (holders_of("WRONG77", tmp_path), holders_of("PLANTED", tmp_path)) == ([], [])
    assert admin.get(f"/api/v1/cases/{second}/original/").getvalue() == image(0)
    assert admin.delete(f"/api/v1/cases/{first}/overruled/").status_code == 409
