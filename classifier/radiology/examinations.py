"""Distinguish chest X-ray reports from the reports of other examinations."""

import re

from classifier.radiology.labelling.sections import body_of, headings_with
from classifier.radiology.labelling.subject import CHEST, Subject, mentions_chest, named, subject_of

# These are LOINC, SNOMED CT and CPT codes. The UK's NICIP code XCHES is matched as a name.
CHEST_XRAY_CODES = frozenset(
    {"24642-1", "24646-2", "24647-0", "24648-8", "30745-4", "30746-2", "36554-4", "36572-6", "36589-0"}
    | {"36643-5", "36687-2", "42272-5", "399208008"}
    | {"71010", "71015", "71020", "71021", "71022", "71030", "71035", "71045", "71046", "71047", "71048"}
    | {"71101", "71111", "74022"}
)
# These are CT and MR of the chest, ultrasound of the chest, echocardiography and DXA, and NICIP's X-rays of
# other parts.
OTHER_CODES = frozenset(
    {
        "24627-2",
        "24628-0",
        "29252-4",
        "38269-7",
        "71250",
        "71260",
        "71270",
        "71271",
        "71275",
        "71550",
        "71551",
    }
    | {"71552", "71555", "76604", "77080", "93306", "cches", "cchesc", "chrc", "capug", "cchap", "cchapc"}
    | {"mches", "uches", "xabdo", "xpelv", "xknel", "xkner", "xcspn", "xtspn", "xlspn"}
)
_CODE = re.compile(r"\d+-\d\b|[a-z]+|\d+")
_LABORATORY = re.compile(
    r"\b(?:lab|laboratory|blood|serum|plasma|urine|culture|panel|cbc|fbc|glucose|pcr|microscopic|pathology"
    r"|histology|cytology|microbiology|chemistry|ha?ematology|ha?emoglobin)\b"
)
_MACHINE_RESULT = re.compile(
    r"\b(?:ai|artificial intelligence|computer[- ]aided)[- ]"
    r"(?:results?|reports?|findings|analysis|detection)\b"
)
_HEADINGS = headings_with({})
LONGEST_NAME = 2000


def is_chest_xray(examination: str, text: str) -> bool | None:
    """Return whether a report is about a chest radiograph, or None if that cannot be determined.

    `examination` holds the sender's names and codes for the procedure. Conflicting evidence gives True or
    None, because a result of False causes the report to be discarded.
    """
    name = re.sub(r"[_^|\s]+", " ", examination[:LONGEST_NAME].lower())
    codes = set(_CODE.findall(name))
    if _MACHINE_RESULT.search(name):
        return False
    # A department's code, such as XR, does not turn "CT chest" into an X-ray.
    of_chest = {named(part) for part in name.split(";") if CHEST.search(part)}
    by_name = False if of_chest == {False} else named(name)
    if by_name or codes & CHEST_XRAY_CODES:
        return True
    subject = subject_of(text, body_of(text, _HEADINGS))
    if by_name is False or codes & OTHER_CODES:
        return None if subject is Subject.CHEST_XRAY else False
    if subject in (Subject.CHEST_XRAY, Subject.OTHER):
        return subject is Subject.CHEST_XRAY
    if _LABORATORY.search(name):
        return None if mentions_chest(text) else False
    # "Chest" alone is the usual name of the X-ray.
    return True if CHEST.search(name) and subject is Subject.UNSTATED else None
