"""API endpoints for radiology report totals, spot checks and phrase lists."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, views, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import IsAdmin, IsReviewer, user_of, valid
from classifier.api.metric_serializers import ExtractionSerializer
from classifier.models import Finding, PhraseList, ReportLabel
from classifier.services.labels import report_previews
from classifier.services.radiology import matching, overview, phrases, spot_checks

LABEL_HELP = "It is empty if the report does not say."


class ReportVersionSerializer(serializers.Serializer):
    id = serializers.UUIDField(source="report.uuid")
    status = serializers.CharField(source="report.status")
    is_addendum = serializers.BooleanField(source="report.is_addendum")
    route = serializers.CharField(source="report.route")
    written_at = serializers.DateTimeField()
    text = serializers.CharField(source="report.text")
    unreadable = serializers.CharField(
        source="report.unreadable", help_text="The reason, if the report's text could not be read."
    )


class ReportFindingSerializer(serializers.Serializer):
    finding = serializers.CharField(source="finding.code")
    label = serializers.CharField(help_text=f"`present`, `absent` or `uncertain`. {LABEL_HELP}")  # type: ignore[assignment]
    sentence = serializers.CharField()
    corrected_by = serializers.CharField(source="correction.user.username", allow_null=True)


class RadiologyReportSerializer(serializers.Serializer):
    case = serializers.UUIDField(source="case.uuid")
    version = serializers.UUIDField(
        source="latest.uuid", allow_null=True, help_text="The latest version, or null after a withdrawal."
    )
    follows_our_result = serializers.BooleanField(
        help_text="Whether it was written after the model's result reached a PACS."
    )
    mismatched_versions = serializers.IntegerField(
        help_text="The number of other versions for this study that are unused because of a patient mismatch."
    )
    findings = ReportFindingSerializer(source="rows", many=True)
    current = ReportVersionSerializer(many=True, help_text="The whole report, followed by its addenda.")
    earlier = ReportVersionSerializer(many=True)


class ReadVersionSerializer(serializers.Serializer):
    version = serializers.UUIDField(help_text="The version that you read.")


class ReportCorrectionSerializer(ReadVersionSerializer):
    finding = serializers.PrimaryKeyRelatedField(
        queryset=Finding.objects.all(), pk_field=serializers.CharField()
    )
    label = serializers.ChoiceField(ReportLabel.values, allow_blank=True, help_text=LABEL_HELP)  # type: ignore[assignment]


class ReportTotalsSerializer(serializers.Serializer):
    images = serializers.IntegerField(source="totals.images.number")
    waiting = serializers.IntegerField(source="totals.waiting.number")
    mismatched = serializers.IntegerField(source="totals.mismatched.number")
    unfinished_imports = serializers.ListField(
        child=serializers.UUIDField(), help_text="Your imports that are still running or were interrupted."
    )
    arrivals = serializers.DictField(
        child=serializers.DictField(child=serializers.IntegerField()), help_text="By outcome, then by route."
    )
    extraction = serializers.DictField(child=ExtractionSerializer(), help_text="By finding.")


class TotalsView(views.APIView):
    permission_classes = [IsReviewer]

    @extend_schema(responses=ReportTotalsSerializer)
    def get(self, request: Request) -> Response:
        """Count the reports that have arrived, and give the accuracy that spot checks have measured."""
        found = {
            "totals": overview.totals(),
            "unfinished_imports": [each.uuid for each in report_previews.unfinished(user_of(request))],
            "arrivals": overview.arrivals(),
            "extraction": spot_checks.accuracies(*Finding.objects.values_list("code", flat=True)),
        }
        return Response(ReportTotalsSerializer(found).data)


class MismatchSerializer(serializers.Serializer):
    reason = serializers.CharField(source="report.match")
    accessions = serializers.ListField(source="report.accessions", child=serializers.CharField())
    study_uids = serializers.ListField(source="report.study_uids", child=serializers.CharField())
    patient_ids = serializers.ListField(source="report.patient_ids", child=serializers.CharField())
    cases = serializers.SerializerMethodField()
    discarded_at = serializers.DateTimeField()

    def get_cases(self, mismatch: overview.Mismatch) -> list[str]:
        return [str(case.uuid) for case in mismatch.cases]


class MismatchesView(generics.ListAPIView):
    """List the reports that were not matched because of a patient mismatch. Only admins can do this."""

    permission_classes = [IsAdmin]
    serializer_class = MismatchSerializer
    queryset = matching.mismatched()

    def paginate_queryset(self, queryset: Any) -> Any:
        return overview.with_their_cases(user_of(self.request), super().paginate_queryset(queryset) or [])


class SpotCheckViewSet(viewsets.ViewSet):
    permission_classes = [IsReviewer]

    @extend_schema(request=None, responses={200: RadiologyReportSerializer, 204: None})
    @action(["POST"], detail=False)
    def draw(self, request: Request) -> Response:
        """Return the report that you are checking, or draw a new one at random.

        Your later reads of its images are recorded as not blind.
        """
        shown = spot_checks.draw(user_of(request))
        return Response(RadiologyReportSerializer(shown).data) if shown else Response(status=204)

    @extend_schema(request=ReadVersionSerializer, responses={204: None})
    @action(["POST"], detail=False)
    def finish(self, request: Request) -> Response:
        """Confirm that your pending report's labels, with any corrections, are now right."""
        spot_checks.finish(user_of(request), valid(ReadVersionSerializer, request.data)["version"])
        return Response(status=204)


class PhraseListSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(PhraseList.Kind.values)
    name = serializers.CharField()
    title = serializers.CharField(read_only=True)
    built_in = serializers.ListField(child=serializers.CharField(), read_only=True)
    hints = serializers.ListField(child=serializers.CharField(), read_only=True)
    denials = serializers.ListField(child=serializers.CharField(), read_only=True)
    added = serializers.ListField(child=serializers.CharField())


class PhrasesView(views.APIView):
    permission_classes = [IsAdmin]

    @extend_schema(responses=PhraseListSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the built-in phrases and this site's additions. Only admins can do this."""
        return Response(PhraseListSerializer(phrases.all_lists(), many=True).data)

    @extend_schema(request=PhraseListSerializer, responses={204: None})
    def post(self, request: Request) -> Response:
        """Replace this site's additions to one phrase list.

        Labels are then extracted again from the stored reports.
        """
        given = valid(PhraseListSerializer, request.data)
        phrases.replace(user_of(request), given["kind"], given["name"], given["added"])
        return Response(status=204)
