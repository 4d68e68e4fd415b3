"""The API's actions for correcting and removing imported scores."""

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import NUMBER_PATTERN, IsAdmin, user_of, valid
from classifier.api.versions import VersionSerializer
from classifier.models import ModelVersion
from classifier.services.versions import imported

_MODEL = rf"models/(?P<model_id>{NUMBER_PATTERN})"
_MODEL_ID = OpenApiParameter("model_id", int, "path", description="The `id` of the model version.")
_FINDING = OpenApiParameter("finding", str, "path", description="The code of the finding.")


class CorrectedThresholdSerializer(serializers.Serializer):
    threshold = serializers.FloatField(help_text="The lowest positive score, on the scale of `out_of`.")
    out_of = serializers.FloatField(default=1, help_text="The highest possible score.")
    confirm_scale = serializers.BooleanField(
        default=False, help_text="Accept a threshold that seems to be on another scale."
    )


class ScoreRemovalSerializer(serializers.Serializer):
    discard = serializers.BooleanField(
        default=False, help_text="Confirms the removal. Without it, a 409 says what would be lost."
    )


def _remove(request: Request, model_id: str, finding: str = "") -> Response:
    version = get_object_or_404(ModelVersion, pk=model_id)
    imported.remove(user_of(request), version, finding, **valid(ScoreRemovalSerializer, request.query_params))
    return Response(status=204)


class ScoreCorrections:
    @extend_schema(parameters=[_MODEL_ID, ScoreRemovalSerializer], responses={204: None})
    @action(["DELETE"], detail=False, url_path=_MODEL, url_name="model", permission_classes=[IsAdmin])
    def remove_model(self, request: Request, model_id: str) -> Response:
        """Remove an imported model and all of its scores.

        The response is a 409 if a validation uses the model.
        """
        return _remove(request, model_id)

    @extend_schema(
        parameters=[_MODEL_ID, _FINDING], request=CorrectedThresholdSerializer, responses=VersionSerializer
    )
    @action(
        ["PUT"],
        detail=False,
        url_path=rf"{_MODEL}/findings/(?P<finding>[\w-]+)",
        url_name="finding",
        permission_classes=[IsAdmin],
        parser_classes=[JSONParser],
        metadata_class=None,  # For OPTIONS, DRF would look up an object that this route does not have.
    )
    def set_threshold(self, request: Request, model_id: str, finding: str) -> Response:
        """Correct the threshold of an imported finding.

        The response is a 409 if a validation uses the finding's scores.
        """
        version = get_object_or_404(ModelVersion, pk=model_id)
        given = valid(CorrectedThresholdSerializer, request.data)
        return Response(
            VersionSerializer(imported.set_threshold(user_of(request), version, finding, **given)).data
        )

    @extend_schema(parameters=[_MODEL_ID, _FINDING, ScoreRemovalSerializer], responses={204: None})
    @set_threshold.mapping.delete
    def remove_finding(self, request: Request, model_id: str, finding: str) -> Response:
        """Remove one finding's imported scores. Removing a model's only finding removes the model."""
        return _remove(request, model_id, finding)
