from typing import Any

from django.http import HttpResponseBase
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, viewsets
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from classifier import filters
from classifier.api import case_serializers as shapes
from classifier.api.base import IsAdmin, IsReviewer, user_of, valid
from classifier.models import Case, CaseQuerySet
from classifier.services.cases import downloads, erasure, intake
from classifier.services.reading import exposure, reads
from classifier.services.shared import audit
from classifier.services.worker import queue

UUID_PATTERN = "[0-9a-fA-F-]{32,36}"


class CaseViewSet(viewsets.GenericViewSet):
    serializer_class = shapes.CaseSerializer
    queryset = Case.objects.none()
    filter_backends = [DjangoFilterBackend]
    filterset_class = filters.CaseFilter
    lookup_field = "uuid"
    lookup_url_kwarg = "id"
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> CaseQuerySet:
        return Case.objects.visible_to(user_of(self.request)).with_results()

    def get_parsers(self) -> list[Any]:
        uploading = self.action_map.get("post") == "create"
        return [MultiPartParser()] if uploading else super().get_parsers()

    def case(self, role: type[IsReviewer | IsAdmin] | None = None) -> Case:
        """Looked up before the role is checked, so that another's case is a 404 on every route."""
        case = get_object_or_404(self.get_queryset(), uuid=self.kwargs["id"])
        if role and not role().has_permission(self.request, self):
            raise exceptions.PermissionDenied(role.message)
        return case

    def present(self, case: Case, status: int = 200) -> Response:
        case = get_object_or_404(self.get_queryset(), pk=case.pk)
        exposure.note_seen(user_of(self.request), [case])
        return Response(shapes.CaseSerializer(case).data, status)

    def present_page(self, cases: CaseQuerySet) -> Response:
        page = self.paginate_queryset(self.filter_queryset(cases)) or []
        exposure.note_list_seen(
            user_of(self.request), page, filters.looks_at_results(self.request.query_params)
        )
        return self.get_paginated_response(shapes.CaseSerializer(page, many=True).data)

    def list(self, request: Request) -> Response:
        """The cases that you may see, newest first."""
        return self.present_page(self.get_queryset())

    @extend_schema(request=shapes.SearchSerializer, responses=shapes.CaseSerializer(many=True), filters=True)
    @action(["POST"], detail=False)
    def search(self, request: Request) -> Response:
        """The list, narrowed by text. It is a POST so that a patient's id stays out of URLs and logs."""
        text = valid(shapes.SearchSerializer, request.data)["text"]
        return self.present_page(filters.search(self.get_queryset(), user_of(request), text))

    @extend_schema(
        request=shapes.NewCaseSerializer, responses={202: shapes.CaseSerializer, 200: shapes.CaseSerializer}
    )
    def create(self, request: Request) -> Response:
        """Uploads one film. Sending the same file again gives 200 and the same case."""
        given = valid(shapes.NewCaseSerializer, request.data)
        image = given.pop("image")
        upload, is_new = intake.submit_film(
            intake.Sender(user_of(request), **given), image.name, image.read()
        )
        assert upload.case
        return self.present(upload.case, 202 if is_new else 200)

    def retrieve(self, request: Request, id: str) -> Response:
        """One case. Poll it until its status is no longer `queued` or `running`."""
        case = self.case()
        audit.record_viewing(user_of(request), case)
        exposure.note_seen(user_of(request), [case])
        return Response(shapes.CaseSerializer(case).data)

    def destroy(self, request: Request, id: str) -> Response:
        """Admins: erases the case and all its files, for good."""
        erasure.erase(user_of(request), Case.objects.filter(pk=self.case(IsAdmin).pk))
        return Response(status=204)

    @extend_schema(responses={204: None})
    @action(["DELETE"], detail=True)
    def patient(self, request: Request, id: str) -> Response:
        """Admins: erases every case of this case's patient, for good."""
        erasure.erase(user_of(request), erasure.of_same_patient(self.case(IsAdmin)))
        return Response(status=204)

    @extend_schema(request=shapes.ReadSerializer, responses={201: shapes.ReadSerializer})
    @action(["POST"], detail=True, pagination_class=None, filter_backends=[])
    def reads(self, request: Request, id: str) -> Response:
        """Reviewers: gives your answer, or corrects it."""
        case = self.case(IsReviewer)
        read = reads.record_read(user_of(request), case, **valid(shapes.ReadSerializer, request.data))
        return Response(shapes.ReadSerializer(read).data, 201)

    @extend_schema(responses=shapes.ReadSerializer(many=True))
    @reads.mapping.get
    def history(self, request: Request, id: str) -> Response:
        """Reviewers: the case's reads. Empty while the case is blinded, unless it awaits adjudication."""
        case = self.case(IsReviewer)
        exposure.note_seen(user_of(request), [case])
        return Response(shapes.ReadSerializer(case.reads_for_viewer, many=True).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def reveal(self, request: Request, id: str) -> Response:
        """Shows the result before you read the case. This is recorded, and your read will not be blind."""
        case = self.case()
        exposure.reveal(user_of(request), Case.objects.filter(pk=case.pk))
        return self.present(case)

    @extend_schema(
        request=None, responses=shapes.CountSerializer, filters=True, operation_id="cases_reveal_all"
    )
    @action(["POST"], detail=False, url_path="reveal")
    def reveal_all(self, request: Request) -> Response:
        """Does the same for every case that the filters select."""
        return Response(
            {"count": exposure.reveal(user_of(request), self.filter_queryset(self.get_queryset()))}
        )

    @extend_schema(request=None, responses={202: shapes.CaseSerializer})
    @action(["POST"], detail=True)
    def release(self, request: Request, id: str) -> Response:
        """Reviewers: has a held film scored after all."""
        case = self.case(IsReviewer)
        queue.release(user_of(request), case)
        return self.present(case, 202)

    @extend_schema(request=None, responses={202: shapes.CaseSerializer})
    @action(["POST"], detail=True)
    def retry(self, request: Request, id: str) -> Response:
        """Queues a failed case again."""
        case = self.case()
        queue.retry(user_of(request), case)
        return self.present(case, 202)

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(["GET"], detail=True)
    def original(self, request: Request, id: str) -> HttpResponseBase:
        """The file as it was uploaded, with all its tags. Only for its uploaders and admins."""
        return downloads.original(user_of(request), self.case())
