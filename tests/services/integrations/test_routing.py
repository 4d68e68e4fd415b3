"""A result is the reply to one live upload, and is sent only if that upload's header matches the case."""

import io

import pydicom
import pytest
from django.core.management import CommandError

from classifier.models import Alert, Case
from classifier.services.integrations import results
from tests.support import nodes, records
from tests.support.nodes import arrive, deliver, filed_under
from tests.support.records import upload
from tests.support.resending import image

WRONG = {"PatientID": "WRONG", "PatientName": "WRONG^W", "PatientBirthDate": "19990909"}
AS_WRONG = image(0, "new UIDs", AccessionNumber="ACCW", **WRONG)
RIGHT_RECORD, WRONG_RECORD = ("MRN0000", "2.25.10"), ("WRONG", "2.25.40")


def report_for(person, case):
    reply = person.get(f"/api/v1/cases/{case.uuid}/report/")
    if reply.status_code != 200:
        return reply.json()["detail"]
    report = pydicom.dcmread(io.BytesIO(reply.getvalue()))
    return report.PatientID, report.StudyInstanceUID


def patch(person, case, **facts):
    return person.patch(f"/api/v1/cases/{case.uuid}/", facts, "application/json")


@pytest.fixture
def work(worker):
    return lambda: (records.work(worker), records.show_pictures(worker))


@pytest.fixture
def pacs(archive):
    return nodes.add(archive, "--send-results")


def test_a_conflict_holds_both_results_and_only_the_right_one_goes(work, archive, pacs, admin):
    first, second = arrive(AS_WRONG), arrive(image(0))
    work()
    archive.start()
    deliver()
    assert archive.received == []

    admin.post(f"/api/v1/cases/{second.uuid}/resolve/", {"patient": "this"})
    admin.post(f"/api/v1/cases/{first.uuid}/reveal/")
    deliver()

    assert filed_under(archive) == [RIGHT_RECORD] * 2
    assert report_for(admin, first) == RIGHT_RECORD
    assert "different patient id" in admin.text(pacs.get_absolute_url())
    assert not Alert.objects.exists()


@pytest.mark.parametrize("how", ["typed", "corrected"])
def test_a_header_that_was_overruled_holds_its_result(work, archive, pacs, admin, how):
    if how == "typed":
        upload(admin, AS_WRONG, patient_id="MRN0000")
    case = arrive(AS_WRONG)
    work()
    if how == "corrected":
        patch(admin, case, patient_id="MRN0000")
    admin.post(f"/api/v1/cases/{case.uuid}/reveal/")
    archive.start()
    deliver()
    assert archive.received == []
    assert "different patient id" in report_for(admin, case)
    assert "A result for PACS is held" in admin.text(case.get_absolute_url())

    arrive(image(0))
    work()
    deliver()

    assert (filed_under(archive), report_for(admin, case)) == ([RIGHT_RECORD] * 2, RIGHT_RECORD)


def test_a_held_result_goes_once_its_header_proves_right(work, archive, pacs, admin):
    case = arrive(image(0))
    work()
    archive.start()
    for accession, sent in (("OTHER", []), ("ACC0", [RIGHT_RECORD] * 2)):
        patch(admin, case, accession=accession)
        deliver()
        assert filed_under(archive) == sent


def test_a_correction_made_while_the_object_is_built_stops_it(work, archive, pacs, admin, monkeypatch):
    case, build = arrive(AS_WRONG), results.build
    work()
    monkeypatch.setattr(results, "build", lambda *args: patch(admin, case, patient_id="P9") and build(*args))
    archive.start()
    deliver()
    assert (archive.received, Case.objects.get().sent_at) == ([], None)


def test_an_anonymised_export_that_came_first_does_not_name_the_result(work, archive, pacs, admin):
    upload(admin, image(0, "anonymised", StudyInstanceUID="2.25.99"))
    work()
    arrive(image(0))
    work()
    archive.start()
    deliver()

    case = Case.objects.get()
    assert (filed_under(archive), report_for(admin, case)) == ([RIGHT_RECORD] * 2, RIGHT_RECORD)
    assert (case.patient_id, case.study_uid) == RIGHT_RECORD


def test_one_image_in_two_studies_of_a_patient_gets_a_result_in_each_and_no_more(work, archive, pacs):
    for form in ("first", "router's tag", "new UIDs", "first"):
        arrive(image(0, form))
        work()
    archive.start()
    deliver()

    assert filed_under(archive) == [RIGHT_RECORD] * 2 + [("MRN0000", "2.25.40")] * 2
    assert len({each.SOPInstanceUID for each in archive.received}) == 4


def test_each_node_gets_only_the_results_of_what_it_sent(work, new_archive, clinician):
    north, south = new_archive().start(), new_archive().start()
    for name, archive in (("NORTH", north), ("SOUTH", south)):
        nodes.add(archive, "--send-results", name=name)
    arrive(image(0), "NORTH")
    arrive(image(2), "SOUTH")
    upload(clinician, image(4))
    work()
    deliver()

    assert (filed_under(north), filed_under(south)) == ([RIGHT_RECORD] * 2, [("MRN0001", "2.25.12")] * 2)


def test_results_go_to_the_one_node_that_is_named_for_their_sender(work, new_archive):
    device, store = new_archive().start(), new_archive().start()
    nodes.add(device, "--send-results", name="DEVICE")
    arrive(image(0), "DEVICE")
    work()
    with pytest.raises(CommandError, match="No DICOM node is named PACS"):
        nodes.add(device, "--results-to", "PACS", name="DEVICE")
    nodes.add(store)
    nodes.add(device, "--results-to", "PACS", name="DEVICE")
    arrive(image(1), "DEVICE")
    arrive(image(2), "PACS")
    work()
    deliver()

    assert (device.received, filed_under(store)) == ([], [RIGHT_RECORD] * 2 + [("MRN0000", "2.25.11")] * 2)


@pytest.mark.parametrize("when", ["late", "after the pull is discarded", "from another node"])
def test_a_pulled_study_gets_no_result_until_it_is_sent_live(work, archive, pacs, admin, reviewer, when):
    archive.start().studies = [image(0)]
    nodes.add(archive, "--send-results", name="TAPE")
    pull = nodes.pull(admin, archive, "ACC0")
    if when == "after the pull is discarded":
        admin.delete(f"/api/v1/pulls/{pull}/")
    case = arrive(image(0), "TAPE" if when == "from another node" else "PACS")
    work()
    deliver()
    assert (archive.received, reviewer.read(case, "normal").json()["blind"]) == ([], True)

    arrive(image(0))
    deliver()
    assert filed_under(archive) == [RIGHT_RECORD] * 2


def test_an_object_that_says_it_was_moved_for_us_is_never_live(work, archive, pacs, settings):
    arrive(image(0), moved_for=settings.DICOM_AET)
    work()
    archive.start()
    deliver()
    assert archive.received == []


@pytest.mark.parametrize("how", ["correction", "conflict"])
def test_a_result_in_the_wrong_record_raises_one_alert_that_names_the_study(work, archive, pacs, admin, how):
    case = arrive(AS_WRONG)
    work()
    archive.start()
    deliver()
    if how == "correction":
        patch(admin, case, patient_id="MRN0000")
    second = arrive(image(0))
    work()
    admin.post(f"/api/v1/cases/{second.uuid}/resolve/", {"patient": "this"})
    deliver()

    (alert,) = admin.json("alerts/")["results"]
    assert (alert["study"]["patient_id"], alert["study"]["study_uid"]) == WRONG_RECORD
    assert "ACCW" in admin.text("/monitoring/")
    assert not any(detail in alert["message"] for detail in ("WRONG", "ACCW", "2.25"))
    assert filed_under(archive) == [RIGHT_RECORD] * 2 + [WRONG_RECORD] * 2
    assert len({each.SOPInstanceUID for each in archive.received}) == 4

    assert admin.post(f"/api/v1/alerts/{alert['id']}/accept/").status_code == 409
    admin.post(f"/api/v1/alerts/{alert['id']}/mended/")
    patch(admin, case, site="North")
    assert [each["ending"] for each in admin.json("alerts/")["results"]] == ["mended"]


@pytest.mark.parametrize("form", ["first", "implicit"])
def test_sending_an_image_again_does_not_undo_its_own_correction(work, archive, pacs, admin, form):
    study = {"StudyInstanceUID": "2.25.10"}
    alone, mate = (Case.objects.get(uuid=upload(admin, image(number, **study))) for number in (0, 1))
    other = Case.objects.get(uuid=upload(admin, image(2)))
    work()
    admin.post(f"/api/v1/cases/{mate.uuid}/merge/", {"case": other.uuid})
    patch(admin, alone, patient_id="P9", only_this_image=True)
    patch(admin, mate, site="North")

    arrive(image(0, form))
    work()
    archive.start()
    deliver()

    alone = records.fresh(alone)
    assert (alone.patient_id, alone.site, alone.patient.cases.count(), archive.received) == ("P9", "", 1, [])


@pytest.mark.parametrize("born", ["19510304", "19990909"], ids=["the merged patient", "a stranger"])
def test_a_merge_lets_a_result_go_under_the_other_id_only_for_that_person(work, archive, pacs, admin, born):
    first, second = (upload(admin, image(number)) for number in (0, 2))
    work()
    admin.post(f"/api/v1/cases/{first}/merge/", {"case": second})

    copy = arrive(image(0, "new UIDs", PatientID="MRN0001", PatientBirthDate=born))
    work()
    admin.post(f"/api/v1/cases/{copy.uuid}/resolve/", {"patient": "other"})
    archive.start()
    deliver()

    assert filed_under(archive) == [("MRN0001", "2.25.40")] * (2 if born == "19510304" else 0)


def test_a_study_that_is_pulled_twice_gets_no_result(work, archive, pacs, admin):
    archive.start().studies = [image(0)]
    for _ in range(2):
        nodes.pull(admin, archive, "ACC0")
        arrive(image(0))
        work()
        deliver()
    assert archive.received == []


def test_a_paused_router_does_not_hold_up_the_result_of_an_image_that_the_pacs_sent_too(
    work, archive, pacs, admin
):
    router = nodes.add(archive, "--results-to", "PACS", name="ROUTER")
    admin.post(f"/api/v1/peers/{router.pk}/pause/")
    for sender in ("ROUTER", "PACS"):
        arrive(image(0), sender)
    work()
    archive.start()
    for _ in range(2):
        deliver()
        assert filed_under(archive) == [RIGHT_RECORD] * 2
        admin.post(f"/api/v1/peers/{router.pk}/resume/")


def test_a_held_result_ends_when_the_study_comes_again_with_the_right_header(work, archive, pacs, admin):
    case = arrive(image(0, PatientID="TYPO"))
    work()
    patch(admin, case, patient_id="MRN0000")
    arrive(image(0))
    work()
    archive.start()
    deliver()
    assert (filed_under(archive), admin.json(f"peers/{pacs.pk}/")["deliveries"]["held"]) == (
        [RIGHT_RECORD] * 2,
        0,
    )
