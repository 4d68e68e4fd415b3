from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import UUID_PATTERN, IsReviewer, user_of, valid
from classifier.api.score_corrections import ScoreCorrections
from classifier.models import LabelSheet
from classifier.services.labels import label_import, outside_models, planning, score_import, sheet_import
from classifier.services.labels.planning import Effect, PlannedRow
from classifier.sheets.dates import DAY_FIRST, MONTH_FIRST
from classifier.sheets.label_sheets import (
    DEFAULT_DAYS,
    EVERY_FINDING,
    MEANINGS,
    MOST_DAYS,
    NOTHING,
    Choices,
    Sheet,
)
from classifier.sheets.score_sheets import ScoreSheet


class SheetSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="CSV or XLSX.")
    columns = serializers.JSONField(
        binary=True,
        default=dict,
        help_text='The sheet heading to use for a column or finding, or "" for none: {"pcr": "PCR (swab)"}.',
    )
    words = serializers.JSONField(
        binary=True,
        default=dict,
        help_text=(
            "What unknown words mean, for `label`, `pcr`, a finding's code, or all `findings`: "
            '{"pcr": {"Y": "positive"}, "effusion": {"-1": "absent", "?": "nothing"}}.'
        ),
    )
    days = serializers.IntegerField(
        min_value=0,
        max_value=MOST_DAYS,
        default=DEFAULT_DAYS,
        help_text="The maximum number of days between a dated test and its image.",
    )
    date_order = serializers.ChoiceField([DAY_FIRST, MONTH_FIRST], default=str)

    def validate_columns(self, columns: Any) -> dict[str, str]:
        return serializers.DictField(child=serializers.CharField(allow_blank=True)).run_validation(columns)

    def validate_words(self, words: Any) -> dict[str, dict[str, str]]:
        given = serializers.DictField().run_validation(words)
        meanings = dict.fromkeys(label_import.finding_names(), MEANINGS[EVERY_FINDING]) | MEANINGS
        if not given.keys() <= meanings.keys():
            raise serializers.ValidationError(
                "Give words for `label`, `pcr`, `findings` or a finding's code."
            )
        return {
            column: serializers.DictField(
                child=serializers.ChoiceField([*meanings[column], NOTHING])
            ).run_validation(each)
            for column, each in given.items()
        }


class ThresholdField(serializers.FloatField):
    def validate_empty_values(self, data: Any) -> tuple[bool, Any]:
        """Treat an empty form field as a threshold that was not given."""
        return super().validate_empty_values(None if data == "" else data)


class ScoreSheetSerializer(SheetSerializer):
    words = days = date_order = None  # type: ignore[assignment]
    name = serializers.CharField(help_text="The name of the model version.")
    target = serializers.ListField(
        child=serializers.CharField(allow_blank=True),
        default=list,
        help_text="The code of a scored finding. Repeat it for several, or omit it for three probabilities.",
    )
    threshold = serializers.ListField(
        child=ThresholdField(allow_null=True),
        default=list,
        help_text=(
            "The lowest positive score, once for each target and in the same order. It is required for "
            "numbers, unless the model already has a threshold for the finding."
        ),
    )
    out_of = serializers.FloatField(default=1, help_text="The highest possible score.")
    confirm_scale = serializers.BooleanField(
        default=False, help_text="Accept scores or a threshold that seem to be on another scale."
    )
    replace = serializers.BooleanField(
        default=False, help_text="Replace the model's stored scores where they differ. This is for admins."
    )

    def validate_target(self, codes: list[str]) -> list[str]:
        field = serializers.ChoiceField(list(label_import.finding_names()), allow_blank=True)
        return [field.run_validation(code) for code in codes]


class RowSerializer(serializers.Serializer):
    row = serializers.IntegerField(source="row.number")
    key = serializers.CharField(allow_blank=True)
    label = serializers.CharField(source="row.label", allow_blank=True)  # type: ignore[assignment]
    pcr = serializers.CharField(source="row.pcr", allow_blank=True)
    findings = serializers.DictField(
        source="row.findings", child=serializers.CharField(), help_text="`present` or `absent`, by code."
    )
    scores = serializers.ListField(
        source="row.scores",
        child=serializers.FloatField(allow_null=True),
        help_text="From 0 to 1, in the order of the targets or the three classes. Null if there is none.",
    )
    answers = serializers.SerializerMethodField(
        help_text="In the same order: `present`, `suspected`, `absent` or `failed`, or else an empty string."
    )
    effect = serializers.ChoiceField(Effect.choices)
    message = serializers.CharField(allow_blank=True)
    films = serializers.SerializerMethodField()

    def get_answers(self, row: PlannedRow) -> list[str]:
        return [each.answer if each else "" for each in row.row.results]

    def get_films(self, row: PlannedRow) -> int:
        return len(row.cases)


class ScoreExampleSerializer(serializers.Serializer):
    row = serializers.IntegerField()
    result = serializers.CharField(help_text="The score on the sheet's scale, or the answer.")
    positive = serializers.BooleanField(allow_null=True)


class ScoreSummarySerializer(serializers.Serializer):
    code = serializers.CharField(help_text="The finding, or one of the three classes.")
    out_of = serializers.FloatField(help_text="The scale of `threshold`, `lowest` and `highest`.")
    threshold = serializers.FloatField(allow_null=True)
    lowest = serializers.FloatField(allow_null=True)
    highest = serializers.FloatField(allow_null=True)
    results = serializers.IntegerField(help_text="The rows with a number or an answer, matched or not.")
    positive = serializers.IntegerField(help_text="How many of them are positive, including suspected ones.")
    suspected = serializers.IntegerField()
    failed = serializers.IntegerField(help_text="The rows on which the model failed (not in `results`).")
    examples = ScoreExampleSerializer(many=True)


class LabelImportSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    applied = serializers.BooleanField()
    columns = serializers.DictField(child=serializers.CharField(), help_text="The headers that are used.")
    ignored_columns = serializers.ListField(child=serializers.CharField())
    unknown_words = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))
    counts = serializers.DictField(child=serializers.IntegerField())
    summaries = ScoreSummarySerializer(many=True, help_text="This is empty for a sheet of labels.")
    rows = RowSerializer(many=True)


def _reply(stored: LabelSheet, sheet: Sheet, rows: list[PlannedRow], applied: bool) -> Response:
    reply = {
        "id": stored.uuid,
        "applied": applied,
        "columns": sheet.columns,
        "ignored_columns": sheet.ignored,
        "unknown_words": sheet.unclear,
        "counts": planning.tally(rows),
        "summaries": sheet.summaries if isinstance(sheet, ScoreSheet) else [],
        "rows": rows,
    }
    return Response(LabelImportSerializer(reply).data, 200 if applied else 201)


class LabelImportViewSet(viewsets.GenericViewSet):
    permission_classes = [IsReviewer]
    serializer_class = LabelImportSerializer
    queryset = LabelSheet.objects.none()
    parser_classes = [MultiPartParser]
    lookup_field = "uuid"
    lookup_url_kwarg = "id"
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[LabelSheet]:
        return LabelSheet.objects.of_labels().filter(user=user_of(self.request))

    @extend_schema(request=SheetSerializer, responses={201: LabelImportSerializer})
    def create(self, request: Request) -> Response:
        """Preview a sheet of labels, findings and PCR results, without changing any case."""
        user, given = user_of(request), valid(SheetSerializer, request.data)
        sheet = sheet_import.read_labels(given.pop("file").read(), Choices(**given))
        stored = sheet_import.keep_for_preview(user, sheet.table, sheet.choices)
        return _reply(stored, sheet, sheet_import.preview_stored(stored, sheet), False)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def apply(self, request: Request, id: str) -> Response:
        """Import the new and changed rows of a sheet that you previewed within the last hour.

        If the import would no longer match the preview, nothing is written and the response is a 409.
        Repeating a successful request writes nothing more.
        """
        sheet = sheet_import.sheet_of(stored := self.get_object())
        return _reply(stored, sheet, sheet_import.apply_stored(stored, sheet), True)


class ScoreImportViewSet(ScoreCorrections, LabelImportViewSet):
    @extend_schema(request=ScoreSheetSerializer, responses={201: LabelImportSerializer})
    def create(self, request: Request) -> Response:
        """Preview a sheet of another model's scores.

        Applying the sheet creates that model version or adds to it.
        """
        user, given = user_of(request), valid(ScoreSheetSerializer, request.data)
        if given["replace"] and not user.is_admin:
            raise PermissionDenied(score_import.ONLY_ADMINS)
        model = outside_models.describe(
            *(given[each] for each in ("name", "target", "threshold", "out_of", "confirm_scale", "replace"))
        )
        sheet = ScoreSheet.of(given["file"].read(), Choices(given["columns"]), model)
        stored = sheet_import.keep_for_preview(user, sheet.table, sheet.choices, model)
        return _reply(stored, sheet, sheet_import.preview_stored(stored, sheet), False)
