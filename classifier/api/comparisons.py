"""API endpoints that compare two to four models on the same images."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import user_of
from classifier.api.case_serializers import Notice
from classifier.api.metric_serializers import EstimateSerializer, GroupSerializer, RocSerializer, figure
from classifier.api.metrics import CohortView
from classifier.filters.comparisons import ComparisonFilter
from classifier.services import blinding
from classifier.services.metrics.side_by_side import SideBySide

PER_MODEL = "One entry per model, in the order of `models`."


class MatchedSerializer(serializers.Serializer):
    """The highest threshold that gives at least the wanted sensitivity."""

    threshold = serializers.FloatField()
    sensitivity = serializers.FloatField()
    specificity = EstimateSerializer(help_text="Its interval allows for the threshold being estimated.")
    is_close = serializers.BooleanField(help_text="False if tied scores force a much higher sensitivity.")


class ComparedModelSerializer(serializers.Serializer):
    version = serializers.CharField()
    label = serializers.CharField(source="version.label")  # type: ignore[assignment]
    sensitivity = EstimateSerializer(help_text="At the model's own threshold.")
    specificity = EstimateSerializer(help_text="At the model's own threshold.")
    auc = EstimateSerializer()
    roc = RocSerializer(allow_null=True)
    matched = MatchedSerializer(allow_null=True)
    tied = serializers.FloatField(
        help_text="The fraction of pairs of one positive and one negative image that have equal scores."
    )


class PairedDifferenceSerializer(EstimateSerializer):
    clear = serializers.BooleanField(help_text="Whether it excludes zero after Bonferroni's correction.")


class PairSerializer(serializers.Serializer):
    """The differences between two versions: the first version's figures minus the second's."""

    first = serializers.CharField()
    second = serializers.CharField()
    auc = PairedDifferenceSerializer()
    sensitivity = PairedDifferenceSerializer()
    specificity = PairedDifferenceSerializer()
    matched_specificity = PairedDifferenceSerializer()


class LeftOutSerializer(serializers.Serializer):
    standing = serializers.CharField()
    version = serializers.CharField(allow_null=True, help_text="The version that lacks a result, if any.")
    n = serializers.IntegerField()


class SideBySideSerializer(serializers.Serializer):
    conclusion = serializers.CharField()
    target = serializers.CharField()
    wanted_sensitivity = serializers.FloatField()
    n = serializers.IntegerField()
    positives = serializers.IntegerField()
    patients = serializers.IntegerField()
    left_out = LeftOutSerializer(many=True)
    models = ComparedModelSerializer(many=True)
    pairs = PairSerializer(many=True)
    subgroups = serializers.DictField(
        child=serializers.ListField(child=GroupSerializer(many=True, help_text=PER_MODEL))
    )
    disagreements = serializers.IntegerField(help_text="The images on which the models' calls differ.")
    notice = Notice()


class ModelCallSerializer(serializers.Serializer):
    positive = serializers.BooleanField()
    score = figure()


class ModelDisagreementSerializer(serializers.Serializer):
    case = serializers.UUIDField(source="case.uuid")
    present = serializers.BooleanField(help_text="What the reference says.")
    calls = ModelCallSerializer(many=True, help_text="One entry per `version`, in the order given.")


class ComparingView(CohortView):
    filterset_class = ComparisonFilter

    def compare(self, *also: str) -> SideBySide:
        user = user_of(self.request)
        chosen = ComparisonFilter(self.request.query_params, blinding.visible_cases(user), also=also)
        if not chosen.is_valid():
            raise exceptions.ValidationError(chosen.errors)
        with blinding.disclosing_confirmed(user, chosen.cohort.target):
            return chosen.compare()


class SideBySideView(ComparingView):
    serializer_class = SideBySideSerializer

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """Compare two to four models on one finding, on all the images that they share."""
        found = self.compare()
        names = {model.name: version.name for version, model in found.models}
        ranking: dict[str, Any] = {
            "conclusion": found.ranking.conclusion,
            "models": [vars(model) | {"auc": model.auc, "version": each} for each, model in found.models],
            "pairs": [
                vars(pair) | {"first": names[pair.first], "second": names[pair.second]}
                for pair in found.ranking.pairs
            ],
        }
        return Response(self.get_serializer(vars(found) | ranking).data)


class DisagreementsView(ComparingView):
    serializer_class = ModelDisagreementSerializer

    @extend_schema(filters=True, responses=ModelDisagreementSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the cases on which the models disagree, newest first.

        Cases whose results are hidden from you are left out.
        """
        found = self.compare("page", "page_size")
        rows = self.paginate_queryset(found.listed.tolist()) or []
        listed = found.disclose(user_of(request), rows)
        return self.get_paginated_response(self.get_serializer(listed, many=True).data)


urlpatterns = [
    path("models/compare/", SideBySideView.as_view(), name="compare"),
    path("models/compare/disagreements/", DisagreementsView.as_view(), name="compare-disagreements"),
]
