from collections.abc import Callable

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, generics, mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api import metric_serializers as shapes
from classifier.api.base import UUID_PATTERN, IsReviewer, user_of, valid
from classifier.api.validation_serializers import ReasonSerializer
from classifier.filters import CohortFilter
from classifier.models import Case, Report
from classifier.services.metrics import export, reports
from classifier.services.metrics.cohort import Cohort
from classifier.services.metrics.headline import headline
from classifier.services.metrics.scores import curves_of, decision
from classifier.services.metrics.subgroups import breakdown
from classifier.services.reading import exposure


def selection(request: Request, *also: str) -> CohortFilter:
    chosen = CohortFilter(request.query_params, Case.objects.visible_to(user_of(request)), also=also)
    if not chosen.is_valid():
        raise exceptions.ValidationError(chosen.errors)
    return chosen


class CohortView(generics.GenericAPIView):
    permission_classes = [IsReviewer]
    queryset = Case.objects.none()
    filter_backends = [DjangoFilterBackend]
    filterset_class = CohortFilter

    def present(self, measure: Callable[[Cohort], object], *also: str) -> Response:
        cohort = selection(self.request, *also).cohort
        with exposure.disclosing_all(user_of(self.request)):
            return Response(self.get_serializer(measure(cohort)).data)


class MetricsView(CohortView):
    serializer_class = shapes.MetricsSerializer

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """The dashboard's matrix, kappa and other main figures."""
        return self.present(lambda cohort: headline(cohort).as_dict())


class CurvesView(CohortView):
    serializer_class = shapes.CurvesSerializer

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """ROC curves and calibration."""
        return self.present(curves_of)


class BreakdownView(CohortView):
    serializer_class = shapes.BreakdownSerializer

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """Figures by subgroup and over time."""
        return self.present(breakdown)


class ThresholdView(CohortView):
    serializer_class = shapes.DecisionSerializer

    @extend_schema(filters=True, parameters=[shapes.OperatingPointSerializer])
    def get(self, request: Request) -> Response:
        """What calling the target at or above a probability would give."""
        point = valid(shapes.OperatingPointSerializer, request.query_params)
        return self.present(lambda cohort: decision(cohort, **point), *point)


class ExportOptionsSerializer(serializers.Serializer):
    identifiers = serializers.BooleanField(default=False, help_text="Admins: add ids, dates and file names.")


class ExportView(CohortView):
    @extend_schema(
        filters=True, parameters=[ExportOptionsSerializer], responses={(200, "text/csv"): OpenApiTypes.STR}
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        """One CSV, a row a case, pseudonymised."""
        user = user_of(request)
        identified = valid(ExportOptionsSerializer, request.query_params)["identifiers"]
        if identified and not user.is_admin:
            raise exceptions.PermissionDenied("Only an admin can export identifiers.")
        chosen = selection(request, "identifiers")
        name = f"cxrweb-{timezone.localdate()}{'-identified' if identified else ''}.csv"
        return StreamingHttpResponse(
            export.export_csv(user, chosen.cohort, list(chosen.in_words()), identified),
            content_type="text/csv; charset=utf-8",
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
        )


class ReportSerializer(serializers.ModelSerializer):
    id = serializers.UUIDField(source="uuid", read_only=True)
    withdrawn = serializers.CharField(
        source="withdrawal.reason", read_only=True, allow_null=True, help_text="Why."
    )

    class Meta:
        model = Report
        fields = ["id", "title", "created_at", "validation", "withdrawn", "figures"]
        read_only_fields = ["created_at", "validation", "figures"]


class ReportViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """Frozen validation reports. Each prints from /reports/{id}/."""

    permission_classes = [IsReviewer]
    serializer_class = ReportSerializer
    queryset = Report.objects.none()
    lookup_field = "uuid"
    lookup_url_kwarg = "id"
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[Report]:
        with exposure.disclosing_all(user_of(self.request)):
            return Report.objects.visible_to(user_of(self.request)).defer("body")

    @extend_schema(responses={201: ReportSerializer})
    def create(self, request: Request) -> Response:
        """Freezes the figures of the filters in the URL, which are those of /metrics/."""
        title = valid(ReportSerializer, request.data)["title"]
        chosen = selection(request)
        report = reports.freeze(user_of(request), chosen.cohort, list(chosen.in_words()), title)
        return Response(ReportSerializer(report).data, 201)

    @extend_schema(request=ReasonSerializer)
    @action(["POST"], detail=True)
    def withdraw(self, request: Request, id: str) -> Response:
        """It stays readable, under the reason."""
        reports.withdraw(user_of(request), self.get_object(), **valid(ReasonSerializer, request.data))
        return Response(ReportSerializer(self.get_object()).data)
