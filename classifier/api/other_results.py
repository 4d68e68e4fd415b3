"""What other models have said about a case."""

from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from classifier.api.base import IsReviewer, user_of
from classifier.api.case_serializers import PredictionSerializer
from classifier.models import Score
from classifier.services import blinding
from classifier.services.metrics import other_results
from classifier.services.shared import audit


class ScoreSerializer(serializers.Serializer):
    finding = serializers.CharField(source="finding_id")
    score = serializers.FloatField(source="value", allow_null=True, help_text="From 0 to 1, if it gave one.")
    answer = serializers.CharField(
        allow_blank=True,
        help_text=f"What it said apart from any number: {', '.join(Score.Answer.values)}, or nothing.",
    )
    positive = serializers.BooleanField(allow_null=True, help_text="How it is counted. Null if it is not.")
    detail = serializers.CharField(
        allow_blank=True, help_text="The number on the model's own scale, or the reason for a failure."
    )


class OtherResultSerializer(serializers.Serializer):
    model_version = serializers.CharField(source="version.name")
    prediction = PredictionSerializer(allow_null=True, help_text="From a model that gives three classes.")
    scores = ScoreSerializer(many=True, help_text="From a model that scores findings separately.")


class OtherResultsView(APIView):
    permission_classes = [IsReviewer]

    @extend_schema(responses=OtherResultSerializer(many=True))
    def get(self, request: Request, uuid: UUID) -> Response:
        """List the results of shadow models, vendors and imports. It is a 403 while the case is blinded."""
        user = user_of(request)
        (case,) = blinding.disclose(user, [blinding.find_case(user, uuid)])
        if not case.disclosed:
            raise blinding.Blinded(blinding.CLOSED_CASE)
        audit.record_viewing(user, case)
        return Response(OtherResultSerializer(other_results.of_case(user, case), many=True).data)
