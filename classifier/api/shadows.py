from dataclasses import asdict
from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from classifier.api.base import IsAdmin, IsReviewer, user_of, valid
from classifier.models import ModelVersion
from classifier.services.worker import backfill, shadows


class ScoringFailureSerializer(serializers.Serializer):
    reason = serializers.CharField()
    count = serializers.IntegerField()


class ShadowSwitchSerializer(serializers.Serializer):
    shadow = serializers.BooleanField(help_text="Whether it scores each new image after the active model.")


class ScoringSerializer(ShadowSwitchSerializer):
    waiting = serializers.IntegerField(help_text="The images that are queued for it.")
    failed = serializers.IntegerField(help_text="The images that it failed on.")
    failures = ScoringFailureSerializer(many=True, help_text="The commonest reasons for those failures.")
    paused_reason = serializers.CharField(
        allow_blank=True, help_text="The latest failure, if it is paused because it kept failing."
    )
    unscored = serializers.IntegerField(help_text="The past cases for which it has no result.")
    scoring_past = serializers.BooleanField(help_text="Whether it is scoring those now.")


def _scoring_by(version: ModelVersion) -> Response:
    shadows.check_runs_here(version)
    past = {"unscored": backfill.unscored_by(version.pk).count(), "scoring_past": backfill.under_way(version)}
    return Response({"shadow": version.shadow, **asdict(shadows.queue_of(version)), **past})


class ScoringView(APIView):
    def get_permissions(self) -> list[Any]:
        return [IsReviewer() if self.request.method in SAFE_METHODS else IsAdmin()]

    @extend_schema(responses=ScoringSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """Return the version's shadow mode setting, and the numbers of waiting and failed images."""
        return _scoring_by(get_object_or_404(ModelVersion, pk=pk))

    @extend_schema(request=ShadowSwitchSerializer, responses=ScoringSerializer)
    def put(self, request: Request, pk: int) -> Response:
        """Switch shadow mode on or off. Switching it off drops the waiting images and keeps the results."""
        version = get_object_or_404(ModelVersion, pk=pk)
        shadows.switch(user_of(request), version, on=valid(ShadowSwitchSerializer, request.data)["shadow"])
        return _scoring_by(version)


class RetryScoringView(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(request=None, responses=ScoringSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Resume the version if it is paused, and queue the images that it failed on again."""
        shadows.retry(user_of(request), version := get_object_or_404(ModelVersion, pk=pk))
        return _scoring_by(version)


urlpatterns = [
    path("models/<int:pk>/scoring/", ScoringView.as_view(), name="model-scoring"),
    path("models/<int:pk>/scoring/retry/", RetryScoringView.as_view(), name="model-scoring-retry"),
]
