"""Tests of parsing reports in plain JSON, FHIR and CDA, and of converting their bodies to text."""

import json

import pytest

from classifier.radiology import bodies, documents
from classifier.radiology.incoming import BadMessage, ReportStatus, Unreadable
from tests.support.report_messages import SIGNED, TEXT, cda, diagnostic_report, encoded

PDF = {"contentType": "application/pdf", "data": encoded("%PDF-1.4")}


def read(content):
    return documents.read_json(json.dumps(content).encode())


def fhir(**changes):
    (report,) = read(diagnostic_report(**changes))
    return report


def observation(key, name, **value):
    return {"resourceType": "Observation", "id": key, "code": {"text": name}, **value}


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("Nodule <5 mm, and >2 mm.\r\nStable.", "Nodule <5 mm, and >2 mm.\nStable."),
        (
            "<p>No <b>pleural</b>\n  eff<i>usion</i> &amp; size < 5&nbsp;mm</p>",
            "No pleural effusion & size < 5 mm",
        ),
        ("<html><style>p{}</style><!-- <p>Mass</p> --><p>A <del>large</del> heart</p>", "A heart"),
        ("<b>History:</b>\nCough\n<b>Findings:</b> None", "History:\nCough\nFindings: None"),
        ("<h2>History</h2>Cough<pre>a\nb</pre>", "History:\nCough\n\na\nb"),
        ("<table><tr><td>Pneumothorax</td><td>None</td><tr><td>Mass:<td>No", "Pneumothorax: None\nMass: No"),
        (r"{\rtf1{\fonttbl{\f0\fcharset0 Arial;}}Mass\cell No\cell\row 5\'b5m}", "Mass: No\n5µm"),
        (r'{\rtf1 See {\field{\*\fldinst{HYPERLINK "x"}}{\fldrslt{this}}}.}', "See this."),
    ],
)
def test_a_body_becomes_plain_text(body, text):
    assert bodies.from_text(body).text == f"{text}\n"


def test_the_plain_form_is_one_report_or_a_list():
    full = {"accession": "A", "study_uid": "2.25.1", "patient_id": "P", "report": TEXT, "status": "Corrected"}
    first, second = read(
        [full | {"issued_at": "2026-03-04T10:00Z"}, {"accession": "B", "status": "withdrawn"}]
    )

    assert (first.accessions, first.study_uids, first.patient_ids) == (("A",), ("2.25.1",), ("P",))
    assert (first.text, first.status, first.issued_at.hour) == (f"{TEXT}\n", ReportStatus.CORRECTED, 10)
    assert second.status == ReportStatus.WITHDRAWN
    assert read({"accession": "A", "report": TEXT, "patient_id": None})[0].status == ReportStatus.FINAL


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"PLANTED": "1"}, "no fields other than"),
        ({"accession": ""}, "needs an `accession`"),
        ({"accession": 7}, "string as its `accession`"),
        ({"report": " "}, "field `report`"),
        ({"status": "PLANTED"}, "as its `status`"),
        ({"issued_at": "PLANTED"}, "ISO 8601"),
        ({"resourceType": "PLANTED"}, "must be a DiagnosticReport"),
    ],
)
def test_a_wrong_plain_report_is_explained_without_being_quoted(change, advice):
    with pytest.raises(BadMessage, match=advice) as refusal:
        read({"accession": "A", "report": TEXT} | change)

    assert "PLANTED" not in str(refusal.value)


@pytest.mark.parametrize("data", [b"", b"{", b"7", pytest.param(b"[" * 100_000, id="deep")])
def test_other_json_is_refused(data):
    with pytest.raises(BadMessage):
        documents.read_json(data)


@pytest.mark.parametrize(
    ("stated", "status"),
    [
        ("final", "final"),
        *((each, "corrected") for each in ("amended", "corrected", "appended")),
        *((each, "withdrawn") for each in ("cancelled", "entered-in-error")),
        *((each, "preliminary") for each in ("registered", "partial", "preliminary", "modified", None)),
    ],
)
def test_a_fhir_status_is_mapped(stated, status):
    assert fhir(status=stated).status == status


def test_a_reference_to_a_patient_is_not_a_patient_id():
    assert fhir().patient_ids == ("MRN0001",)
    assert fhir(subject={"reference": "Patient/77"}).patient_ids == ()


def test_a_bundle_resolves_its_own_references():
    accession = {"type": {"coding": [{"code": "ACSN"}]}, "value": "ACC7"}
    report = diagnostic_report(
        identifier=[{"value": "REPORT1"}],
        subject={"reference": "urn:uuid:1"},
        basedOn=[{"reference": "ServiceRequest/2/_history/1"}],
        study=[{"reference": "ImagingStudy/3"}],
    )
    others = [
        {"resourceType": "ServiceRequest", "id": "2", "identifier": [accession]},
        {
            "resourceType": "ImagingStudy",
            "id": "3",
            "identifier": [{"system": "urn:dicom:uid", "value": "urn:oid:2.25.7"}],
        },
    ]
    patient = {
        "fullUrl": "urn:uuid:1",
        "resource": {"resourceType": "Patient", "identifier": [{"value": "P7"}]},
    }
    entries = [patient, *({"resource": each} for each in (report, *others, diagnostic_report()))]

    first, second = read({"resourceType": "Bundle", "entry": entries})

    assert (first.accessions, first.study_uids, first.patient_ids) == (("ACC7",), ("2.25.7",), ("P7",))
    assert second.accessions == ("ACC0001",)


def test_a_study_of_stu3_gives_its_uid_and_accession():
    study = {"resourceType": "ImagingStudy", "id": "s", "uid": "urn:oid:2.25.7", "accession": {"value": "A7"}}

    report = fhir(identifier=[], contained=[study], imagingStudy=[{"reference": "#s"}])

    assert (report.accessions, report.study_uids) == (("A7",), ("2.25.7",))


def test_observations_become_sections_even_if_they_refer_to_each_other():
    contained = [
        observation("1", "Clinical history", valueString="Fever", hasMember=[{"reference": "#2"}]),
        observation("2", "Pneumothorax", valueBoolean=False, hasMember=[{"reference": "#1"}]),
        observation("3", "Findings", valueString="Mass", status="entered-in-error"),
    ]
    results = [{"reference": each} for each in ("#1", "#3", "Observation/elsewhere")]

    report = fhir(contained=contained, result=results, conclusion="Normal.")

    assert report.text == "History:\nFever\n\nFindings:\nPneumothorax: no\n\nImpression:\nNormal.\n"


def test_the_fullest_readable_form_of_a_fhir_report_is_used():
    whole = {"contentType": "text/plain", "data": encoded(f"Findings: more. {TEXT}")}
    generated = {"status": "generated", "div": "<div>XR Chest, final</div>"}

    assert fhir(presentedForm=[PDF, whole]).text == f"Findings: more. {TEXT}\n"
    assert fhir(presentedForm=[PDF]).text == f"Impression:\n{TEXT}\n"
    assert fhir(conclusion=None, text={"div": "<div>Clear.</div>"}).text == "Clear.\n"
    assert fhir(conclusion=None, presentedForm=[PDF], text=generated).unreadable == Unreadable.PDF
    assert fhir(conclusion=None, presentedForm=[{"url": "Binary/1"}]).unreadable == Unreadable.OTHER_FORMAT
    assert fhir(conclusion=None).unreadable == Unreadable.EMPTY


def test_references_cannot_multiply_a_small_message():
    large = observation("1", "Findings", valueString="x" * 50_000)

    with pytest.raises(BadMessage, match="too many times"):
        fhir(contained=[large], result=[{"reference": "#1"}] * 1000)


def test_a_cda_document_gives_its_identifiers_and_sections():
    (report,) = documents.read_xml(cda(title="Radiology report"))

    assert (report.accessions, report.study_uids, report.patient_ids) == (
        ("ACC0001",),
        ("2.25.11",),
        ("MRN0001",),
    )
    assert (report.examination, report.issued_at.isoformat()) == ("XR Chest", "2026-03-04T10:00:00+01:00")
    assert report.text == f"History:\nPneumonia?\n\nFindings:\n{TEXT}\n"


@pytest.mark.parametrize(
    ("header", "status"),
    [
        ("", "preliminary"),
        (SIGNED, "final"),
        (f'{SIGNED}<relatedDocument typeCode="RPLC"/>', "corrected"),
        (f'{SIGNED}<relatedDocument typeCode="APND"/>', "addendum"),
        (f'{SIGNED}<statusCode code="nullified"/>', "withdrawn"),
    ],
)
def test_a_cda_status_follows_its_signature_and_relations(header, status):
    assert documents.read_xml(cda(header))[0].status == status


def test_a_cda_document_may_wrap_a_file():
    def wrapping(kind, data):
        text = f'<text mediaType="{kind}" representation="B64">{encoded(data)}</text>'
        return documents.read_xml(cda(body=f"<nonXMLBody>{text}</nonXMLBody>"))[0]

    assert wrapping("text/plain", TEXT).text == f"{TEXT}\n"
    assert wrapping("application/pdf", "%PDF-1.4").unreadable == Unreadable.PDF


@pytest.mark.parametrize("data", [b"<a/>", cda()[:-5], b'<!DOCTYPE a [<!ENTITY b "c">]>' + cda(title="&b;")])
def test_other_xml_and_entity_declarations_are_refused(data):
    with pytest.raises(BadMessage):
        documents.read_xml(data)


def test_a_fhir_category_gives_the_modality():
    sent = diagnostic_report(code={"text": "Chest"}, category=[{"coding": [{"code": "CT"}]}])

    (report,) = documents.read_json(json.dumps(sent).encode())

    assert report.examination == "Chest; CT"
