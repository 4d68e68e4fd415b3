"""Builds a DICOM structured report (template TID 1500) from a model's result."""

from highdicom import sr
from pydicom import uid
from pydicom.dataset import Dataset

from classifier.dicomnet.results import Result, common_arguments, finished, source_of
from classifier.dicomnet.tables import MAKER
from classifier.labels import COVID19, DISCLAIMER, NORMAL, PNEUMONIA, RESULT_NAMES

Code = sr.CodedConcept
OWN_SCHEME = "99CXRWEB"
SERIES_NUMBER = 9001
FINDINGS = {
    # A private code is used in place of SNOMED's "normal", because the model cannot rule out other diseases.
    NORMAL: Code("NO_PATTERN", OWN_SCHEME, RESULT_NAMES[NORMAL]),
    PNEUMONIA: Code("233604007", "SCT", "Pneumonia"),
    COVID19: Code("840539006", "SCT", "COVID-19"),
}
PROBABILITIES = {
    label: Code(f"P_{label.upper()}", OWN_SCHEME, f"Probability: {name}")
    for label, name in RESULT_NAMES.items()
}
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
COMMENT = Code("121106", "DCM", "Comment")
UNCERTAIN = Code("UNCERTAIN", OWN_SCHEME, "Flagged as uncertain")
USE, RESEARCH = Code("USE", OWN_SCHEME, "Intended use"), Code("RESEARCH", OWN_SCHEME, DISCLAIMER)
_YES, _NO = Code("373066001", "SCT", "Yes"), Code("373067005", "SCT", "No")
_PERCENT = Code("%", "UCUM", "Percent")
_CHEST_X_RAY = Code("399208008", "SCT", "Plain chest X-ray")
_DEVICE = Code("121007", "DCM", "Device")


def structured_report(header: Dataset, result: Result, sop_class: str) -> Dataset:
    """Build the structured report in `sop_class`, which must be one of `REPORT_CLASSES`.

    It is built as a Comprehensive 3D SR and then relabelled, which is valid because it uses no 3D content.
    """
    source = source_of(header, result)
    measured = [(CERTAINTY, result.label), *((code, label) for label, code in PROBABILITIES.items())]
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            result.uid("finding"), f"{MAKER} case {result.case.hex[:8]}"
        ),
        finding_type=FINDINGS[result.label],
        algorithm_id=sr.AlgorithmIdentification(MAKER, result.model_name),
        source_images=[sr.SourceImageForMeasurementGroup(source.SOPClassUID, source.SOPInstanceUID)],
        measurements=[
            sr.Measurement(name, round(100 * result.probabilities[label], 1), _PERCENT)
            for name, label in measured
        ],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(UNCERTAIN, _YES if result.doubt else _NO),
            sr.QualitativeEvaluation(USE, RESEARCH),
        ],
    )
    if comment := f"{result.explanation} {result.doubt}".strip():
        group[0].ContentSequence.append(sr.TextContentItem(COMMENT, comment, "CONTAINS"))
    device = sr.DeviceObserverIdentifyingAttributes(
        result.device_uid, manufacturer_name=MAKER, model_name=result.model_name
    )
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(_DEVICE, device)),
        procedure_reported=_CHEST_X_RAY,
        imaging_measurements=[group],
    )
    # highdicom rejects evidence of a private SOP class, so a standard class stands in until the report is
    # built.
    source_class, source.SOPClassUID = source.SOPClassUID, uid.ComputedRadiographyImageStorage
    report = sr.Comprehensive3DSR(
        [source], content[0], is_complete=True, **common_arguments(result, "report", SERIES_NUMBER, "result")
    )
    (series,) = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    series.ReferencedSOPSequence[0].ReferencedSOPClassUID = source_class
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = uid.UID(sop_class)
    if sop_class == uid.BasicTextSRStorage:
        del report.ContentTemplateSequence
        _numbers_to_text(report)
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = OWN_SCHEME, MAKER
    report.CodingSchemeIdentificationSequence = [scheme]
    return finished(report, header, result)


def _numbers_to_text(item: Dataset) -> None:
    """Rewrite every measurement as text, because a Basic Text SR cannot hold numbers."""
    if item.ValueType == "NUM":
        item.ValueType, item.TextValue = "TEXT", f"{item.MeasuredValueSequence[0].NumericValue}%"
        del item.MeasuredValueSequence
    for child in item.get("ContentSequence", []):
        _numbers_to_text(child)
