from datetime import datetime, timedelta, timezone

import pytest

from classifier.radiology import values
from classifier.radiology.hl7 import messages
from classifier.radiology.incoming import MOST_CHARACTERS, BadMessage, ReportStatus, Unreadable
from tests.support.report_messages import TEXT, cda, encoded, message, obr, obx, oru, pid, segment

LINES = "No pleural\neffusion."
RTF = r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 No pleural\par effusion.}"


def only(*segments, **header):
    (report,) = messages.read(message(*segments, **header))
    return report


@pytest.mark.parametrize("end", ["\r", "\n", "\r\n"])
def test_a_report_is_read_whatever_ends_its_segments(end):
    report = only(pid(), obr(f22="202603040930-0500", f24="CR"), obx("No pleural"), obx("effusion."), end=end)

    assert (report.text, report.status) == ("No pleural\neffusion.\n", ReportStatus.FINAL)
    assert (report.accessions, report.patient_ids) == (("ACC0001",), ("MRN0001",))
    assert report.examination == "XR Chest; XCH; CR"
    assert report.issued_at == datetime(2026, 3, 4, 9, 30, tzinfo=timezone(timedelta(hours=-5)))
    assert report.sent_at.isoformat() == "2026-03-04T10:15:00"


def test_each_order_has_its_own_patient_identifiers_and_text():
    first, second, third = messages.read(
        message(
            *(segment("PID", f2="OLD", f3='A^^^X~""~B'), segment("ORC", f3="COMMON"), obr("1", f3="F1^RIS")),
            *(
                obx("2.25.1", "113014^DICOM Study^DCM", "ST"),
                obx("2.25.99", "^Series UID", "ST"),
                obx("One."),
            ),
            *(obr("2"), obx("Two."), segment("ZDS", f1="2.25.2^RIS^Application^DICOM")),
            *(pid("C"), obr(""), segment("IPC", f1="3", f3="2.25.3"), obx("Three.")),
        )
    )

    assert [
        (each.patient_ids, each.accessions, each.study_uids, each.text) for each in (first, second, third)
    ] == [
        (("A", "B", "OLD"), ("1", "F1", "COMMON"), ("2.25.1",), "One.\n"),
        (("A", "B", "OLD"), ("2",), ("2.25.2",), "Two.\n"),
        (("C",), ("3",), ("2.25.3",), "Three.\n"),
    ]


def test_the_other_order_numbers_follow_the_accession_number():
    assert only(obr(f2="PLACER", f3="FILLER", f20="OWN"), obx()).accessions == (
        "ACC0001",
        "FILLER",
        "OWN",
        "PLACER",
    )


@pytest.mark.parametrize("status", "FC")
def test_a_combined_report_belongs_to_each_of_its_orders(status):
    orders = "ORC|CN", obr("1", status), "ORC|CN", obr("2", status), "ORC|RE", obr("3", status), obx()

    reports = messages.read(message(pid(), *orders))

    assert [(each.accessions, each.text) for each in reports] == [((each,), f"{TEXT}\n") for each in "123"]


@pytest.mark.parametrize("first", [("ORC|RE", obr("1")), ("ORC|CN", obr("1"), pid("OTHER"))])
def test_text_is_not_shared_with_a_separate_order_or_another_patient(first):
    assert only(pid(), *first, obr("2"), obx()).accessions == ("2",)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (obx("Heart normal | Large effusion."), "Heart normal | Large effusion."),
        (obx("| Nodule | 5 | mm"), "| Nodule | 5 | mm"),
        ("OBX|1|TX|||Heart normal|Large effusion.", "Heart normal|Large effusion."),
        ("OBX|1|TX|||Clear.|F", "Clear."),
        ("OBX|1|TX|||Clear.|units|||||F", "Clear."),
    ],
)
def test_an_unescaped_field_separator_does_not_cut_the_text(line, text):
    assert only(obr(), line).text == f"{text}\n"


def test_a_status_that_an_unescaped_separator_displaced_is_found():
    assert only(obr(), obx("One | two", status="C")).status == ReportStatus.CORRECTED


def test_an_unsigned_addendum_to_a_final_report_is_left_out():
    report = only(obr(), obx(), obx("Possible pneumothorax.", "&ADT", status="P"))

    assert (report.status, report.text) == (ReportStatus.FINAL, f"{TEXT}\n")


def test_a_template_field_keeps_the_name_that_its_answer_depends_on():
    report = only(obr(), obx("Clear.", "L^Lungs"), obx("Small, on the left side.", "E^Pleural effusion"))

    assert report.text == "Lungs: Clear.\n\nPleural effusion: Small, on the left side.\n"


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        ("PA & lateral. 2 cm^2 nodule.", "PA & lateral. 2 cm^2 nodule."),
        ("No pleural~effusion.", "No pleural\neffusion."),
        (r"One\.br\two\.sp 2\three", "One\ntwo\n\nthree"),
        (r"\H\a\N\ \F\ \S\ \T\ \R\ \E\ \.in+4\b", "a | ^ & ~ \\ b"),
        (r"5 \XB5\m\X0D0A\next", "5 µm\nnext"),
        (r"left\right \E\.br\E\ end", r"left\right \.br\ end"),
        ("A line break\nin the text\nCXR", "A line break\nin the text\nCXR"),
        ("a\0b\x0bc", "a b\nc"),
    ],
)
def test_text_keeps_what_looks_like_a_delimiter(sent, text):
    assert only(obr(status=""), obx(sent)).text == f"{text}\n"


def test_other_delimiters_are_honoured():
    sent = message(pid(), obr(), obx(r"A\F\B~C")).translate(bytes.maketrans(b"|^~\\&", b"#$*!@"))

    (report,) = messages.read(sent)

    assert (report.text, report.patient_ids) == ("A#B\nC\n", ("MRN0001",))


@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [
        ("", "latin-1", "Ménétrier"),
        ("UNICODE UTF-8", "cp1252", "3\u20135 mm"),
        ("8859/1", "utf-8", "30°"),
        ("8859/2", "iso8859-2", "Łukasz"),
    ],
)
def test_the_character_set_may_be_declared_undeclared_or_wrong(declared, encoding, text):
    assert only(obr(), obx(text), characters=declared, encoding=encoding).text == f"{text}\n"


@pytest.mark.parametrize(
    ("of_order", "of_lines", "status"),
    [
        *((code, "F", "preliminary") for code in "PRAIS"),
        ("F", ["", ""], "final"),
        ("", "FF", "final"),
        ("", "FP", "preliminary"),
        ("F", "PP", "preliminary"),
        ("", [""], "preliminary"),
        ("C", "F", "corrected"),
        ("F", "FC", "corrected"),
        ("X", "F", "withdrawn"),
        ("X", "", "withdrawn"),
        ("C", "WW", "withdrawn"),
    ],
)
def test_the_status_comes_from_the_order_and_its_lines(of_order, of_lines, status):
    assert only(obr(status=of_order), *(obx(status=each) for each in of_lines)).status == status


def test_a_line_that_was_posted_in_error_is_left_out():
    assert only(obr(status="C"), obx("Pneumothorax.", status="W"), obx("Clear.")).text == "Clear.\n"


def test_an_addendum_alone_differs_from_a_report_with_its_addendum():
    history, addendum = obx("Cough.", "HIST"), obx("There is also a nodule.", "XCH&ADT^XR Chest")

    alone, whole = only(obr(status="C"), history, addendum), only(obr(), addendum, obx())

    assert (alone.status, whole.status) == (ReportStatus.ADDENDUM, ReportStatus.CORRECTED)
    assert whole.text == f"Addendum:\nThere is also a nodule.\n\nFindings:\n{TEXT}\n"
    assert only(obr(status="P"), addendum).status == ReportStatus.PRELIMINARY


def test_sections_keep_their_headings():
    report = only(
        obr(),
        *(obx("Pneumonia?", "RS^Reason for exam"), obx(), obx("None", "PTX^Pneumothorax")),
        *(obx("J18.9^Pneumonia", "DX^Billing code", "CE"), obx("Effusion.", "XCH&IMP^XR Chest")),
    )

    assert report.text == (
        f"History:\nPneumonia?\n\nFindings:\n{TEXT}\n\nPneumothorax: None\n\nImpression:\nEffusion.\n"
    )


def test_lines_with_numbered_codes_are_one_text():
    lines = obx("There is no pleural", "L1^Line 1"), obx("effusion.", "L2^Line 2")

    assert only(obr(), *lines).text == "There is no pleural\neffusion.\n"


@pytest.mark.parametrize(
    "parts",
    [
        [obx(RTF)],
        [obx(RTF.replace("\\", "\\E\\"), kind="FT")],
        [obx(RTF[:20]), obx(RTF[20:])],
        [obx(each) for each in RTF.replace("par ", "par\n").split("\n")],
        [obx(f"^application^rtf^Base64^{encoded(RTF)}", kind="ED")],
        [obx(f"^text^rtf^Base64^{each}", kind="ED") for each in (encoded(RTF)[:30], encoded(RTF)[30:])],
        [obx(f"^text^rtf^Base64^{encoded(each)}", kind="ED") for each in (RTF[:10], RTF[10:])],
        [obx("^text^html^A^<p>No pleural<br>effusion.</p>", kind="ED")],
        [obx(f"^text^plain^Hex^{LINES.encode().hex()}", kind="ED")],
        [obx("No pleural~effusion."), obx(f"^AP^PDF^Base64^{encoded('%PDF-1.4')}", kind="ED")],
        [segment("OBX", f2="TX", f5="No pleu"), "ADD|ral~effusion.||||||F"],
    ],
)
def test_a_body_is_read_however_it_is_wrapped(parts):
    assert only(obr(), *parts).text == "No pleural\neffusion.\n"


def test_a_cda_body_gives_its_sections():
    report = only(obr(), obx(f"^text^xml^Base64^{encoded(cda())}", kind="ED"))

    assert report.text == f"History:\nPneumonia?\n\nFindings:\n{TEXT}\n"


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (obx(f"^AP^PDF^Base64^{encoded('%PDF-1.4')}", kind="ED"), Unreadable.PDF),
        (obx(f"^AP^Octet-stream^Base64^{encoded('%PDF-1.4')}", kind="ED"), Unreadable.PDF),
        (obx(encoded("%PDF-1.4 and more")), Unreadable.PDF),
        (obx(f"^IM^TIFF^Base64^{encoded('II*')}", kind="ED"), Unreadable.OTHER_FORMAT),
        (obx("https://ris.example/1", kind="RP"), Unreadable.OTHER_FORMAT),
        (obx("^text^plain^Base64^not base 64!", kind="ED"), Unreadable.DAMAGED),
        (obx("^text^xml^A^<ClinicalDocument><title>", kind="ED"), Unreadable.DAMAGED),
        (obx('""'), Unreadable.EMPTY),
        pytest.param(obx("a" * (MOST_CHARACTERS + 1)), Unreadable.TOO_LONG, id="long"),
    ],
)
def test_an_unreadable_body_gives_its_reason(part, reason):
    report = only(obr(), part)

    assert (report.text, report.unreadable, report.accessions) == ("", reason, ("ACC0001",))


def test_other_messages_and_notices_of_a_status_hold_no_report():
    assert messages.read(message(pid(), kind="ADT^A08")) == []
    assert messages.read(message(pid(), obr(), obx(), kind="ORM^O01")) == []
    assert messages.read(message(pid(), obr())) == []


def test_every_message_of_a_batch_is_read():
    batch = b"FHS|^~\\&\rBHS|^~\\&\r" + oru(1) + message(pid(), kind="ADT^A08") + oru(2) + b"BTS|3\rFTS|1\r"

    assert [each.patient_ids for each in messages.read(batch)] == [("MRN0001",), ("MRN0002",)]


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        pid().encode(),
        b"MSH|PLANTED",
        message(pid(), kind=""),
        message(pid(), obx()),
        pytest.param(message(*[obr()] * (values.MOST_REPORTS + 1)), id="many"),
        pytest.param(message(*["ORC|CN", obr()] * (messages.MOST_COMBINED + 1), obx()), id="combined"),
    ],
)
def test_a_malformed_message_is_refused_without_being_quoted(sent):
    with pytest.raises(BadMessage) as refusal:
        messages.read(sent)

    assert "PLANTED" not in str(refusal.value)
