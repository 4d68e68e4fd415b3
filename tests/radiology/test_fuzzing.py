"""Tests that a damaged message either gives storable reports or is refused, and never crashes a parser."""

import json
import random
from contextlib import suppress

import pytest

from classifier.dicomnet import radiologist_reports
from classifier.radiology import bodies, documents
from classifier.radiology.hl7 import messages
from classifier.radiology.hl7.acknowledgements import Verdict, acknowledgement
from classifier.radiology.hl7.framing import END, START, FrameReader, NotMllp, framed
from classifier.radiology.incoming import BadMessage, IncomingReport
from tests.support import report_messages as made

ROUNDS = 2000
RTF = r"{\rtf1\ansi\ansicpg1252\uc1{\fonttbl{\f0 A;}}\u233?\'e9 a\cell b\par{\pict\bin2 xx}}"
HTML = "<html><h1>A</h1><!-- b --><table><tr><td>c<td>d &amp; &#233;</table><pre>e</pre><style>f</style>"
PIECES = [
    *(bytes([each]) for each in b'|^~\\&\r\n\0\x0b\x1c<>{}[]"=\xff\xe9'),
    *(b"\rMSH|^~\\&|", b"\rOBR|", b"\rOBX|1|ED|||^^^Base64^", b"\rOBX||ED|||^^^Hex^", b"\rADD|", b"\rPID|"),
    *(rb"\X00\ "[:-1], rb"\u-99999", rb"\u55296", rb"\uc", rb"\bin", rb"\ansicpg9", rb"\ud800", rb"\u0000"),
    *(b"&#0;", b"&#xD800;", b"&#" + b"9" * 5000, b"<!--", b"<![CDATA[", b"99999999", b"+9999", b"\xff\xfe"),
]
ODD_VALUES = [None, True, 7, 1e999, "", "#1", "\0\ud800", "0001-01-01T00:00+23:59", [], [[]], {}, [{"a": {}}]]
FHIR = made.diagnostic_report(
    contained=[{"id": "1", "valueString": "a", "code": {"text": "b"}, "hasMember": [{"reference": "#1"}]}],
    result=[{"reference": "#1"}],
    basedOn=[{"reference": "#1", "identifier": {"value": "c"}}],
    imagingStudy=[{"reference": "#1"}],
    presentedForm=[{"contentType": "text/html", "data": made.encoded(HTML)}],
    text={"status": "generated", "div": HTML},
)
JSON = [
    FHIR,
    {"resourceType": "Bundle", "entry": [{"fullUrl": "a", "resource": FHIR}]},
    [{"accession": "A", "report": RTF, "status": "final", "issued_at": "2026-03-04T10:00Z"}],
]
HL7 = [
    made.message(
        made.pid(), made.obr(f22="202603041000+0100"), made.obx(r"a\.br\b~c", "1&ADT"), "ZDS|2.25.1"
    ),
    *(made.message(made.obr(), made.obx(body)) for body in (RTF, HTML)),
    made.message(made.obr(), made.obx(f"^text^xml^A^{made.cda().decode()}", kind="ED"), characters="8859/2"),
    made.message(made.obr(), made.obx(f"^text^rtf^Base64^{made.encoded(RTF)}", kind="ED")),
]


def damaged(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice((1, 1, 2, 8))):
        at, other = dice.randrange(len(data) + 1), dice.randrange(len(data) + 1)
        piece = dice.choice((dice.choice(PIECES), dice.randbytes(1), data[other : other + 30], b""))
        data[at : at + dice.choice((0, 1, len(piece), 20))] = piece
    return bytes(data[: dice.randrange(len(data) + 1)] if dice.random() < 0.05 else data)


def with_odd_values(content, dice):
    if dice.random() < 0.07:
        return dice.choice(ODD_VALUES)
    if isinstance(content, dict):
        return {name: with_odd_values(value, dice) for name, value in content.items()}
    return [with_odd_values(each, dice) for each in content] if isinstance(content, list) else content


def read_hl7(data):
    reply = acknowledgement(data, Verdict.REFUSED, "A reason.") or b""
    assert START not in reply
    assert END not in reply
    with suppress(NotMllp):
        assert all(len(each.data) <= len(data) for each in FrameReader(500).feed(framed(data)))
    return messages.read(data)


def read_body(data):
    body = bodies.from_bytes(data)
    return [IncomingReport(text=body.text, unreadable=body.unreadable)]


def read_dicom(data):
    return list(filter(None, [radiologist_reports.read(data)]))


def count_readable(read, inputs):
    readable = 0
    for data in inputs:
        with suppress(BadMessage):
            for report in read(data):
                stated = [report.text, report.examination, *report.accessions, *report.patient_ids]
                assert b"\0" not in "".join([*stated, *report.study_uids]).encode()
                assert bool(report.text) != bool(report.unreadable)
                readable += bool(report.text)
    return readable


@pytest.mark.parametrize(
    ("read", "originals"),
    [
        (read_hl7, HL7),
        (documents.read_json, [json.dumps(each).encode() for each in JSON]),
        (documents.read_xml, [made.cda(), b'<?xml version="1.0" encoding="latin-1"?>' + made.cda()]),
        (read_body, [RTF.encode(), HTML.encode(), made.cda()]),
        (read_dicom, [made.structured_report()]),
    ],
    ids=["hl7", "json", "cda", "body", "dicom"],
)
def test_damaged_bytes_crash_no_parser(read, originals):
    dice = random.Random(22)

    assert count_readable(read, (damaged(dice.choice(originals), dice) for _ in range(ROUNDS))) > ROUNDS / 50


def test_json_values_of_the_wrong_type_crash_no_parser():
    dice = random.Random(22)
    inputs = (json.dumps(with_odd_values(dice.choice(JSON), dice)).encode() for _ in range(ROUNDS))

    assert count_readable(documents.read_json, inputs) > ROUNDS / 5


def test_deep_nesting_crashes_no_parser():
    text = f"<text>{'<content>' * 5000}Clear.{'</content>' * 5000}</text>"
    sections = f"{'<component><section>' * 5000}{text}{'</section></component>' * 5000}"

    assert (
        documents.read_xml(made.cda(body=f"<structuredBody>{sections}</structuredBody>"))[0].text
        == "Clear.\n"
    )
    assert bodies.from_text("<div>" * 5000 + "Clear.").text == "Clear.\n"
    assert bodies.from_text(r"{\rtf1" + "{" * 5000 + "Clear.").text == "Clear.\n"
