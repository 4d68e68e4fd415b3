from dataclasses import asdict
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import NUMBER_PATTERN, IsAdmin, IsReviewer, user_of, valid
from classifier.labels import PNEUMONIA, POSITIVE_CLASSES
from classifier.model_kinds import ModelKind
from classifier.models import ModelVersion, TrainingJob
from classifier.services import blinding
from classifier.services.metrics import comparison
from classifier.services.shared.errors import Refusal
from classifier.services.versions import operating_points, registry
from classifier.services.worker import backfill, training_jobs

CARD_PARTS = ("recipe", "training", "adaptation", "results")


class VersionSerializer(serializers.ModelSerializer):
    label = serializers.CharField(help_text="The display name. `name` is the identifier.")  # type: ignore[assignment]
    kind = serializers.CharField(source="kind_code", help_text=f"One of {', '.join(ModelKind.all())}.")
    target = serializers.CharField(allow_blank=True, help_text="The first finding in `thresholds`.")
    threshold = serializers.FloatField(allow_null=True, help_text="That finding's threshold.")
    thresholds = serializers.DictField(
        child=serializers.FloatField(allow_null=True),
        help_text="The score from which each finding is called present, or null if it gives no number.",
    )
    default_threshold = serializers.FloatField(
        help_text="The probability above which a three-class model calls pneumonia, if `thresholds` has none."
    )
    findings = serializers.ListField(
        child=serializers.CharField(), help_text="The findings on which the version can be measured."
    )

    class Meta:
        model = ModelVersion
        fields = [
            "id",
            "name",
            "label",
            "kind",
            "checksum",
            "origin",
            "parent",
            "active",
            "shadow",
            "target",
            "threshold",
            "thresholds",
            "default_threshold",
            "findings",
            "created_at",
            "activated_at",
        ]


class SingleVersionSerializer(VersionSerializer):
    card = serializers.SerializerMethodField(
        help_text="The model card: how the version was trained, and its measured performance."
    )

    class Meta(VersionSerializer.Meta):
        fields = [*VersionSerializer.Meta.fields, "card"]

    def get_card(self, version: ModelVersion) -> dict[str, Any]:
        parts = CARD_PARTS if version.base == version else ("operating_point",)
        return {part: version.manifest[part] for part in parts if part in version.manifest}


class NewOperatingPointSerializer(serializers.Serializer):
    target = serializers.ChoiceField(list(POSITIVE_CLASSES))
    metric = serializers.ChoiceField(["sensitivity", "specificity"])
    wanted = serializers.FloatField(min_value=0.5, max_value=0.999)
    prevalence = serializers.FloatField(min_value=0.001, max_value=0.999)


class ComparisonSerializer(serializers.Serializer):
    baseline = serializers.CharField()
    verdict = serializers.CharField()
    before = serializers.DictField()
    after = serializers.DictField()
    gains = serializers.DictField()


class VersionViewSet(viewsets.ReadOnlyModelViewSet):
    """Model versions. Use `metrics/?version=NAME` to get a version's figures."""

    queryset = ModelVersion.objects.all()
    lookup_value_regex = NUMBER_PATTERN

    def get_serializer_class(self) -> type[VersionSerializer]:
        return SingleVersionSerializer if self.action == "retrieve" else VersionSerializer

    @extend_schema(responses=ComparisonSerializer)
    @action(["GET"], detail=True, permission_classes=[IsReviewer])
    def comparison(self, request: Request, pk: str) -> Response:
        """Compare this version with its baseline, which is usually the active version or else its parent.

        Only patients that neither version was trained on are counted.
        """
        version, user = self.get_object(), user_of(request)
        if not (baseline := comparison.baseline_for(version)):
            raise Refusal(
                "There is no version to compare this one with: it is active and has no parent, "
                "or it scores none of the active version's findings."
            )
        with blinding.disclosing_confirmed(user, PNEUMONIA):
            found = comparison.compare(version, baseline, user)
        sides = {
            "before": asdict(found.before),
            "after": asdict(found.after),
            "gains": asdict(found.judgement),
        }
        return Response({"baseline": baseline.name, "verdict": found.judgement.verdict, **sides})

    @extend_schema(request=None)
    @action(["POST"], detail=True, permission_classes=[IsAdmin])
    def activate(self, request: Request, pk: str) -> Response:
        """Make this the version that scores new images. Earlier results do not change."""
        registry.activate(user_of(request), version := self.get_object())
        return Response(VersionSerializer(version).data)

    @extend_schema(request=None, responses={202: None})
    @action(["POST"], detail=True, url_path="score-past", permission_classes=[IsAdmin])
    def score_past(self, request: Request, pk: str) -> Response:
        """Score past cases with this version, at a lower priority than new images."""
        backfill.start(user_of(request), self.get_object())
        return Response(status=202)

    @extend_schema(responses={204: None})
    @score_past.mapping.delete
    def stop_scoring_past(self, request: Request, pk: str) -> Response:
        """Stop scoring past cases with this version."""
        backfill.stop(user_of(request), self.get_object())
        return Response(status=204)

    @extend_schema(request=NewOperatingPointSerializer, responses={201: VersionSerializer})
    @action(["POST"], detail=True, url_path="operating-point", permission_classes=[IsAdmin])
    def operating_point(self, request: Request, pk: str) -> Response:
        """Find a threshold for the wanted sensitivity or specificity, and save it as a new version.

        The new version's `comparison` shows its performance on patients who were not used to set the
        threshold.
        """
        version = self.get_object()
        created = operating_points.create(
            user_of(request), version, **valid(NewOperatingPointSerializer, request.data)
        )
        return Response(VersionSerializer(created).data, 201)


class NewTrainingSerializer(serializers.Serializer):
    use_reports = serializers.BooleanField(
        default=False, help_text="Also train on what radiology reports say about pneumonia."
    )


class TrainingSerializer(serializers.ModelSerializer):
    class Meta:
        model = TrainingJob
        fields = [
            "id",
            "status",
            "reason",
            "stage",
            "progress",
            "parent",
            "candidate",
            "use_reports",
            "created_at",
        ]


class TrainingViewSet(viewsets.ReadOnlyModelViewSet):
    permission_classes = [IsAdmin]
    serializer_class = TrainingSerializer
    queryset = TrainingJob.objects.all()
    lookup_value_regex = NUMBER_PATTERN

    @extend_schema(request=NewTrainingSerializer, responses={202: TrainingSerializer})
    def create(self, request: Request) -> Response:
        """Train a candidate on confirmed cases and, if asked, report labels. A 409 says what is missing."""
        job = training_jobs.start(user_of(request), **valid(NewTrainingSerializer, request.data))
        return Response(TrainingSerializer(job).data, 202)
