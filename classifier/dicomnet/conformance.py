"""The conformance statement, from the tables that the code itself goes by."""

from collections.abc import Iterable
from typing import Any

from classifier.dicomnet import capture, report, tables
from classifier.dicomnet.client import CONNECT_SECONDS, QUERY_CLASSES


def _table(header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> str:
    lines = (f"| {' | '.join(map(str, row))} |" for row in rows)
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def _uids(title: str, uids: Iterable[Any]) -> str:
    return _table((title, "UID"), ((each.name, each) for each in uids))


def statement() -> str:
    codes = (*report.FINDINGS.values(), report.CERTAINTY, *report.PROBABILITIES.values())
    codes += (report.COMMENT, report.UNCERTAIN, report.USE, report.RESEARCH)
    return f"""# DICOM conformance statement

`cxrweb conformance` prints this page from the code's own tables. [Connecting a PACS](pacs.md) is the guide.

## Receiving

Verification and Storage, as SCP, from listed AE titles at their listed hosts. Others get A-ASSOCIATE-RJ. Up to
{tables.MOST_ASSOCIATIONS} associations run at once, with PDUs of up to {tables.LARGEST_PDU:,} bytes. TLS 1.2 or later is optional. There is no
storage commitment. A film is stored whole and unchanged, with file meta information of our own.

{_uids("Films are taken from", tables.FILM_CLASSES)}

Every other storage class, standard or private, is accepted too. Its objects are judged by their content, as uploads are, and
those that are neither radiographs, radiologists' reports nor vendors' results are counted and dropped. AE titles and version names may be padded with NUL, and UIDs may be too long.

{_uids("Transfer syntax of a film, the first that is offered", tables.FILM_SYNTAXES)}

{_uids("Radiologists' reports are read from", tables.REPORT_CLASSES)}

A structured report is read only if it names a person as an observer and shows no sign that a device or an algorithm wrote it.
Its text and identifiers are kept, and the object itself is not. [Report formats](report-formats.md#dicom-structured-reports) lists the attributes.

{_uids("Vendors' results are read from", tables.VENDOR_REPORT_CLASSES)}

A structured report that an algorithm wrote is read as a vendor's result, unless it is a dose report or CXRweb's own. What it
says and the UIDs that it references are kept, and the object itself is not. [Vendors' results](vendor-results.md) describes the layouts and limits.

{_table(("Status", "Meaning"), ((f"0x{status:04X}", text) for status, text in tables.STATUS_MEANINGS.items()))}

## STOW-RS

`POST /dicomweb/studies` takes `multipart/related; type="application/dicom"`, with a token as `Token` or `Bearer`. The reply is
`application/dicom+json`, with the statuses above as failure reasons: 200 if all is stored, 202 if some, 409 if none, 400 if the
body is malformed or cut short, and 503 if it should be sent again. A content encoding such as gzip is a 415.
There is no QIDO-RS or WADO-RS, and no study in the path.

## Calling

Verification, Storage and Query/Retrieve, as SCU, with {CONNECT_SECONDS} s to connect.

{_uids("SOP class", (*tables.RESULT_CLASSES, *QUERY_CLASSES))}

{_uids("Transfer syntax", tables.RESULT_SYNTAXES)}

A pull finds studies by AccessionNumber or StudyDate, narrowed by StudyTime and ModalitiesInStudy if need be, and then
finds their series, asking for Modality and BodyPartExamined. It moves
the chest series, and then the study's SR series, to our own receiver. It asks for PatientID and PatientBirthDate, of which it keeps only keyed hashes so that
erasure can find a patient's studies in its list. It never asks for a name.

## What is made

Each result is two new series in the image's study, with UIDs under 2.25 that follow from the received file and the model
version. The two objects are sent independently. The report uses the first of the SR classes above that the node accepts and does
not refuse. In a Basic Text SR, which cannot hold numbers, the percentages are text and no template is declared.
Manufacturer is `{tables.MAKER}`, and ContributingEquipmentSequence names the model, with a device UID for each version.
The patient's and the study's attributes, IssuerOfPatientID and the character set are copied from the film. A date, time or sex
that is not valid there is reformatted or left empty. No result is made for an image whose UIDs are missing or too long.

Series {capture.SERIES_NUMBER} is an RGB secondary capture. Series {report.SERIES_NUMBER} is a TID 1500 report with a device observer and one
measurement group, which refers to the film and uses these codes:

{_table(("Meaning", "Scheme", "Code"), ((code.meaning, code.scheme_designator, code.value) for code in codes))}
"""
