"""Made-up radiology reports in each format, and an HL7 sender."""

import base64
import io
import socket
import threading
from contextlib import closing, contextmanager

from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from classifier.radiology.hl7.framing import END, framed

TEXT = "The lungs are clear. There is a small left pleural effusion. The heart is not enlarged."


def segment(name, **fields):
    """Build a segment from fields that are named by their numbers, such as `f3`."""
    numbered = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(numbered.get(at, "") for at in range(1, max(numbered) + 1))])


def msh(control="M1", kind="ORU^R01", accept="", application="", characters="", version="2.5.1"):
    routing = "RIS|GENERAL|CXR|IMAGING|20260304101500"
    return f"MSH|^~\\&|{routing}||{kind}|{control}|P|{version}|||{accept}|{application}||{characters}"


def pid(patient="MRN0001"):
    return segment("PID", f3=f"{patient}^^^GENERAL^MR", f5="PLANTED^GIVEN")


def obr(accession="ACC0001", status="F", name="XCH^XR Chest", **fields):
    return segment("OBR", **{"f1": "1", "f4": name, "f18": accession, "f25": status} | fields)


def obx(text=TEXT, code="XCH^XR Chest", kind="TX", status="F"):
    return segment("OBX", f2=kind, f3=code, f5=text, f11=status)


def message(*segments, end="\r", encoding="utf-8", **header):
    return "".join(each + end for each in (msh(**header), *segments)).encode(encoding)


def oru(number=1, text=TEXT, status="F", **header):
    """Build the report of the study that `pacs.instance` gives the same number."""
    segments = pid(f"MRN{number:04}"), obr(f"ACC{number:04}", status), obx(text, status=status)
    return message(*segments, **{"control": f"M{number}"} | header)


def encoded(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def diagnostic_report(**changes):
    return {
        "resourceType": "DiagnosticReport",
        "status": "final",
        "code": {"text": "XR Chest"},
        "identifier": [{"type": {"coding": [{"code": "ACSN"}]}, "value": "ACC0001"}],
        "subject": {"reference": "Patient/77", "identifier": {"value": "MRN0001"}},
        "issued": "2026-03-04T10:00:00+01:00",
        "conclusion": TEXT,
    } | changes


SIGNED = '<legalAuthenticator><time value="202603041000+0100"/></legalAuthenticator>'


def cda(header=SIGNED, title="Chest X-ray", body=None):
    sections = (
        "<component><section><title>Reason for study</title><text>Pneumonia?</text></section></component>"
        f"<component><section><title>Findings</title><text>{TEXT}</text></section></component>"
    )
    return (
        f'<ClinicalDocument xmlns="urn:hl7-org:v3" xmlns:d="urn:dicom-org:ps3-20"><title>{title}</title>'
        f'<recordTarget><patientRole><id extension="MRN0001"/></patientRole></recordTarget>{header}'
        '<inFulfillmentOf><order><id extension="ORDER9"/><d:accessionNumber extension="ACC0001"/></order>'
        '</inFulfillmentOf><documentationOf><serviceEvent><id root="2.25.11"/><code displayName="XR Chest"/>'
        "</serviceEvent></documentationOf>"
        f"<component>{body or f'<structuredBody>{sections}</structuredBody>'}</component></ClinicalDocument>"
    ).encode()


def dataset(**attributes):
    made = Dataset()
    made.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return made


def code(meaning, value="1"):
    return [dataset(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def item(name, text=None, children=None, value="1", **attributes):
    kind = {"ValueType": "CONTAINER" if children else "TEXT", "RelationshipType": "CONTAINS"}
    content = {"ConceptNameCodeSequence": code(name, value), "TextValue": text, "ContentSequence": children}
    return dataset(**kind | content | attributes)


def structured_report(number=1, content=None, syntax=uid.ExplicitVRLittleEndian, **changes):
    """Build a radiologist's SR for the study that `pacs.instance` gives the same number."""
    verifier = dataset(VerifyingObserverName="READER^A", VerificationDateTime="20260304100000")
    history = item("History", children=[item("Note", "Cough. Pneumonia?")])
    attributes = {
        "SOPClassUID": uid.BasicTextSRStorage,
        "SOPInstanceUID": f"2.25.9{number}",
        "Modality": "SR",
        "PatientID": f"MRN{number:04}",
        "AccessionNumber": f"ACC{number:04}",
        "StudyInstanceUID": f"2.25.1{number}",
        "SeriesInstanceUID": f"2.25.8{number}",
        "StudyDescription": "XR Chest",
        "ValueType": "CONTAINER",
        "ConceptNameCodeSequence": code("Radiology Report", "11528-7"),
        "CompletionFlag": "COMPLETE",
        "VerificationFlag": "VERIFIED",
        "VerifyingObserverSequence": [verifier],
        "ContentSequence": content or [history, item("Findings", children=[item("Finding", TEXT)])],
    }
    report, file = dataset(**attributes | changes), io.BytesIO()
    report.file_meta = FileMetaDataset()
    report.file_meta.TransferSyntaxUID = syntax
    report.save_as(file, enforce_file_format=True)
    return file.getvalue()


class Sender:
    """One MLLP connection to a receiver on this machine."""

    def __init__(self, port, tls=None):
        self.link, self._received = socket.create_connection(("127.0.0.1", port), 60), b""
        if tls:
            self.link = tls.wrap_socket(self.link, server_hostname="127.0.0.1")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.link.close()

    def send(self, data):
        self.link.sendall(framed(data))
        return self.reply()

    def reply(self):
        """Return the fields of the next reply's MSA segment, or None if the connection has been closed."""
        while END not in self._received:
            try:
                data = self.link.recv(65536)
            except ConnectionResetError:
                data = b""
            if not data:
                return None
            self._received += data
        reply, _, self._received = self._received.partition(END)
        return reply.decode().split("\r")[1].split("|")[1:]


@contextmanager
def serving(server):
    """Run an MLLP server in a thread, and give its port."""
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with closing(server):
        yield server.server_address[1]
