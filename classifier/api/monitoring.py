"""API endpoints for alerts, weekly figures, webhooks and Prometheus metrics."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from rest_framework import exceptions, generics, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from classifier.api.base import NUMBER_PATTERN, IsAdmin, IsReviewer, user_of, valid
from classifier.api.connections import DestinationSerializer, DestinationViewSet
from classifier.api.metric_serializers import EstimateSerializer
from classifier.api.validation_serializers import ValidationSerializer
from classifier.models import Alert, ModelVersion, Scope, Upload, Webhook, WeeklyTally
from classifier.services.integrations import webhooks
from classifier.services.monitoring import alerts, other_models, weeks
from classifier.services.site import prometheus


class MisfiledStudySerializer(serializers.ModelSerializer):
    patient_id = serializers.CharField(source="header_patient_id", allow_blank=True)
    accession = serializers.CharField(source="header_accession", allow_blank=True)

    class Meta:
        model = Upload
        fields = ["patient_id", "accession", "study_date", "study_uid", "sop_uid"]


class AlertSerializer(serializers.ModelSerializer):
    study = MisfiledStudySerializer(
        source="upload", allow_null=True, help_text="For a misfiled result: the study to remove it from."
    )
    ending = serializers.CharField(
        allow_blank=True,
        help_text="Empty while the alert is open, and then `accepted`, `mended` (fixed) or `cleared`.",
    )

    class Meta:
        model = Alert
        fields = [
            "id",
            "kind",
            "device",
            "station",
            "message",
            "study",
            "since",
            "created_at",
            "ending",
            "ended_at",
        ]


class AlertViewSet(viewsets.ReadOnlyModelViewSet):
    """Monitoring alerts, newest first. Use `cases/?alert=ID` to list an alert's images."""

    permission_classes = [IsReviewer]
    serializer_class = AlertSerializer
    queryset = Alert.objects.select_related("upload")
    lookup_value_regex = NUMBER_PATTERN

    def end(self, ending: Alert.Ending) -> Response:
        alerts.end(user_of(self.request), alert := self.get_object(), ending)
        return Response(AlertSerializer(alert).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True, permission_classes=[IsAdmin])
    def accept(self, request: Request, pk: str) -> Response:
        """Close the alert, and use the images since the change as the new baseline.

        The response is a 409 if the alert is already closed.
        """
        return self.end(Alert.Ending.ACCEPTED)

    @extend_schema(request=None)
    @action(["POST"], detail=True, permission_classes=[IsAdmin])
    def mended(self, request: Request, pk: str) -> Response:
        """Close the alert because its cause has been fixed, or the misfiled result has been removed."""
        return self.end(Alert.Ending.MENDED)

    @extend_schema(request=None, responses={201: ValidationSerializer})
    @action(["POST"], detail=True)
    def validate(self, request: Request, pk: str) -> Response:
        """Create a draft validation in which you read a sample of the alert's images."""
        return Response(
            ValidationSerializer(alerts.plan_validation(user_of(request), self.get_object())).data, 201
        )


class WeekSerializer(serializers.ModelSerializer):
    reports = serializers.IntegerField(help_text="The scored images whose report has a label for pneumonia.")
    uncertain_reports = serializers.IntegerField(
        allow_null=True,
        help_text="The images whose report is uncertain. Agreement, sensitivity and specificity omit them.",
    )
    agreement = EstimateSerializer(allow_null=True)
    sensitivity = EstimateSerializer(allow_null=True)
    specificity = EstimateSerializer(allow_null=True)

    class Meta:
        model = WeeklyTally
        fields = [
            *("week", "by", "name", "films", "scored", "abnormal", "covid19", "uncertain", "unfamiliar"),
            *("held", "failed", "seconds_to_result"),
            *("reports", "uncertain_reports", "agreement", "sensitivity", "specificity"),
        ]


class GroupChoiceSerializer(serializers.Serializer):
    by = serializers.ChoiceField(WeeklyTally.By.choices, required=False)
    name = serializers.CharField(required=False)


@extend_schema(parameters=[GroupChoiceSerializer])
class WeeksView(generics.ListAPIView):
    """List the weekly figures of the Monitoring page.

    While you read blind, figures about results are null for small groups.
    """

    permission_classes = [IsReviewer]
    serializer_class = WeekSerializer
    queryset = WeeklyTally.objects.all()
    filter_names = ("by", "name")

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset.filter(**valid(GroupChoiceSerializer, self.request.query_params))

    def paginate_queryset(self, queryset: Any) -> Any:
        return weeks.as_shown_to(user_of(self.request), super().paginate_queryset(queryset) or [])


class ModelWeekSerializer(serializers.Serializer):
    week = serializers.DateField()
    results = serializers.IntegerField(help_text="The images that the version answered or failed on.")
    positive = serializers.FloatField(
        allow_null=True, help_text="The fraction of the version's answers that are positive."
    )
    no_call = serializers.IntegerField(
        allow_null=True, help_text="The number of failures, and of results that do not mention the finding."
    )
    reports = serializers.IntegerField(source="tally.reports")
    uncertain_reports = serializers.IntegerField(source="tally.uncertain_reports", allow_null=True)
    agreement = EstimateSerializer(source="tally.agreement", allow_null=True)
    sensitivity = EstimateSerializer(source="tally.sensitivity", allow_null=True)
    specificity = EstimateSerializer(source="tally.specificity", allow_null=True)


class TargetChoiceSerializer(serializers.Serializer):
    target = serializers.CharField(help_text="The code of a finding that the version scores.")


class ModelWeeksView(APIView):
    permission_classes = [IsReviewer]

    @extend_schema(parameters=[TargetChoiceSerializer], responses=ModelWeekSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """List a model version's figures for its latest 12 weeks.

        While you read blind, the figures are null for weeks with few images.
        """
        version = generics.get_object_or_404(ModelVersion.objects.defer("manifest"), pk=pk)
        target = valid(TargetChoiceSerializer, request.query_params)["target"]
        if target not in version.findings:
            raise exceptions.ValidationError({"target": "This version has no scores for that finding."})
        found = other_models.latest_weeks(user_of(request), version, target)
        return Response(ModelWeekSerializer(found, many=True).data)


class WebhookSerializer(DestinationSerializer):
    scored = serializers.BooleanField(default=True)
    confirmed = serializers.BooleanField(default=True)
    alert = serializers.BooleanField(default=True)

    class Meta:
        model = Webhook
        fields = ["id", "url", "secret", "scored", "confirmed", "alert", "paused", "problem", "deliveries"]


class WebhookViewSet(DestinationViewSet, viewsets.ModelViewSet):
    """A URL that is notified when an image is scored, a label is confirmed or an alert is raised."""

    http_method_names = ["get", "post", "patch", "delete"]
    serializer_class = WebhookSerializer
    queryset = Webhook.objects.all()

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = webhooks.add(user_of(self.request), Webhook(**serializer.validated_data))

    def perform_update(self, serializer: Any) -> None:
        for field, value in serializer.validated_data.items():
            setattr(serializer.instance, field, value)
        webhooks.change(user_of(self.request), serializer.instance)

    @extend_schema(request=None, responses={204: None})
    @action(["POST"], detail=True)
    def test(self, request: Request, pk: str) -> Response:
        """Send the webhook one event of the type `test`. If that fails, a 409 gives the reason."""
        webhooks.send_test(self.get_object())
        return Response(status=204)

    def perform_destroy(self, instance: Webhook) -> None:
        webhooks.remove(user_of(self.request), instance)


@extend_schema(exclude=True)
class PrometheusView(APIView):
    def get(self, request: Request) -> HttpResponse:
        if not (user_of(request).is_admin or getattr(request.auth, "scope", None) == Scope.METRICS):
            raise exceptions.PermissionDenied("Use an admin's token, or a token with the scope metrics.")
        return HttpResponse(prometheus.exposition(), CONTENT_TYPE_PLAIN_0_0_4)
