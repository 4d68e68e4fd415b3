"""API endpoints for the dashboard's figures and the CSV export."""

from collections.abc import Callable, Iterable

from django.http import StreamingHttpResponse
from django.utils import timezone
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api import metric_serializers as shapes
from classifier.api.base import IsReviewer, user_of, valid
from classifier.filters import CohortFilter
from classifier.models import Case, CaseQuerySet
from classifier.services import blinding
from classifier.services.metrics import export
from classifier.services.metrics.cohort import NO_NUMBERS, Cohort
from classifier.services.metrics.headline import headline
from classifier.services.metrics.scores import curves_of, decision
from classifier.services.metrics.subgroups import breakdown
from classifier.services.shared.errors import Refusal


def csv_download(pieces: Iterable[str], name: str) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(pieces, content_type="text/csv; charset=utf-8", headers=headers)


def selection(request: Request, *also: str, cases: CaseQuerySet | None = None) -> CohortFilter:
    """Apply the request's filters to `cases`, which defaults to all cases that the user may see."""
    cases = blinding.visible_cases(user_of(request)) if cases is None else cases
    chosen = CohortFilter(request.query_params, cases, also=also)
    if not chosen.is_valid():
        raise exceptions.ValidationError(chosen.errors)
    return chosen


class CohortView(generics.GenericAPIView):
    permission_classes = [IsReviewer]
    queryset = Case.objects.none()
    filter_backends = [DjangoFilterBackend]
    filterset_class = CohortFilter
    needs_numbers = False

    def present(self, measure: Callable[[Cohort], object], *also: str) -> Response:
        cohort = selection(self.request, *also).pooled
        if self.needs_numbers and not cohort.has_numbers:
            raise Refusal(NO_NUMBERS)
        with blinding.disclosing_confirmed(user_of(self.request), cohort.target):
            return Response(self.get_serializer(measure(cohort)).data)


class MetricsView(CohortView):
    serializer_class = shapes.MetricsSerializer

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """Return the confusion matrix, kappa and the dashboard's other main figures."""
        return self.present(lambda cohort: headline(cohort).as_dict())


class CurvesView(CohortView):
    serializer_class = shapes.CurvesSerializer
    needs_numbers = True

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """Return the ROC curves and the calibration."""
        return self.present(curves_of)


class BreakdownView(CohortView):
    serializer_class = shapes.BreakdownSerializer

    @extend_schema(filters=True)
    def get(self, request: Request) -> Response:
        """Return the figures for each subgroup and period."""
        return self.present(breakdown)


class ThresholdView(CohortView):
    serializer_class = shapes.DecisionSerializer
    needs_numbers = True

    @extend_schema(filters=True, parameters=[shapes.OperatingPointSerializer])
    def get(self, request: Request) -> Response:
        """Return the figures that would result if scores at or above `threshold` counted as positive."""
        point = valid(shapes.OperatingPointSerializer, request.query_params)
        return self.present(lambda cohort: decision(cohort, **point), *point)


class ExportOptionsSerializer(serializers.Serializer):
    identifiers = serializers.BooleanField(
        default=False, help_text="Add patient ids, accession numbers, dates and file names. Admins only."
    )


class ExportView(CohortView):
    @extend_schema(
        filters=True, parameters=[ExportOptionsSerializer], responses={(200, "text/csv"): OpenApiTypes.STR}
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        """Return a CSV with one row per case. It is pseudonymised unless an admin asks for identifiers."""
        user = user_of(request)
        identified = valid(ExportOptionsSerializer, request.query_params)["identifiers"]
        if identified and not user.is_admin:
            raise exceptions.PermissionDenied("Only an admin can export identifiers.")
        chosen = selection(request, "identifiers")
        name = f"cxrweb-{timezone.localdate()}{'-identified' if identified else ''}.csv"
        return csv_download(export.export_csv(user, chosen.cohort, list(chosen.in_words()), identified), name)
