"""The API endpoint that receives radiology reports as plain JSON, FHIR or CDA."""

from django.utils.http import parse_header_parameters
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from classifier.api.base import IsReviewer, user_of
from classifier.imaging.limits import TooLarge
from classifier.models import ReportOutcome, ReportRoute
from classifier.radiology import documents, values
from classifier.radiology.incoming import BadMessage, ReportStatus
from classifier.services.radiology import intake

READERS = {
    **dict.fromkeys(("application/json", "application/fhir+json"), documents.read_json),
    "application/json+fhir": documents.read_json,
    **dict.fromkeys(("application/xml", "text/xml", "application/cda+xml"), documents.read_xml),
}
WRONG_TYPE = "Send application/json, application/fhir+json, or a CDA document as application/xml."


class PlainRadiologyReportSerializer(serializers.Serializer):
    """One version of a radiology report. It needs an accession number or a study UID."""

    report = serializers.CharField(help_text="The report as plain text, HTML or RTF.")
    accession = serializers.CharField(required=False)
    study_uid = serializers.CharField(required=False)
    patient_id = serializers.CharField(
        required=False, help_text="The report is not matched to an image that has another patient id."
    )
    status = serializers.CharField(
        required=False, help_text=f"One of {', '.join(ReportStatus)}. The default is final."
    )
    examination = serializers.CharField(required=False, help_text="The name of the procedure.")
    issued_at = serializers.DateTimeField(required=False, help_text="When this version was signed.")


class RadiologyReportOutcomeSerializer(serializers.Serializer):
    outcome = serializers.CharField(help_text=f"One of {', '.join(ReportOutcome.values)}.")
    detail = serializers.CharField(help_text="The outcome in words.")


class RadiologyReportReceiptSerializer(serializers.Serializer):
    reports = RadiologyReportOutcomeSerializer(many=True, help_text="In the order in which they were sent.")


class ReportIntakeView(APIView):
    permission_classes = [IsReviewer]

    @extend_schema(
        operation_id="radiology_reports_create",
        request=PlainRadiologyReportSerializer,
        responses=RadiologyReportReceiptSerializer,
    )
    def post(self, request: Request) -> Response:
        """Send radiologists' reports, from which reference labels are extracted.

        The body is one report in plain JSON or a list of them, a FHIR DiagnosticReport or a Bundle of them
        (as `application/fhir+json` or `application/json`), or a CDA document (as `application/xml`).
        The reply comes once they are stored, and sending a report again changes nothing.
        """
        kind = parse_header_parameters(request.content_type)[0]
        if kind not in READERS:
            raise exceptions.UnsupportedMediaType(kind, WRONG_TYPE)
        data = request._request.read(values.MOST_BYTES + 1)
        if len(data) > values.MOST_BYTES:
            intake.count(ReportRoute.API, ReportOutcome.TOO_LARGE)
            raise TooLarge(values.TOO_LARGE)
        try:
            reports = READERS[kind](data)
        except BadMessage as error:
            intake.count(ReportRoute.API, ReportOutcome.MALFORMED)
            raise exceptions.ParseError(str(error)) from None
        if not reports:
            intake.count(ReportRoute.API, ReportOutcome.NOT_A_REPORT)
        outcomes = intake.receive(reports, ReportRoute.API, user_of(request))
        return Response({"reports": [{"outcome": each.value, "detail": each.label} for each in outcomes]})
