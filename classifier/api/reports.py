from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import UUID_PATTERN, IsReviewer, user_of, valid
from classifier.api.metrics import csv_download, selection
from classifier.api.validation_serializers import ReasonSerializer
from classifier.models import Report
from classifier.services import blinding
from classifier.services.metrics import frozen_exports, reports


class ReportSerializer(serializers.ModelSerializer):
    id = serializers.UUIDField(source="uuid", read_only=True)
    withdrawn = serializers.CharField(
        source="withdrawal.reason",
        read_only=True,
        allow_null=True,
        help_text="The reason for its withdrawal.",
    )
    export_sha256 = serializers.CharField(
        source="export.sha256",
        read_only=True,
        allow_null=True,
        help_text="The SHA-256 of the report's export at the time when it was frozen.",
    )
    erased = serializers.IntegerField(
        source="export.erased",
        read_only=True,
        allow_null=True,
        help_text="The number of cases whose rows have been removed from the export since it was frozen.",
    )

    class Meta:
        model = Report
        fields = [
            "id",
            "title",
            "created_at",
            "validation",
            "withdrawn",
            "export_sha256",
            "erased",
            "figures",
        ]
        read_only_fields = ["created_at", "validation", "figures"]


class ReportViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Frozen reports.

    The list omits reports that are hidden from you by blinding. The printable page of a report is at
    `/reports/{id}/`.
    """

    permission_classes = [IsReviewer]
    serializer_class = ReportSerializer
    queryset = Report.objects.none()
    lookup_field = "uuid"
    lookup_url_kwarg = "id"
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[Report]:
        listed = blinding.visible_reports(user_of(self.request)) if self.action == "list" else Report.objects
        return listed.defer("body")

    def paginate_queryset(self, queryset: Any) -> Any:
        page = super().paginate_queryset(queryset)
        for report in page or []:
            blinding.disclose_report(user_of(self.request), report)
        return page

    def retrieve(self, request: Request, id: str) -> Response:
        """Return one report. If it is hidden from you by blinding, a 403 gives the reason."""
        blinding.disclose_report(user_of(request), report := self.get_object())
        return Response(ReportSerializer(report).data)

    @extend_schema(responses={201: ReportSerializer})
    def create(self, request: Request) -> Response:
        """Freeze the current figures as a report. The URL takes the same filters as `metrics/`."""
        title = valid(ReportSerializer, request.data)["title"]
        chosen = selection(request, cases=blinding.viewable_cases(user_of(request)))
        report = reports.freeze(user_of(request), chosen.cohort, list(chosen.in_words()), title)
        return Response(ReportSerializer(report).data, 201)

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(["GET"], detail=True)
    def export(self, request: Request, id: str) -> StreamingHttpResponse:
        """Download the CSV rows from which the report's figures were calculated, as they were when frozen."""
        report = self.get_object()
        return csv_download(frozen_exports.download(user_of(request), report), f"report-{report.uuid}.csv")

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def reveal(self, request: Request, id: str) -> Response:
        """Show a report that includes cases you have not read.

        Your later reads of those cases are recorded as not blind.
        """
        blinding.reveal_report(user_of(request), self.get_object())
        return self.retrieve(request, id)

    @extend_schema(request=ReasonSerializer)
    @action(["POST"], detail=True)
    def withdraw(self, request: Request, id: str) -> Response:
        """Withdraw the report. It can still be read, and shows the reason for its withdrawal."""
        blinding.disclose_report(user_of(request), report := self.get_object())
        reports.withdraw(user_of(request), report, **valid(ReasonSerializer, request.data))
        return self.retrieve(request, id)
