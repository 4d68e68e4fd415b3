from typing import Any

from django.db.models import QuerySet
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import UUID_PATTERN, IsReviewer, user_of, valid
from classifier.api.label_imports import SheetSerializer
from classifier.models import LabelSheet
from classifier.services.labels import report_previews
from classifier.services.labels.report_import import RowOutcome
from classifier.services.labels.report_previews import Preview
from classifier.sheets.label_sheets import Choices
from classifier.sheets.limits import MAX_REPORT_BYTES
from classifier.sheets.report_sheets import STATUS_MEANINGS, ReportSheet


class ReportSheetSerializer(SheetSerializer):
    days = None  # type: ignore[assignment]
    columns = serializers.JSONField(
        binary=True, default=dict, help_text='The heading for a column, or "" for none: {"report": "RPT"}.'
    )
    words = serializers.JSONField(
        binary=True, default=dict, help_text='What unknown statuses mean: {"status": {"Complete": "final"}}.'
    )

    def validate_words(self, words: Any) -> dict[str, dict[str, str]]:
        meanings = serializers.DictField(child=serializers.ChoiceField(list(map(str, STATUS_MEANINGS))))
        given = serializers.DictField(child=meanings).run_validation(words)
        if given.keys() - {"status"}:
            raise serializers.ValidationError("Give words only for `status`.")
        return given


class ReportRowSerializer(serializers.Serializer):
    row = serializers.IntegerField(source="number")
    accession = serializers.CharField(allow_blank=True, help_text="The study UID if the row has none.")
    outcome = serializers.ChoiceField(RowOutcome.choices)
    message = serializers.CharField(allow_blank=True)


class ReportImportSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    applied = serializers.BooleanField()
    columns = serializers.DictField(child=serializers.CharField(), help_text="The headings that are used.")
    ignored_columns = serializers.ListField(child=serializers.CharField())
    unknown_words = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))
    counts = serializers.DictField(child=serializers.IntegerField())
    rows = ReportRowSerializer(many=True)


def _reply(stored: LabelSheet, preview: Preview, applied: bool) -> Response:
    reply = {
        "id": stored.uuid,
        "applied": applied,
        "columns": preview.columns,
        "ignored_columns": preview.ignored,
        "unknown_words": {"status": list(preview.unclear)},
        "counts": preview.counts,
        "rows": preview.rows,
    }
    return Response(ReportImportSerializer(reply).data, 200 if applied else 201)


class ReportImportViewSet(viewsets.GenericViewSet):
    permission_classes = [IsReviewer]
    serializer_class = ReportImportSerializer
    queryset = LabelSheet.objects.none()
    parser_classes = [MultiPartParser]
    lookup_field = "uuid"
    lookup_url_kwarg = "id"
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[LabelSheet]:
        return LabelSheet.objects.of_reports().filter(user=user_of(self.request))

    @extend_schema(request=ReportSheetSerializer, responses={201: ReportImportSerializer})
    def create(self, request: Request) -> Response:
        """Preview a RIS export of radiology reports, without storing any report."""
        given = valid(ReportSheetSerializer, request.data)
        sheet = ReportSheet.read(given.pop("file").read(MAX_REPORT_BYTES + 1), Choices(**given))
        stored = report_previews.keep_for_preview(user_of(request), sheet)
        return _reply(stored, report_previews.preview_of(stored), False)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def apply(self, request: Request, id: str) -> Response:
        """Store the reports from a sheet that you previewed within the last hour.

        Repeating the request finishes an interrupted import. After a complete import it stores nothing, and
        returns the same counts without the rows.
        """
        try:
            stored = self.get_object()
        except Http404:
            raise NotFound(report_previews.GONE) from None
        return _reply(stored, report_previews.apply_stored(stored), True)
