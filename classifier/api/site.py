"""Admin-only API endpoints for the site's settings, health and audit trail."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import IsAdmin, UserByName, user_of, valid
from classifier.api.case_serializers import CountSerializer
from classifier.models import Action, AuditEvent, Case, SiteSettings, Worker
from classifier.models.originals import is_short_id
from classifier.services.cases import retention, samples
from classifier.services.reading import reads
from classifier.services.shared import audit
from classifier.services.site import health
from classifier.services.worker import queue


class AuditEventSerializer(serializers.ModelSerializer):
    user = serializers.CharField(source="user.username", allow_null=True)

    class Meta:
        model = AuditEvent
        fields = ["id", "at", "user", "action", "case", "model", "detail"]


class AuditFilterSerializer(serializers.Serializer):
    case = serializers.CharField(required=False, help_text="A case's id, or its first characters.")
    user = UserByName(required=False)
    action = serializers.ChoiceField(Action.choices, required=False)
    date_from = serializers.DateField(required=False)
    date_to = serializers.DateField(required=False)

    def validate_case(self, text: str) -> str:
        if not is_short_id(text):
            raise serializers.ValidationError("Give a case id, such as 3fa85f64.")
        return text


@extend_schema(parameters=[AuditFilterSerializer])
class AuditView(generics.ListAPIView):
    """List the events in the audit trail, newest first."""

    permission_classes = [IsAdmin]
    serializer_class = AuditEventSerializer
    queryset = AuditEvent.objects.none()
    filter_names = ("case", "user", "action", "date_from", "date_to")

    def filter_queryset(self, queryset: Any) -> Any:
        return audit.search(**valid(AuditFilterSerializer, self.request.query_params))


class SettingsSerializer(serializers.ModelSerializer):
    half_read = serializers.SerializerMethodField(help_text="Cases that wait for a second read.")

    class Meta:
        model = SiteSettings
        fields = ["reads_required", "keep_originals_days", "half_read"]
        extra_kwargs = {"keep_originals_days": {"max_value": 32767}}

    def get_half_read(self, _: SiteSettings) -> int:
        return reads.half_read().count()


class CheckSerializer(serializers.Serializer):
    name = serializers.CharField()
    ok = serializers.BooleanField()
    detail = serializers.CharField()


class WorkerSerializer(serializers.ModelSerializer):
    is_alive = serializers.BooleanField()

    class Meta:
        model = Worker
        fields = ["node", "pid", "is_alive", "scores", "engine", "model", "problem", "seen_at"]


class HealthSerializer(serializers.Serializer):
    checks = CheckSerializer(many=True)
    workers = WorkerSerializer(many=True)
    queued = serializers.IntegerField()
    running = serializers.IntegerField()
    failed = serializers.IntegerField()
    oldest = serializers.DateTimeField(allow_null=True)


class SiteViewSet(viewsets.ViewSet):
    permission_classes = [IsAdmin]

    @extend_schema(responses=SettingsSerializer)
    @action(["GET"], detail=False, url_path="settings", url_name="settings")
    def show_settings(self, request: Request) -> Response:
        """Return the site's settings."""
        return Response(SettingsSerializer(SiteSettings.load()).data)

    @extend_schema(request=SettingsSerializer, responses=SettingsSerializer)
    @show_settings.mapping.patch
    def change_settings(self, request: Request) -> Response:
        given = valid(SettingsSerializer, request.data)
        if "reads_required" in given:
            reads.set_reads_required(user_of(request), given["reads_required"])
        if "keep_originals_days" in given:
            retention.set_period(user_of(request), given["keep_originals_days"])
        return self.show_settings(request)

    @extend_schema(request=CountSerializer, responses={204: None})
    @action(["POST"], detail=False, url_path="confirm-half-read")
    def confirm_half_read(self, request: Request) -> Response:
        """Confirm the cases that are waiting for a second read, using their first read.

        This applies after `reads_required` has been lowered to 1. `count` must equal `half_read` in the
        settings.
        """
        reads.confirm_half_read(user_of(request), valid(CountSerializer, request.data)["count"])
        return Response(status=204)

    @extend_schema(responses=HealthSerializer)
    @action(["GET"], detail=False)
    def status(self, request: Request) -> Response:
        """Return the site's health checks, its workers and the state of the scoring queue."""
        state = {"checks": health.checks(), "workers": health.recent_workers(), **vars(health.backlog())}
        return Response(HealthSerializer(state).data)

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=False, url_path="retry-failed")
    def retry_failed(self, request: Request) -> Response:
        """Queue every failed case for scoring again."""
        return Response({"count": queue.retry_failed(user_of(request), Case.objects.all())})

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=False, url_path="remove-samples")
    def remove_samples(self, request: Request) -> Response:
        return Response({"count": samples.remove(user_of(request))})
