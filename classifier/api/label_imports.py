from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import IsReviewer, user_of, valid
from classifier.api.cases import UUID_PATTERN
from classifier.models import LabelSheet
from classifier.services.labels import label_import
from classifier.services.labels.label_import import Effect, PlannedRow
from classifier.sheets.label_sheets import read_label_sheet


class SheetSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="CSV or XLSX.")


class RowSerializer(serializers.Serializer):
    row = serializers.IntegerField(source="row.number")
    key = serializers.CharField(allow_blank=True)
    label = serializers.CharField(source="row.label", allow_blank=True)  # type: ignore[assignment]
    pcr = serializers.CharField(source="row.pcr", allow_blank=True)
    effect = serializers.ChoiceField(Effect.choices)
    message = serializers.CharField(allow_blank=True)
    films = serializers.SerializerMethodField()

    def get_films(self, row: PlannedRow) -> int:
        return len(row.cases)


class LabelImportSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    applied = serializers.BooleanField()
    counts = serializers.DictField(child=serializers.IntegerField())
    rows = RowSerializer(many=True)


def _reply(sheet: LabelSheet, rows: list[PlannedRow], applied: bool, status: int) -> Response:
    reply = {"id": sheet.uuid, "applied": applied, "counts": label_import.tally(rows), "rows": rows}
    return Response(LabelImportSerializer(reply).data, status)


class LabelImportViewSet(viewsets.GenericViewSet):
    permission_classes = [IsReviewer]
    serializer_class = LabelImportSerializer
    queryset = LabelSheet.objects.none()
    parser_classes = [MultiPartParser]
    lookup_field = "uuid"
    lookup_url_kwarg = "id"
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[LabelSheet]:
        return LabelSheet.objects.filter(user=user_of(self.request))

    @extend_schema(request=SheetSerializer, responses={201: LabelImportSerializer})
    def create(self, request: Request) -> Response:
        """Previews a sheet of labels and PCR results. No case changes."""
        rows = read_label_sheet(valid(SheetSerializer, request.data)["file"].read())
        user = user_of(request)
        return _reply(label_import.keep_for_preview(user, rows), label_import.preview(user, rows), False, 201)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def apply(self, request: Request, id: str) -> Response:
        """Writes the new and changed rows of a sheet that you previewed within the last hour."""
        sheet = self.get_object()
        return _reply(sheet, label_import.apply(user_of(request), label_import.rows_of(sheet)), True, 200)
