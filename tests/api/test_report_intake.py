import json

import pytest

from classifier.models import CaseReport, RadiologyReport, ReportTally
from classifier.radiology import values
from tests.support import pacs, records
from tests.support.report_messages import TEXT, cda, diagnostic_report

URL = "/api/v1/radiology-reports/"
PLAIN = {"accession": "ACC0001", "patient_id": "MRN0001", "report": TEXT}


def outcomes(reply):
    assert reply.status_code == 200, reply.text
    return [each["outcome"] for each in reply.json()["reports"]]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", json.dumps(PLAIN)),
        ("application/json", json.dumps(diagnostic_report())),
        ("application/fhir+json; fhirVersion=4.0", json.dumps(diagnostic_report())),
        ("application/xml", cda()),
    ],
    ids=["plain", "fhir as json", "fhir", "cda"],
)
def test_a_report_in_any_form_labels_its_case_once(reviewer, kind, body):
    records.upload(reviewer, pacs.instance(1))

    first, again = reviewer.post(URL, body, kind), reviewer.post(URL, body, kind)

    assert first.json() == {"reports": [{"outcome": "matched", "detail": "Matched to an image"}]}
    assert outcomes(again) == ["repeat"]
    assert CaseReport.objects.get().labels["effusion"] == "present"
    assert RadiologyReport.objects.get().senders.get() == reviewer.user


def test_each_report_of_a_list_has_its_outcome(reviewer):
    records.upload(reviewer, pacs.instance(1))
    changes = [{"patient_id": "MRN0002"}, {"accession": "ACC0002"}, {"status": "preliminary"}]

    reply = reviewer.post(URL, json.dumps([PLAIN | each for each in changes]), "application/json")

    assert outcomes(reply) == ["other_patient", "waiting", "preliminary"]


def test_a_clinician_may_not_send_reports(clinician):
    assert clinician.post(URL, PLAIN, "application/json").status_code == 403
    assert not RadiologyReport.objects.exists()


@pytest.mark.parametrize(
    ("kind", "body", "status", "counted"),
    [
        ("application/json", json.dumps([PLAIN, {"PLANTED": ""}]), 400, ["malformed"]),
        ("application/xml", "<PLANTED", 400, ["malformed"]),
        ("application/json", " " * (values.MOST_BYTES + 1), 413, ["too_large"]),
        ("application/pdf", "%PDF-", 415, []),
        ("application/fhir+json", '{"resourceType": "Bundle"}', 200, ["not_a_report"]),
    ],
    ids=["json", "xml", "large", "pdf", "empty bundle"],
)
def test_a_request_without_usable_reports_stores_nothing(reviewer, kind, body, status, counted):
    reply = reviewer.post(URL, body, kind)

    assert (reply.status_code, "PLANTED" in reply.text) == (status, False)
    assert [each.outcome for each in ReportTally.objects.all()] == counted
    assert not RadiologyReport.objects.exists()
