"""Vendors' results as JSON."""

from uuid import uuid4

import pytest
from django.test import Client

from classifier.models import Scope, VendorReport
from classifier.services import blinding
from classifier.services.site import accounts
from tests.services.vendors.steps import map_latest, scores
from tests.support import pacs, records
from tests.support.vendor_reports import uid_of

URL, JSON = "/api/v1/vendor-results/", "application/json"
EFFUSION = {"finding": "effusion", "answer": "present"}


@pytest.fixture
def vendor(reviewer):
    token = accounts.create_token(reviewer.user, "Vendor", scope=Scope.RESULTS)
    return Client(headers={"Authorization": f"Bearer {token}"})


def send(client, *findings, **given):
    image = {} if "case" in given else {"sop_instance_uid": uid_of(1)}
    return client.post(URL, {"product": "Reader", "version": "1", "findings": findings} | image | given, JSON)


def test_a_result_may_come_before_its_image_and_takes_the_same_mapping(vendor, reviewer, admin):
    coded = {"name": "PTX", "scheme": "SCT", "code": "36118008", "answer": "Absent"}
    send(vendor, EFFUSION, coded, {"name": "TB", "score": 61}, {"finding": "nodule", "answer": "failed"})
    case = records.queued(data=pacs.instance(1))

    map_latest(admin, ("name:tb", "tuberculosis", 0, 100, 60))

    assert scores(case) == {
        "effusion": ("present", None, True),
        "pneumothorax": ("absent", None, False),
        "tuberculosis": ("", 0.61, True),
        "nodule": ("failed", None, None),
    }
    assert blinding.has_seen(reviewer.user, case)


def test_a_result_may_name_a_case_and_be_corrected(vendor):
    case = records.queued()

    send(vendor, EFFUSION, case=str(case.uuid), result_id="a")
    send(vendor, EFFUSION | {"answer": "absent"}, case=str(case.uuid), replaces="a")

    assert scores(case) == {"effusion": ("absent", None, False)}


def test_the_reply_says_nothing_about_what_is_here(vendor):
    case = records.scored(data=pacs.instance(1))
    variants = [{}, {}, {"patient_id": "OTHER"}, {"sop_instance_uid": "1.2"}]
    variants += [{"case": str(each)} for each in (case.uuid, uuid4())]

    replies = [send(vendor, EFFUSION, **each) for each in variants]

    assert [(each.status_code, each.content) for each in replies] == [(202, replies[0].content)] * 6
    assert VendorReport.objects.count() == 5


def test_the_token_can_do_nothing_else_and_a_clinician_cannot_send_results(vendor, clinician):
    paths = ("cases/", "vendor-products/", "vendor-results/", "tokens/", "radiology-reports/", "batches/")

    assert {vendor.get(f"/api/v1/{path}").status_code for path in paths} == {403}
    assert {vendor.post(path).status_code for path in ("/api/v1/cases/", "/dicomweb/studies")} == {403}
    assert send(clinician, EFFUSION).status_code == 403
    assert clinician.post("/api/v1/tokens/", {"name": "A", "scope": "results"}, JSON).status_code == 403


@pytest.mark.parametrize(
    ("finding", "given", "cause"),
    [
        ({"finding": "effusion"}, {}, "an `answer`, a `score` or both"),
        ({"finding": "efusion", "score": 1}, {}, "no such finding"),
        ({"finding": "effusion", "score": "nan"}, {}, "valid number"),
        ({"finding": "effusion", "score": True}, {}, "valid number"),
        ({"finding": "effusion", "answer": "maybe"}, {}, "Give present"),
        (EFFUSION | {"negated": True}, {}, "no such field"),
        (EFFUSION, {"sop_instance_uid": ""}, "either `sop_instance_uid` or `case`"),
    ],
)
def test_a_malformed_result_is_refused_with_the_cause(vendor, finding, given, cause):
    reply = send(vendor, finding, **given)

    assert (reply.status_code, cause in reply.text, VendorReport.objects.count()) == (400, True, 0)


def test_a_product_with_too_many_concepts_is_refused_and_leaves_nothing(vendor):
    reply = send(vendor, *({"name": f"Finding {number}", "score": 1} for number in range(300)))

    assert (reply.status_code, VendorReport.objects.count()) == (409, 0)
