"""Finding a case, and its files and pictures. `cases.py` adds the rest."""

from uuid import UUID

from django.http import HttpResponse, HttpResponseBase
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, viewsets
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from classifier import filters
from classifier.api import case_serializers as shapes
from classifier.api.base import UUID_PATTERN, IsAdmin, IsReviewer, user_of
from classifier.imaging import rendering
from classifier.models import Case, CaseQuerySet, Delivery, Overlay
from classifier.models.cases import WITHHELD
from classifier.services import blinding
from classifier.services.cases import (
    downloads,
    pictures,
)
from classifier.services.integrations import results
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal

PNG = {(200, "image/png"): OpenApiTypes.BINARY}


class CaseFiles(viewsets.GenericViewSet):
    serializer_class = shapes.SingleCaseSerializer
    queryset = Case.objects.none()
    filter_backends = [DjangoFilterBackend]
    filterset_class = filters.CaseFilter
    lookup_field = "uuid"
    lookup_url_kwarg = "id"
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> CaseQuerySet:
        return blinding.visible_cases(user_of(self.request)).with_results().prefetch_related("findings")

    @property
    def asked_for(self) -> UUID:
        try:
            return UUID(self.kwargs["id"])
        except ValueError:
            raise exceptions.NotFound from None

    def withheld(self, uuid: UUID) -> Case | None:
        return Case.objects.withheld_from(user_of(self.request)).with_id(uuid).first()

    def case(self, role: type[IsReviewer | IsAdmin] | None = None, even_if_read_blind: bool = False) -> Case:
        """Look the case up before checking the role, so that another user's case is a 404 on every route."""
        user = user_of(self.request)
        if self.withheld(self.asked_for):
            raise Refusal(WITHHELD)
        if even_if_read_blind and user.is_admin:
            case = get_object_or_404(blinding.viewable_cases(user).with_id(self.asked_for))
        else:
            case = blinding.find_case(user, self.asked_for)
        if role and not role().has_permission(self.request, self):
            raise exceptions.PermissionDenied(role.message)
        return case

    def disclosed(self) -> Case:
        return blinding.disclose(user_of(self.request), [self.case()])[0]

    def for_its_sender(self) -> Case:
        if not downloads.originals_for(user_of(self.request), self.case()):
            raise exceptions.NotFound
        return self.with_result()

    def with_result(self) -> Case:
        case = self.disclosed()
        if not (case.disclosed and case.result):
            raise Refusal("This case has no result." if case.disclosed else blinding.CLOSED_CASE)
        return case

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def original(self, request: Request, id: str) -> HttpResponseBase:
        """The file as it was uploaded, with all its tags. Only for its uploaders and admins."""
        return downloads.download(
            user_of(request), self.withheld(self.asked_for) or self.case(), self.asked_for
        )

    @extend_schema(responses={(200, "application/dicom"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def report(self, request: Request, id: str) -> HttpResponseBase:
        """The result as a DICOM structured report. It names the patient, as the original does."""
        return results.download(user_of(request), self.for_its_sender(), Delivery.Kind.REPORT)

    @extend_schema(responses={(200, "application/dicom"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def capture(self, request: Request, id: str) -> HttpResponseBase:
        """The same as a DICOM secondary capture, with the heat map."""
        return results.download(user_of(request), self.for_its_sender(), Delivery.Kind.CAPTURE)

    @extend_schema(responses=PNG)
    @action(["GET"], detail=True)
    def picture(self, request: Request, id: str) -> HttpResponse:
        """The film at full size, in 8 bits, as a reader first sees it. It shows no result."""
        case = get_object_or_404(blinding.viewable_cases(user_of(request)).with_id(self.asked_for))
        if not case.has_picture:
            raise Refusal("This case has no picture, or none yet.")
        audit.record_viewing(user_of(request), case)
        return HttpResponse(rendering.to_png(pictures.waited_for(case).display()), "image/png")

    @extend_schema(responses=PNG)
    @action(["GET"], detail=True, url_path="heat-map")
    def heat_map(self, request: Request, id: str) -> HttpResponse:
        """The film with its heat map, 1,024 px on its longer side."""
        audit.record_viewing(user_of(request), case := self.with_result())
        return HttpResponse(rendering.to_png(results.heat_picture(case)), "image/png")

    @extend_schema(responses=shapes.OverlaySerializer)
    @action(["GET"], detail=True)
    def overlay(self, request: Request, id: str) -> Response:
        """The heat map and the lungs' outline as numbers, in fractions of the picture."""
        return Response(
            shapes.OverlaySerializer(get_object_or_404(Overlay, prediction=self.with_result().result)).data
        )
