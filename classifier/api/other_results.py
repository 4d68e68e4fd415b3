"""The shape of what other models have said about a case."""

from rest_framework import serializers

from classifier.api.case_serializers import PredictionSerializer
from classifier.models import Score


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
