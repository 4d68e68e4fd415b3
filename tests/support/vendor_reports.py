"""Builds the structured reports that vendors' products write, in the layouts that they use."""

from pydicom import uid

from tests.support.report_messages import dataset, structured_report

FINDING, ABSENT = ("121071", "DCM", "Finding"), ("373572006", "SCT", "Clinical finding absent")
EFFUSION, PNEUMONIA = ("60046008", "SCT", "Pleural effusion"), ("233604007", "SCT", "Pneumonia")
PNEUMOTHORAX = ("RID5352", "RADLEX", "Pneumothorax")
CERTAINTY, SUSPECTED = ("RID29", "RADLEX", "Certainty Descriptor"), ("RID39175", "RADLEX", "Suspected")
MODIFIER = "HAS CONCEPT MOD"


def _code(code):
    """Return a code sequence. A plain string is the meaning of a private code."""
    value, scheme, meaning = ("1", "99ACME", code) if isinstance(code, str) else code
    return [dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def item(kind, name, *children, relationship="CONTAINS", **attributes):
    return dataset(
        ValueType=kind,
        RelationshipType=relationship,
        ConceptNameCodeSequence=name and _code(name),
        ContentSequence=list(children) or None,
        **attributes,
    )


def container(name, *children):
    return item("CONTAINER", name, *children)


def coded(name, value, *children, relationship="CONTAINS"):
    return item("CODE", name, *children, relationship=relationship, ConceptCodeSequence=_code(value))


def text(name, value, relationship="CONTAINS"):
    return item("TEXT", name, relationship=relationship, TextValue=value)


def number(name, value, unit="1"):
    measured = dataset(NumericValue=value, MeasurementUnitsCodeSequence=_code((unit, "UCUM", unit)))
    return item("NUM", name, MeasuredValueSequence=[] if value is None else [measured])


def reference(sop_uid, sop_class=uid.ComputedRadiographyImageStorage):
    return dataset(ReferencedSOPInstanceUID=sop_uid, ReferencedSOPClassUID=sop_class)


def image(sop_uid, *children, **details):
    return item("IMAGE", None, *children, ReferencedSOPSequence=[reference(sop_uid, **details)])


def group(*children, tracking=None):
    named = [text(("112039", "DCM", "Tracking Identifier"), tracking, "HAS OBS CONTEXT")] if tracking else []
    return container(("125007", "DCM", "Measurement Group"), *named, *children)


def found(finding, *others):
    return group(coded(FINDING, finding), *others)


def denied(finding, *others):
    return group(coded(ABSENT, finding), *others)


def scored(finding, probability):
    return found(finding, number("Probability", probability))


def summary(value="111242", meaning="All algorithms succeeded; with findings", *children):
    return coded(("111017", "DCM", "CAD Processing and Findings Summary"), (value, "DCM", meaning), *children)


def evidence(study_uid, *sop_uids, series_uid=""):
    series = dataset(SeriesInstanceUID=series_uid, ReferencedSOPSequence=list(map(reference, sop_uids)))
    return [dataset(StudyInstanceUID=study_uid, ReferencedSeriesSequence=[series])]


def uid_of(study, position=0):
    """Return the UID of the image that `pacs.instance` makes for this study. The lateral is at position 1."""
    return f"2.25.3{5 * study + position}"


def report(study, *content, images=None, product="Reader", version="1.0", **changes):
    """Build a product's report for the study that `pacs.instance` gives the same number."""
    observer = coded(
        ("121005", "DCM", "Observer Type"), ("121007", "DCM", "Device"), relationship="HAS OBS CONTEXT"
    )
    attributes = {
        "SOPClassUID": uid.ComprehensiveSRStorage,
        "SOPInstanceUID": f"2.25.7{study}",
        "Manufacturer": "Acme",
        "ManufacturerModelName": product,
        "SoftwareVersions": version,
        "ConceptNameCodeSequence": _code(("126000", "DCM", "Imaging Measurement Report")),
        "VerificationFlag": "UNVERIFIED",
        "VerifyingObserverSequence": None,
        "CurrentRequestedProcedureEvidenceSequence": evidence(f"2.25.1{study}", *images or [uid_of(study)]),
    }
    return structured_report(study, [observer, *content], **attributes | changes)
