"""API endpoints for a case's files and images. `cases.py` has the other case endpoints."""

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
        """Return the requested case, and check that the user has `role`.

        The case is looked up first, so that another user's case gives a 404 on every route.
        """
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
        """Download the file as it was uploaded, with all its tags.

        Only its uploaders and admins can do this.
        """
        return downloads.download(
            user_of(request), self.withheld(self.asked_for) or self.case(), self.asked_for
        )

    @extend_schema(responses={(200, "application/dicom"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def report(self, request: Request, id: str) -> HttpResponseBase:
        """Download the result as a DICOM structured report.

        Like the original file, it identifies the patient.
        """
        return results.download(user_of(request), self.for_its_sender(), Delivery.Kind.REPORT)

    @extend_schema(responses={(200, "application/dicom"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def capture(self, request: Request, id: str) -> HttpResponseBase:
        """Download the result as a DICOM secondary capture image with the heat map.

        Like the original file, it identifies the patient.
        """
        return results.download(user_of(request), self.for_its_sender(), Delivery.Kind.CAPTURE)

    @extend_schema(responses=PNG)
    @action(["GET"], detail=True)
    def picture(self, request: Request, id: str) -> HttpResponse:
        """Return the X-ray as a full-size 8-bit PNG, as the viewer first displays it. It shows no result."""
        case = get_object_or_404(blinding.viewable_cases(user_of(request)).with_id(self.asked_for))
        if not case.has_picture:
            raise Refusal("This case has no image to show. If it is new, try again in a moment.")
        audit.record_viewing(user_of(request), case)
        return HttpResponse(rendering.to_png(pictures.waited_for(case).display()), "image/png")

    @extend_schema(responses=PNG)
    @action(["GET"], detail=True, url_path="heat-map")
    def heat_map(self, request: Request, id: str) -> HttpResponse:
        """Return the X-ray with its heat map as a PNG that is 1,024 px on its longer side."""
        audit.record_viewing(user_of(request), case := self.with_result())
        return HttpResponse(rendering.to_png(results.heat_picture(case)), "image/png")

    @extend_schema(responses=shapes.OverlaySerializer)
    @action(["GET"], detail=True)
    def overlay(self, request: Request, id: str) -> Response:
        """Return the heat map and the outline of the lungs as numbers.

        Coordinates are fractions of the image's width and height.
        """
        return Response(
            shapes.OverlaySerializer(get_object_or_404(Overlay, prediction=self.with_result().result)).data
        )
