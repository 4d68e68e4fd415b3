"""Serializers for the results that other models have given for a case."""

from rest_framework import serializers

from classifier.api.case_serializers import PredictionSerializer
from classifier.models import Score


class ScoreSerializer(serializers.Serializer):
    finding = serializers.CharField(source="finding_id")
    score = serializers.FloatField(
        source="value", allow_null=True, help_text="From 0 to 1, or null if the model gave no number."
    )
    answer = serializers.CharField(
        allow_blank=True,
        help_text=f"The model's answer in words: {', '.join(Score.Answer.values)}, or an empty string.",
    )
    positive = serializers.BooleanField(
        allow_null=True, help_text="Whether the result counts as positive. Null if it is not counted."
    )
    detail = serializers.CharField(
        allow_blank=True, help_text="The number on the model's own scale, or the reason for a failure."
    )


class OtherResultSerializer(serializers.Serializer):
    model_version = serializers.CharField(source="version.name")
    prediction = PredictionSerializer(allow_null=True, help_text="From a model that gives three classes.")
    scores = ScoreSerializer(many=True, help_text="From a model that scores findings separately.")
