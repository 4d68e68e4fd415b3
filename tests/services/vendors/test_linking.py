"""A vendor's result reaches the right image, and follows it through corrections and erasure."""

import io
import itertools
from datetime import timedelta

import pydicom
import pytest
from django.core.management import call_command
from django.db import transaction
from django.utils import timezone

from classifier.dicomnet.tables import REPORT_CLASSES
from classifier.dicomnet.vendor_reports import Unusable
from classifier.models import (
    Batch,
    Case,
    ModelVersion,
    PullItem,
    ReportedImage,
    Score,
    Traffic,
    Upload,
    VendorProduct,
    VendorReport,
)
from classifier.services import blinding
from classifier.services.cases import copies, corrections, erasure
from classifier.services.worker.sweep import sweep
from tests.services.vendors.steps import deliver, scores, send
from tests.support import nodes, pacs, phantom, records
from tests.support import vendor_reports as sr
from tests.support.vendor_reports import EFFUSION, PNEUMOTHORAX

PRESENT, ABSENT, SILENT = ("present", None, True), ("absent", None, False), ("unmentioned", None, None)


def states():
    return list(ReportedImage.objects.values_list("state", flat=True))


def second_frontal(study, **tags):
    return pacs.instance(study, "lateral", ViewPosition="AP", **tags)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("siemens_cxr_sr.dcm", {"pneumothorax": PRESENT}),
        (
            "milvue_cxr_sr.dcm",
            {
                "opacity": PRESENT,
                "effusion": ("suspected", None, True),
                "nodule": ABSENT,
                "pneumothorax": ABSENT,
            },
        ),
    ],
)
def test_a_public_sample_scores_the_image_that_it_names(shared, node, name, expected):
    document = pydicom.dcmread(shared / "vendors" / name)
    (series, *_) = document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    tags = {keyword: document.get(keyword) for keyword in ("PatientID", "StudyInstanceUID")}

    deliver((shared / "vendors" / name).read_bytes())
    image = pacs.instance(1, SOPInstanceUID=series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID, **tags)

    assert scores(nodes.arrive(image)) == expected


def test_a_report_that_cannot_be_used_is_listed_with_its_reason(shared, node, admin):
    for name in ("qure_ct_sr", "ihe_result_tree_sr", "qure_ct_sc"):
        deliver((shared / "vendors" / f"{name}.dcm").read_bytes())

    reasons = set(Traffic.objects.filter(outcome="dropped").values_list("reason", flat=True))
    assert reasons > {Unusable.OTHER_EXAMINATION, Unusable.POINTERS}
    assert (VendorProduct.objects.count(), Case.objects.count()) == (0, 0)


def test_the_overlay_of_a_foot_is_held_with_a_reason(shared, node, worker):
    case = nodes.arrive((shared / "vendors" / "milvue_2024_foot_sc.dcm").read_bytes())

    records.work_with_gate(worker)

    assert (records.fresh(case).status, VendorProduct.objects.count()) == ("held", 0)
    assert "not a chest" in records.fresh(case).reason


def test_the_order_of_arrival_and_repeats_change_nothing(node):
    objects = [
        pacs.instance(1),
        sr.report(1, sr.summary("111245", "No algorithms succeeded")),
        sr.report(1, sr.denied(EFFUSION)),
        sr.report(2, sr.found(PNEUMOTHORAX)),
    ]
    for order in itertools.permutations(objects):
        with transaction.atomic():
            for data in (*order, order[0]):
                deliver(data)
            assert scores(Case.objects.get()) == {"effusion": ABSENT, "pneumothorax": SILENT}
            assert VendorProduct.objects.get().received == 3
            transaction.set_rollback(True)


def test_a_corrected_report_replaces_the_earlier_one(node):
    case = nodes.arrive(pacs.instance(1))
    earlier = sr.evidence("2.25.11", "2.25.71")

    send(1, sr.denied(EFFUSION), SOPInstanceUID="2.25.99", PredecessorDocumentsSequence=earlier)
    send(1, sr.found(EFFUSION))

    assert scores(case) == {"effusion": ABSENT}


def test_a_report_on_a_frontal_and_a_lateral_scores_only_the_frontal(node):
    send(1, sr.found(EFFUSION), images=[sr.uid_of(1), sr.uid_of(1, 1)])
    frontal = nodes.arrive(pacs.instance(1))
    assert (scores(frontal), states()) == ({}, ["unattributed", "waiting"])

    lateral = nodes.arrive(pacs.instance(1, "lateral"))

    assert (scores(frontal), scores(lateral)) == ({"effusion": PRESENT}, {})


def test_erasing_the_lateral_leaves_the_frontal_its_result(node, admin):
    frontal, lateral = nodes.arrive(pacs.instance(1)), nodes.arrive(pacs.instance(1, "lateral"))
    send(1, sr.found(EFFUSION), images=[sr.uid_of(1), sr.uid_of(1, 1)])

    erasure.erase(admin.user, Case.objects.filter(pk=lateral.pk))
    corrections.correct(admin.user, frontal, {"site": "North"})

    assert scores(frontal) == {"effusion": PRESENT}


def test_two_frontals_each_get_their_own_findings(node):
    first, second = nodes.arrive(pacs.instance(1)), nodes.arrive(second_frontal(1))
    uids = [first.sop_uid, second.sop_uid]

    send(1, sr.found(EFFUSION, sr.image(uids[0])), sr.found(PNEUMOTHORAX, sr.image(uids[1])), images=uids)
    send(1, sr.found(EFFUSION), images=uids, product="Vague")

    assert scores(first) == {"effusion": PRESENT, "pneumothorax": SILENT}
    assert scores(second) == {"effusion": SILENT, "pneumothorax": PRESENT}
    assert states() == ["linked", "linked", "unattributed", "unattributed"]


def test_a_reused_uid_is_told_apart_by_patient_and_study_or_not_at_all(node):
    reused = {"SOPInstanceUID": sr.uid_of(1)}
    others = [pacs.instance(2, **reused), pacs.instance(3, PatientID="MRN0001", **reused)]
    send(1, sr.found(EFFUSION))

    for data, state in zip(others, ("other_patient", "other_study"), strict=True):
        assert (scores(nodes.arrive(data)), states()) == ({}, [state])
    assert scores(nodes.arrive(pacs.instance(1))) == {"effusion": PRESENT}
    nodes.arrive(second_frontal(1, **reused))

    assert (Score.objects.count(), states()) == (0, ["several_cases"])


@pytest.mark.parametrize("report_comes_first", [True, False])
def test_a_truncated_copy_does_not_keep_a_result_from_the_intact_image(node, worker, report_comes_first):
    if report_comes_first:
        send(1, sr.found(EFFUSION))
    intact, truncated = nodes.arrive(pacs.instance(1)), records.queued(data=pacs.instance(1)[:9000])
    records.work(worker)
    send(1, sr.found(EFFUSION))

    assert records.fresh(truncated).status == "refused"
    assert (scores(intact), scores(truncated)) == ({"effusion": PRESENT}, {})


def test_a_result_for_another_patient_is_listed_until_the_image_is_corrected(node, admin):
    case = nodes.arrive(pacs.instance(1, PatientID="WRONG"))
    send(1, sr.found(EFFUSION))
    (listed,) = admin.json("vendor-results/unlinked/")["results"]
    assert (listed["problem"], listed["cases"], scores(case)) == ("other_patient", [str(case.uuid)], {})
    assert "has another patient id" in admin.text("/vendors/")

    corrections.correct(admin.user, case, {"patient_id": "MRN0001"})
    assert scores(case) == {"effusion": PRESENT}
    corrections.correct(admin.user, case, {"patient_id": "THIRD"})
    assert scores(case) == {}


def test_a_result_stays_with_its_image_when_the_headers_patient_is_corrected_and_erased(node, admin):
    case = nodes.arrive(pacs.instance(1))
    send(1, sr.found(EFFUSION))

    corrections.correct(admin.user, case, {"patient_id": "RIGHT"})
    erasure.erase_overruled(admin.user, case)

    assert scores(case) == {"effusion": PRESENT}
    assert VendorReport.objects.values_list("patient_id", "patient_match").get() == ("", "")


def test_a_result_for_a_copy_with_another_uid_counts_for_the_joined_case(node):
    case, copy = nodes.arrive(pacs.instance(1)), nodes.arrive(pacs.instance(1, SOPInstanceUID="2.25.555"))
    send(1, sr.found(EFFUSION), images=["2.25.555"])
    send(1, sr.denied(EFFUSION))

    copies.join(None, case, copy)
    send(1, sr.denied(PNEUMOTHORAX), images=["2.25.555"])

    assert scores(case) == {"effusion": PRESENT, "pneumothorax": ABSENT}


def test_erasing_a_patient_removes_their_reports_even_those_that_wait(node, admin):
    case = nodes.arrive(pacs.instance(1))
    send(1, sr.found(EFFUSION))
    send(1, sr.found(EFFUSION), images=["2.25.555"], PatientID="")
    send(2, sr.found(EFFUSION), PatientID="MRN0001")
    send(3, sr.found(EFFUSION))

    assert admin.delete(f"/api/v1/cases/{case.uuid}/patient/").status_code == 204

    assert [each.patient_id for each in VendorReport.objects.all()] == ["MRN0003"]
    assert not Score.objects.exists()


def test_erasing_a_patient_removes_the_listing_of_an_uploaded_report_without_their_id(node, admin):
    case = nodes.arrive(pacs.instance(1))
    by_itself(admin, sr.report(1, sr.found(EFFUSION), PatientID=""))
    by_itself(admin, sr.report(2, sr.found(EFFUSION), PatientID=""))

    admin.delete(f"/api/v1/cases/{case.uuid}/patient/")

    assert [each.study_uid for each in Upload.objects.all()] == ["2.25.12"]


def test_erasing_one_of_two_images_keeps_only_what_the_report_says_of_the_other(node, admin):
    first, second = nodes.arrive(pacs.instance(1)), nodes.arrive(second_frontal(1))
    uids = [first.sop_uid, second.sop_uid]
    send(1, sr.found(EFFUSION, sr.image(uids[0])), sr.found(PNEUMOTHORAX, sr.image(uids[1])), images=uids)

    erasure.erase(admin.user, Case.objects.filter(pk=first.pk))

    assert scores(second) == {"effusion": SILENT, "pneumothorax": PRESENT}
    assert [each.images for each in VendorReport.objects.get().statements] == [(1,)]
    assert scores(nodes.arrive(pacs.instance(1))) == {}


def test_an_unmatched_report_is_discarded_after_14_days_and_counted(node, admin):
    nodes.arrive(pacs.instance(1))
    for study, days in ((1, 15), (2, 15), (3, 13)):
        send(study, sr.found(EFFUSION))
        waiting = VendorReport.objects.filter(patient_id=f"MRN{study:04}").exclude(unmatched_since=None)
        waiting.update(unmatched_since=timezone.now() - timedelta(days))

    sweep()

    (product,) = admin.json("vendor-products/")["results"]
    assert (product["received"], product["unmatched"], product["discarded"]) == (3, 1, 1)


def test_a_pull_asks_for_the_studys_reports(node, archive, admin):
    archive.studies = [pacs.instance(1)]
    archive.studies.append(report := sr.report(1, sr.found(EFFUSION)))
    archive.start()

    nodes.pull(admin, archive, "ACC0001")
    deliver(report)

    assert archive.moved == ["2.25.11"] * 2
    case = nodes.arrive(pacs.instance(1))
    assert (scores(case), len(PullItem.objects.get().arrivals)) == ({"effusion": PRESENT}, 2)


@pytest.mark.parametrize("sop_class", REPORT_CLASSES)
def test_our_own_result_is_not_a_vendors_even_if_a_pacs_rewrites_its_header(new_archive, sop_class):
    nodes.add(archive := new_archive([sop_class]), "--send-results")
    archive.start()
    nodes.scored_live("pneumonia", pacs.instance(1))
    nodes.deliver()
    (result,) = archive.received
    del result.Manufacturer, result.ContributingEquipmentSequence
    result.save_as(file := io.BytesIO(), enforce_file_format=True)

    deliver(file.getvalue())

    assert not ModelVersion.objects.filter(kind_code="vendor").exists()


def by_itself(person, data):
    return person.post("/api/v1/cases/", {"image": records.file_of(data, "result.dcm")})


def in_a_batch(person, data):
    return person.post("/api/v1/batches/", {"files": [records.file_of(data, "IM0001")]})


def in_a_zip(person, data):
    return in_a_batch(person, phantom.archive({"study/result.dcm": data}))


def by_stow(person, data):
    return person.post("/dicomweb/studies", pacs.multipart(data), pacs.STOW)


@pytest.mark.parametrize("upload", [by_itself, in_a_batch, in_a_zip, by_stow])
def test_a_reviewer_may_upload_a_result_and_has_then_seen_it(clinician, reviewer, colleague, upload):
    case = records.queued(data=pacs.instance(1))
    data = sr.report(1, sr.found(EFFUSION), sr.text("Comment", "Long. " * 30_000))

    assert upload(clinician, data).status_code < 300
    assert scores(case) == {}
    assert upload(reviewer, data).status_code < 300

    assert scores(case) == {"effusion": PRESENT}
    assert [blinding.has_seen(each.user, case) for each in (reviewer, colleague)] == [True, False]
    assert list(blinding.seen_among(Case.objects.all(), reviewer.user, ["effusion"])) == [case]


def test_a_command_imports_results_and_erasing_its_batch_removes_them(admin, tmp_path, capsys):
    case = records.queued(data=pacs.instance(1))
    (folder := tmp_path / "export").mkdir()
    (folder / "result.dcm").write_bytes(sr.report(1, sr.found(EFFUSION)))

    call_command("import_images", folder)
    assert (scores(case), "1 result" in capsys.readouterr().out) == ({"effusion": PRESENT}, True)
    assert "linked to its image" in admin.text(Batch.objects.get().get_absolute_url())
    erasure.erase_batch(admin.user, Batch.objects.get())

    assert (scores(case), VendorReport.objects.count()) == ({}, 0)
