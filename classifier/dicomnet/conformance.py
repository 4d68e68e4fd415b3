"""Generates the DICOM conformance statement from the same tables that the networking code uses."""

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
    statuses = ((f"0x{status:04X}", text) for status, text in tables.STATUS_MEANINGS.items())
    return f"""# DICOM conformance statement

This page lists the DICOM services, SOP classes and transfer syntaxes that CXRweb supports. The command
`cxrweb conformance` generates it from the code. To set up a connection, see [Connecting a PACS](pacs.md).

## Receiving

CXRweb provides the Verification (C-ECHO) and Storage (C-STORE) services as an SCP. It does not provide
storage commitment.

- A sender must use a registered AE title, and connect from the host that is registered for that title.
  It must also call CXRweb's own AE title. Any other sender gets an A-ASSOCIATE-RJ.
- Up to {tables.MOST_ASSOCIATIONS} associations can run at once, with PDUs of up to {tables.LARGEST_PDU:,} bytes.
- TLS 1.2 or later is optional.
- AE titles and implementation version names that are padded with NUL are accepted, and so are UIDs that are
  longer than the standard allows.

### Images

X-rays are accepted in these SOP classes. An image's dataset is stored complete and unchanged, with new file
meta information.

{_uids("SOP class", tables.FILM_CLASSES)}

Every other storage class, standard or private, is accepted too. Each object is judged by its content, in the
same way as an upload. An object that is not an X-ray, a radiologist's report or a vendor's result is counted
and then discarded.

If a sender offers several transfer syntaxes for an X-ray, CXRweb chooses the one that comes first in this table.

{_uids("Transfer syntax", tables.FILM_SYNTAXES)}

### Radiologists' reports

A structured report is read as a radiologist's report only if it names a person as an observer, and shows no
sign that a device or an algorithm wrote it. CXRweb keeps its text and identifiers, and discards the DICOM object.
[Report formats](report-formats.md#dicom-structured-reports) lists the attributes that are read.

{_uids("SOP class", tables.REPORT_CLASSES)}

### Vendors' results

A structured report that an algorithm wrote is read as a vendor's result, unless it is a dose report or one of
CXRweb's own results. CXRweb keeps its findings and the UIDs that it references, and discards the DICOM object.
[Vendors' results](vendor-results.md) describes the supported layouts and the limits.

{_uids("SOP class", tables.VENDOR_REPORT_CLASSES)}

### C-STORE statuses

{_table(("Status", "Meaning"), statuses)}

## STOW-RS

`POST /dicomweb/studies` accepts `multipart/related; type="application/dicom"`. Send an API token in the
`Authorization` header, with the scheme `Token` or `Bearer`. The response is `application/dicom+json`, and uses
the C-STORE statuses above as failure reasons.

| HTTP status | Meaning |
|---|---|
| 200 | Every object was accepted. An object that CXRweb has no use for is accepted and then discarded |
| 202 | Some of the objects were accepted |
| 400 | The body is malformed or truncated |
| 409 | None of the objects was accepted |
| 415 | The content type is wrong, or the body has a content encoding such as gzip |
| 503 | The failure is temporary. Send the request again |

A study UID in the path is not supported. CXRweb does not provide QIDO-RS or WADO-RS.

## Calling other DICOM nodes

CXRweb uses the Verification, Storage and Query/Retrieve services as an SCU. It waits up to {CONNECT_SECONDS} seconds for a
connection, and proposes these SOP classes and transfer syntaxes.

{_uids("SOP class", (*tables.RESULT_CLASSES, *QUERY_CLASSES))}

{_uids("Transfer syntax", tables.RESULT_SYNTAXES)}

A pull retrieves earlier studies from a PACS in three steps:

1. It finds studies with C-FIND, by AccessionNumber or StudyDate. If the response may be incomplete, it narrows
   the query by StudyTime and ModalitiesInStudy.
2. It finds each study's series, and requests their Modality and BodyPartExamined.
3. It uses C-MOVE to have the chest series, and then the study's SR series, sent to CXRweb's receiver.

The study query also requests PatientID and PatientBirthDate. CXRweb keeps only keyed hashes of these, so that
erasing a patient can find that patient's studies in the pull's list. It never requests the patient's name.

## Objects that CXRweb creates

Each result adds two series to the image's study: a structured report (SR) and a secondary capture. The two
objects are sent independently. No result is created for an image whose UIDs are missing or too long.

- The new UIDs have the root 2.25. They are derived from the received file and the model version, so sending a
  result again gives the same UIDs.
- Manufacturer is `{tables.MAKER}`. ContributingEquipmentSequence names the model, with a different device UID for each
  model version.
- The patient and study attributes, IssuerOfPatientID and the character set are copied from the image. An invalid
  date, time or sex is reformatted if possible, and otherwise left empty.

Series {capture.SERIES_NUMBER} is the secondary capture, which is an RGB image.

Series {report.SERIES_NUMBER} is the report. It is sent in the first of the SR classes above that the node accepts for the
association and does not then refuse to store. A Basic Text SR cannot hold numbers, so in that class the
percentages are written as text and no template is declared. Otherwise the report follows TID 1500. It has a
device observer and one measurement group, which refers to the image and uses these codes:

{_table(("Meaning", "Scheme", "Code"), ((code.meaning, code.scheme_designator, code.value) for code in codes))}
"""
