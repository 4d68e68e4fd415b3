"""Tests the metadata that is read from DICOM tags, and the hold reasons, which must not quote the tags."""

import logging
import warnings
from datetime import date

import numpy as np
import pytest
from pydicom import uid

from classifier.imaging.decoding import decode
from classifier.imaging.headers import summary_of
from classifier.imaging.radiograph import Facts
from tests.support import forms
from tests.support.phantom import chest, dicom

PICTURE = chest(size=(96, 80))
EXPOSURE = np.rint(4000 * np.exp(PICTURE / -50)).astype(np.uint16)

# pydicom warns about the invalid values that these tests write on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*VR [A-Z]{2}")


def test_only_allow_listed_facts_leave_the_file():
    data = dicom(
        PICTURE,
        PatientName="PLANTED^NAME",
        PatientID="000123",
        SOPInstanceUID="2.25.7",
        PatientBirthDate="19610507",
        PatientSex="F",
        StudyDate="20210506",
        AccessionNumber="A0042 ",
        Manufacturer="Acme",
        ManufacturerModelName="DR 9",
        InstitutionName="Hôpital Nord",
        RequestAttributesSequence=forms.item(RequestingPhysician="PLANTED^NESTED"),
    )
    assert (
        decode(data).facts
        == summary_of(data[:2000]).facts
        == Facts(
            "000123",
            "A0042",
            date(2021, 5, 6),
            59,
            "F",
            "PA",
            "Acme DR 9",
            "Hôpital Nord",
            sop_uid="2.25.7",
            birth_date=date(1961, 5, 7),
        )
    )


@pytest.mark.parametrize(
    ("tags", "fact", "expected"),
    [
        ({"PatientAge": "062Y"}, "age", 62),
        ({"PatientAge": "62"}, "age", 62),
        ({"PatientAge": "024M"}, "age", 2),
        ({"PatientAge": "003D"}, "age", 0),
        ({"PatientAge": "101Y"}, "age", 90),
        ({"PatientAge": "000Y"}, "age", None),
        ({"PatientBirthDate": "19200101", "StudyDate": "20210101"}, "age", 90),
        ({"PatientBirthDate": "20300101", "StudyDate": "20210101"}, "age", None),
        ({"PatientAge": "999Y"}, "age", None),
        ({"PatientBirthDate": "19000101", "StudyDate": "20210101"}, "age", None),
        ({"PatientBirthDate": "18991230", "StudyDate": "20210101"}, "age", None),
        ({"PatientBirthDate": "20210101", "StudyDate": "20210101"}, "age", None),
        ({"PatientBirthDate": "21100101", "StudyDate": "21600101"}, "age", 50),
        ({"StudyDate": "21600101"}, "study_date", None),
        ({"StudyDate": "19700101"}, "study_date", None),
        ({"StudyDate": "19000101", "ContentDate": "20210506"}, "study_date", date(2021, 5, 6)),
        *(
            ({"PatientID": text}, "patient_id", "")
            for text in ("Anonymous", "UNKNOWN", "000", "n/a", "XXXX", "-")
        ),
        *(({"PatientID": text}, "patient_id", text) for text in ("ANON123", "007", "X1")),
        ({"AccessionNumber": "anonymized"}, "accession", ""),
        ({"StudyDate": "20211345"}, "study_date", None),
        ({"PatientSex": "U"}, "sex", ""),
        ({"ViewPosition": "ap supine"}, "view", "AP"),
        (
            {"ViewPosition": None, "ViewCodeSequence": forms.item(CodeMeaning="postero-anterior")},
            "view",
            "PA",
        ),
        ({"InstitutionName": "North\x00\r\nWing\x07"}, "site", "North Wing"),
        ({"InstitutionName": "x" * 500}, "site", "x" * 128),
        ({"PatientID": ["12", "34"]}, "patient_id", "12\\34"),
    ],
)
def test_a_fact_is_tidied(tags, fact, expected):
    assert getattr(decode(dicom(PICTURE, **tags)).facts, fact) == expected


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "CT"}, "CT"),
        ({"Modality": None, "SOPClassUID": uid.MRImageStorage}, "MR"),
        ({"Modality": "PLANTED"}, "another kind"),
        ({"Modality": "OT", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "scout"),
        ({"BodyPartExamined": "LSPINE"}, "body part"),
        ({"ViewPosition": "LL"}, "lateral"),
        (
            {"ViewPosition": None, "ViewCodeSequence": forms.item(CodeMeaning="postero-anterior oblique")},
            "lateral",
        ),
        ({"ViewPosition": None, "PatientOrientation": ["A", "F"]}, "lateral"),
        ({"PatientSpeciesDescription": "Felis catus"}, "animal"),
        ({"AcquisitionDeviceProcessingDescription": "CANINE THORAX"}, "animal"),
        ({"PresentationIntentType": "FOR PROCESSING"}, "raw"),
        ({**forms.MONOCHROME1, "PixelIntensityRelationship": "LIN", "PixelData": EXPOSURE.tobytes()}, "raw"),
        ({**forms.MONOCHROME1, "PresentationLUTShape": "IDENTITY"}, "negative"),
        ({"PresentationLUTShape": "INVERSE"}, "negative"),
        ({"PixelRepresentation": 0, "PixelData": forms.signed(PICTURE).tobytes()}, "garbled"),
    ],
)
def test_the_hold_reason_names_the_cause_and_quotes_no_tag(tags, cause):
    hold_reason = decode(dicom(PICTURE, **tags)).hold_reason
    assert cause in hold_reason
    assert "PLANTED" not in hold_reason


@pytest.mark.parametrize(
    "tags",
    [
        {"Modality": None, "BodyPartExamined": None, "ViewPosition": None},
        {"BodyPartExamined": "CHEST_ABDOMEN"},
        {"BodyPartExamined": "BRUSTKORB"},
        {"StudyDescription": "Hip, before surgery"},
        {"ViewPosition": None, "StudyDescription": "Chest lateral", "ProtocolName": "Chest PA and lateral"},
        *(
            {"BodyPartExamined": None, "ViewPosition": None, keyword: words}
            for keyword in ("StudyDescription", "SeriesDescription", "ProtocolName")
            for words in (
                "POUMONS FACE",
                "Thorax p.a. und seitlich",
                "Torace, arm fracture",
                "Animal bite, lat",
            )
        ),
        {"PixelIntensityRelationship": "LIN"},
        {"InstitutionName": "Veterans Hospital"},
        {"PatientSpeciesDescription": "Homo sapiens"},
    ],
)
def test_a_real_chest_is_not_objected_to(tags):
    assert decode(dicom(PICTURE, **tags)).hold_reason == ""


def test_no_warning_or_log_record_escapes(caplog):
    data = dicom(PICTURE, AccessionNumber="PLANTED" * 9).replace(b"ISO_IR 192", b"PLANTED 99")
    caplog.clear()
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        caplog.at_level(logging.DEBUG, "pydicom"),
    ):
        decode(data)
        assert logging.getLogger("pydicom").level == logging.DEBUG
    assert not caught
    assert not caplog.records
