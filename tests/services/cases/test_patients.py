import itertools

import pytest
from django.db import transaction

from classifier.models import AuditEvent, Case, Patient, Study, TrainedPatient
from tests.support import phantom, records
from tests.support.pages import listed
from tests.support.patients import beside, dicom, patch, send
from tests.support.records import file_of, upload


@pytest.mark.parametrize(
    ("films", "patients"),
    [
        ([{"id": "Anonymous", "accession": "Anonymous"}] * 3, 3),
        ([{"id": "0", "study": "2.25.1"}] * 2, 1),
        ([{"id": "", "study": "2.25.1", "born": born} for born in ("19610304", "19880709")], 2),
        ([{"issuer": "A"}, {"issuer": "B"}], 2),
        ([{"issuer": "A", "site": "North"}, {"issuer": "A", "site": "South"}], 1),
        ([{"issuer": "A", "born": "19610304"}, {"issuer": "B", "born": "19610304"}], 2),
        ([{"site": "St Mary", "born": "19610304"}, {"site": "St. Mary ICU", "born": "19610304"}], 1),
        ([{"born": "19610304"}, {"born": "19880709"}], 2),
        ([{"site": "North", "born": "19000101"}, {"site": "South", "born": "19000101"}], 2),
        ([{"site": "North"}, {"site": "NORTH", "born": "19610304"}], 1),
        ([{"site": "A"}, {"site": "B", "born": "19610304"}, {"site": "A", "born": "19610304"}], 1),
    ],
)
def test_who_is_one_patient_in_any_order(clinician, films, patients):
    for order in itertools.permutations(films):
        with transaction.atomic():
            for facts in order:
                send(clinician, **facts)
            assert Patient.objects.count() == len(set(Case.objects.values_list("patient"))) == patients
            transaction.set_rollback(True)


def test_a_study_is_its_uid_or_else_a_patients_accession(clinician):
    together = [send(clinician, accession="A1"), send(clinician, accession="A1", study="2.25.1")]
    together += [send(clinician, study="2.25.1"), send(clinician, accession="A1")]
    apart = [send(clinician, id="P2", accession="A1", study="2.25.1"), send(clinician, accession="A2")]

    assert len({case.study_id for case in together}) == 1
    assert len({case.study_id for case in (*together, *apart)}) == Study.objects.count() == 3


def test_a_correction_moves_the_case_to_its_patient_and_is_audited(clinician):
    right, mistyped = (send(clinician, {"patient_id": typed}) for typed in ("P7", "P77"))

    shown = patch(clinician, mistyped, patient_id="P7", accession="A9")

    assert (shown["patient_id"], shown["accession"]) == ("P7", "A9")
    assert [patient.key for patient in Patient.objects.all()] == [right.patient_key]
    assert AuditEvent.objects.get(action="corrected").detail == "accession number, patient id"


def test_the_page_saves_only_the_fields_that_were_edited(clinician, reviewer):
    case = send(clinician, accession="A1", site="North")
    form = {"patient_id": "P1", "accession": "A1", "site": "North"}
    form |= {f"initial-{name}": value for name, value in form.items()}
    patch(reviewer, case, site="South")

    clinician.post(f"/cases/{case.uuid}/correct/", form | {"accession": "A2"})

    assert [clinician.json(f"cases/{case.uuid}/")[fact] for fact in ("accession", "site")] == ["A2", "South"]


def test_a_second_uploader_neither_sees_nor_overwrites_what_the_first_typed(clinician, outsider, reviewer):
    typed = {"patient_id": "SECRET-1", "accession": "SECRET-2", "site": "SECRET-3"}
    case = Case.objects.get(uuid=upload(clinician, phantom.film(), **typed))

    reply = outsider.post("/api/v1/cases/", {"image": file_of(phantom.film()), "accession": "MINE"})

    assert (reply.json()["withheld"], reply.json()["patient_id"], reply.json()["patient"]) == (True, "", "")
    assert "did not name" in patch(outsider, case, patient_id="MINE-TOO")["detail"]
    pages = [reply.text, *map(outsider.text, ("/cases/", case.get_absolute_url(), "/api/v1/cases/"))]
    assert "SECRET" not in str(pages)
    assert outsider.json("cases/", site="SECRET-3")["count"] == 0
    assert listed(outsider.post("/cases/search/", {"text": "secret"}, follow=True).text) == []
    for person in (clinician, reviewer):
        assert typed.items() <= person.json(f"cases/{case.uuid}/").items()


def test_a_corrected_re_send_says_what_was_kept(clinician):
    case = upload(clinician, phantom.film(), accession="A1", site="North")
    upload(clinician, phantom.film(), accession="A2", site="South")

    assert "keeps the accession number and site" in clinician.text(f"/cases/{case}/")
    assert clinician.json(f"cases/{case}/")["accession"] == "A1"


def test_one_typed_id_over_different_patients_asks_first(clinician):
    films = [dicom(id="P1"), dicom(id="P2")]

    def post(url, *data, **fields):
        return clinician.post(url, {"files": [file_of(each) for each in data], "patient_id": "S1", **fields})

    asked = post("/api/v1/batches/", *films)
    assert (asked.status_code, asked.json()["confirm_with"], Case.objects.count()) == (409, "same_patient", 0)
    url = f"/api/v1/batches/{post('/api/v1/batches/', films[0]).json()['id']}/files/"
    assert post(url, films[1]).status_code == 409
    assert post(url, films[1], same_patient="true").status_code == 202
    assert (Case.objects.count(), Patient.objects.count()) == (2, 1)


def test_a_merge_lasts_and_keeps_having_been_trained_on(admin):
    held_out, trained = send(admin, id="P1"), send(admin, id="P2")
    TrainedPatient.objects.create(version=records.version(), patient_key=trained.patient_key)

    url = f"/cases/{held_out.uuid}/patient/"
    admin.post(
        url, {"other": str(trained), "confirmed": admin.post(url, {"other": str(trained)}).context["pair"]}
    )
    send(admin, id="P1")

    assert set(Case.objects.values_list("patient", flat=True)) == {trained.patient_key}
    assert AuditEvent.objects.filter(action="merged", user=admin.user).count() == 1


def test_a_split_lasts_and_keeps_the_lot(admin):
    stays, leaves = (send(admin, site=site, born="19610304") for site in ("North", "South"))
    TrainedPatient.objects.create(version=records.version(), patient_key=stays.patient_key)

    assert (
        admin.post(f"/api/v1/cases/{stays.uuid}/split/", {"cases": [stays.uuid, leaves.uuid]}).status_code
        == 409
    )
    admin.post(f"/cases/{stays.uuid}/patient/", {"split": "", "cases": [leaves.uuid]})
    later = send(admin, site="South", born="19610304")

    assert records.fresh(leaves).patient_key == later.patient_key != stays.patient_key
    assert later.patient_key % 5 == stays.patient_key % 5
    assert TrainedPatient.objects.filter(patient_key=later.patient_key).exists()
    assert AuditEvent.objects.filter(action="split", case=leaves.uuid).exists()


def test_the_lateral_and_earlier_films_show_within_a_clinicians_limits(worker, clinician, outsider, reviewer):
    earlier = send(outsider, date="20200101")
    case, lateral = (send(clinician, study="2.25.5", view=view) for view in ("PA", "LL"))
    send(clinician, date="20220101")
    send(clinician, id="P2", date="20190101")
    records.work(worker)

    assert (beside(reviewer, case), beside(clinician, case)) == ([lateral, earlier], [lateral])
    assert reviewer.json(f"cases/{earlier.uuid}/")["blinded"]


@pytest.mark.parametrize(
    "text", ["müller", "MULLER", "Mu\N{COMBINING DIAERESIS}ller", "søren", "SOREN", "иван"]
)
def test_search_ignores_case_and_accents(clinician, text):
    case = records.scored(by=clinician, name="MÜLLER.png", patient_id="Søren-1", accession="ИВАН")
    records.scored(by=clinician)

    assert listed(clinician.post("/cases/search/", {"text": text}, follow=True).text) == [str(case)]


def test_cases_are_titled_and_ordered_by_accession_patient_and_date(clinician):
    first, second = send(clinician, id="P2", accession="A1"), send(clinician, accession="A2", date="20200101")

    assert "A1 · P2 · 6 May 2021" in clinician.text("/cases/")
    for order, cases in (
        ("accession", [first, second]),
        ("patient", [second, first]),
        ("date", [first, second]),
    ):
        assert listed(clinician.text("/cases/", {"order": order})) == list(map(str, cases))
        assert clinician.get(cases[0].get_absolute_url(), {"order": order}).context["next"] == cases[1]


def test_the_reported_files(worker, admin, shared):
    def send_all(*names):
        sent = [file_of((shared / "reported" / name).read_bytes(), name) for name in names]
        return admin.post("/api/v1/batches/", {"files": sent}).json()["id"]

    def import_sheet(name):
        sheet = admin.post(
            "/api/v1/label-imports/", {"file": file_of((shared / "reported" / name).read_bytes())}
        )
        return admin.post(f"/api/v1/label-imports/{sheet.json()['id']}/apply/").json()["counts"]

    with transaction.atomic():
        send_all("age_birth_is_study.dcm", "age_dummy_birth_1900.dcm")
        assert list(Case.objects.values_list("age", flat=True)) == [None, None]
        transaction.set_rollback(True)
    with transaction.atomic():
        send_all("charset_utf8_undeclared.dcm", "charset_latin1_says_utf8.dcm")
        assert (Case.objects.count(), Patient.objects.count()) == (2, 1)
        transaction.set_rollback(True)
    with transaction.atomic():
        send_all("anonymised.zip")
        assert Patient.objects.count() == 3
        assert import_sheet("anonymised.csv")["problem"] == 1
        transaction.set_rollback(True)
    batch = send_all("resent.zip")
    records.work(worker)
    import_sheet("resent.csv")
    counts = admin.json(f"batches/{batch}/")["counts"]
    assert (counts["scored"], counts["duplicate"], admin.json("metrics/")["n"]) == (1, 2, 1)
