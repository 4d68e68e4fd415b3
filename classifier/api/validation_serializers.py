from typing import Any

from rest_framework import serializers

from classifier.api.base import ByName, UserByName
from classifier.api.case_serializers import FindingsField
from classifier.filters import selection_of
from classifier.models import Label, ModelVersion, Validation
from classifier.models.reading import NOTE_LENGTH
from classifier.stats.planning import METRICS


class CriterionSerializer(serializers.Serializer):
    metric = serializers.ChoiceField(list(METRICS))
    above = serializers.FloatField(
        help_text="The pass mark, which the lower bound of the 95% interval must exceed."
    )
    expected = serializers.FloatField(
        help_text="The value that you expect, used to calculate the sample size."
    )
    target = serializers.CharField(
        required=False, help_text="A finding's code. Without one, it applies to each finding."
    )
    prevalence = serializers.FloatField(
        min_value=0.001,
        max_value=0.999,
        required=False,
        help_text="The finding's expected prevalence, if it differs from the validation's.",
    )


class AmendmentSerializer(serializers.Serializer):
    at = serializers.DateTimeField()
    author = serializers.CharField()
    change = serializers.CharField()


class ValidationSerializer(serializers.ModelSerializer):
    lead = serializers.CharField(source="lead.username", read_only=True)
    state = serializers.ChoiceField(["draft", "running", "closed"], read_only=True)
    filters = serializers.CharField(
        allow_blank=True, required=False, help_text="A URL query string, such as site=North&sex=F"
    )
    versions = ByName(many=True, queryset=ModelVersion.objects.defer("manifest"))
    targets = serializers.ListField(
        child=serializers.CharField(), required=False, max_length=100, help_text="The codes of its findings."
    )
    target = serializers.CharField(
        required=False, help_text="The first of `targets`. For a single finding, you can send this instead."
    )
    criteria = serializers.ListField(child=CriterionSerializer(), max_length=100, required=False)
    readers = UserByName(many=True, required=False, write_only=True)
    adjudicators = UserByName(many=True, required=False, write_only=True)
    amendments = AmendmentSerializer(many=True, read_only=True)

    class Meta:
        model = Validation
        fields = [
            *(
                "id",
                "name",
                "lead",
                "state",
                "filters",
                "sample_size",
                "seed",
                "one_film_a_patient",
                "versions",
            ),
            *(
                "targets",
                "target",
                "reference",
                "readers",
                "adjudicators",
                "reads_required",
                "criteria",
                "prevalence",
            ),
            *("started_at", "closed_at", "amendments"),
        ]

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        selection_of(given.get("filters", ""))
        if any(not each.keys() >= {"metric", "above", "expected"} for each in given.get("criteria", [])):
            raise serializers.ValidationError({"criteria": "Each needs `metric`, `above` and `expected`."})
        if "target" in given:
            first = given.pop("target")
            if given.setdefault("targets", [first])[:1] != [first]:
                raise serializers.ValidationError({"target": "Give either `target` or `targets`."})
        return given


class SizeSerializer(serializers.Serializer):
    criterion = serializers.CharField()
    films_needed = serializers.IntegerField()


class ReadinessSerializer(serializers.Serializer):
    references = serializers.DictField(
        child=serializers.IntegerField(), help_text="The images that have a reference, by finding."
    )
    scores = serializers.DictField(
        child=serializers.DictField(child=serializers.IntegerField()),
        help_text="The images that have a score, by finding and model.",
    )
    seen = serializers.DictField(
        child=serializers.IntegerField(), help_text="The images that each participant could not read blind."
    )


class SizingSerializer(serializers.Serializer):
    flow = serializers.DictField(
        child=serializers.IntegerField(),
        help_text="The number of images at each step, from `selected` to `cohort`.",
    )
    sizes = SizeSerializer(many=True)
    readiness = ReadinessSerializer(allow_null=True, help_text="Null once the validation has started.")


class CohortCaseSerializer(serializers.Serializer):
    case = serializers.UUIDField()
    exclusion = serializers.CharField(allow_blank=True, help_text="The reason, if it is excluded.")
    removed = serializers.CharField(
        allow_blank=True, help_text="`erased` or `duplicate`, if it no longer exists."
    )
    standings = serializers.DictField(
        child=serializers.CharField(), help_text="For each finding: `counted`, or why not."
    )


class ProgressSerializer(serializers.Serializer):
    user = serializers.CharField(source="participant.user.username")
    pseudonym = serializers.CharField(source="participant")
    finished_at = serializers.DateTimeField(source="participant.finished_at", allow_null=True)
    done = serializers.IntegerField()
    to_do = serializers.IntegerField()
    seconds = serializers.FloatField(allow_null=True, help_text="The median time per image.")
    agreement = serializers.FloatField(allow_null=True)


class WeighedSerializer(serializers.Serializer):
    label = serializers.ChoiceField(Label.choices, allow_blank=True)  # type: ignore[assignment]
    findings = FindingsField()
    note = serializers.CharField(allow_blank=True)


class TaskSerializer(serializers.Serializer):
    case = serializers.UUIDField(help_text="The case's id. Its image is at cases/{id}/picture/.")
    adjudicate = serializers.BooleanField()
    blind = serializers.BooleanField()
    reads = WeighedSerializer(many=True)


class CaseChoiceSerializer(serializers.Serializer):
    case = serializers.UUIDField()


class ValidationAnswerSerializer(CaseChoiceSerializer):
    label = serializers.ChoiceField(  # type: ignore[assignment]
        Label.choices,
        allow_blank=True,
        default="",
        help_text="Needed if the validation asks only about pneumonia or COVID-19. "
        "Otherwise give `findings`, or `unreadable`.",
    )
    findings = FindingsField()
    note = serializers.CharField(max_length=NOTE_LENGTH, allow_blank=True, default="")
    confidence = serializers.IntegerField(min_value=1, max_value=5, default=None, allow_null=True)
    seconds = serializers.FloatField(min_value=0, default=None, allow_null=True)


class ReasonSerializer(serializers.Serializer):
    reason = serializers.CharField(max_length=500, help_text="It is printed in reports, so name no patient.")


class ExclusionSerializer(ReasonSerializer, CaseChoiceSerializer):
    pass


class ReassignmentSerializer(ReasonSerializer):
    giver = UserByName()
    taker = UserByName()
    count = serializers.IntegerField(
        min_value=1,
        max_value=10**6,
        default=None,
        help_text="The number of images to move. The default is all.",
    )


class FinishedSerializer(serializers.Serializer):
    finished = serializers.BooleanField()
