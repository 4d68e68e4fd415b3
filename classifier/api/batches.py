from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field, inline_serializer
from rest_framework import exceptions, mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import FormParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import NUMBER_PATTERN, IsAdmin, route_of, user_of, valid
from classifier.api.case_serializers import typed_fact
from classifier.models import Batch
from classifier.models.uploads import NAME_LENGTH
from classifier.services.cases import batches, erasure


class BatchSerializer(serializers.ModelSerializer):
    counts = serializers.SerializerMethodField(help_text="The number of files in each state.")

    class Meta:
        model = Batch
        fields = ["id", "created_at", "expected", "blind", "site", "counts"]

    @extend_schema_field(
        inline_serializer("BatchCounts", {state: serializers.IntegerField() for state in batches.STATES})
    )
    def get_counts(self, batch: Batch) -> dict[str, int]:
        return batches.counts(batch)


class BatchFileSerializer(serializers.Serializer):
    name = serializers.CharField(
        source="shown_name", allow_null=True, help_text="Null while the case is blinded."
    )
    state = serializers.ChoiceField(batches.STATES)
    reason = serializers.CharField(source="shown_reason", allow_blank=True)
    case = serializers.UUIDField(source="case.uuid", allow_null=True)


class FilesSerializer(serializers.Serializer):
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True),
        default=list,
        help_text="Image files or ZIP archives.",
    )
    paths = serializers.ListField(
        child=serializers.CharField(max_length=NAME_LENGTH),
        default=list,
        help_text="Each file's path in its folder.",
    )
    too_large = serializers.ListField(
        child=serializers.CharField(max_length=NAME_LENGTH),
        default=list,
        help_text="Paths of files that were too large to send, so that the batch lists them as refused.",
    )
    patient_id = typed_fact("The patient id, if the files (not ZIPs) are all of one patient.")
    accession = typed_fact("The accession number, if the files (not ZIPs) are all of one study.")
    same_patient = serializers.BooleanField(
        default=False, help_text="Confirms `patient_id` for files whose own tags name different patients."
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if given["paths"] and len(given["paths"]) != len(given["files"]):
            raise serializers.ValidationError({"paths": "Give one path for each file, or none."})
        return given


class NewBatchSerializer(FilesSerializer):
    expected = serializers.IntegerField(
        min_value=0,
        max_value=10**7,
        default=0,
        help_text="The total number of files that you will send. A ZIP counts as one.",
    )
    site = typed_fact("Replaces the institution name in the files.")
    blind = serializers.BooleanField(
        default=False, help_text="For reviewers: hide each image's result until you have read the image."
    )


def _check_one_patient(given: dict[str, Any], batch: Batch | None) -> None:
    if not given["same_patient"]:
        batches.check_one_patient(given["patient_id"], given["files"], batch)


class BatchViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """Batches, which upload many images together and count the outcome of each file."""

    serializer_class = BatchSerializer
    queryset = Batch.objects.none()
    parser_classes = [MultiPartParser, FormParser]
    lookup_value_regex = NUMBER_PATTERN

    def get_queryset(self) -> QuerySet[Batch]:
        return Batch.objects.visible_to(user_of(self.request))

    @extend_schema(request=NewBatchSerializer, responses={202: BatchSerializer})
    def create(self, request: Request) -> Response:
        """Start a batch, optionally with its first files. The response is sent once they are stored."""
        if strays := set(request.FILES) - {"files"}:
            raise exceptions.ValidationError(
                {stray: ["Send X-rays and ZIPs as `files`."] for stray in strays}
            )
        given = valid(NewBatchSerializer, request.data)
        _check_one_patient(given, None)
        expected = max(given["expected"], len(given["files"]))
        return self.add(batches.open_batch(user_of(request), expected, given["blind"], given["site"]), given)

    @extend_schema(request=FilesSerializer, responses={202: BatchSerializer})
    @action(["POST"], detail=True)
    def files(self, request: Request, pk: str) -> Response:
        """Add files to one of your batches.

        If the upload is interrupted, send the files again. No file is counted twice.
        """
        batch = self.get_object()
        if batch.user != request.user:
            raise exceptions.PermissionDenied("Only the user who started a batch can add to it.")
        given = valid(FilesSerializer, request.data)
        _check_one_patient(given, batch)
        return self.add(batch, given)

    def destroy(self, request: Request, pk: str) -> Response:
        """Permanently erase the batch, its list of files and the cases that it created.

        Only admins can do this.
        """
        batch = self.get_object()
        if not user_of(request).is_admin:
            raise exceptions.PermissionDenied(IsAdmin.message)
        erasure.erase_batch(user_of(request), batch)
        return Response(status=204)

    @extend_schema(responses=BatchFileSerializer(many=True))
    @files.mapping.get
    def list_files(self, request: Request, pk: str) -> Response:
        """List the batch's files, with the state of each and the reason for it."""
        page = self.paginate_queryset(batches.files_of(self.get_object(), user_of(request))) or []
        batches.disclose_names(user_of(request), page)
        return self.get_paginated_response(BatchFileSerializer(page, many=True).data)

    def add(self, batch: Batch, given: dict[str, Any]) -> Response:
        typed = {name: given[name] for name in ("patient_id", "accession", "same_patient")}
        sender = batches.sender_of(batch, route_of(self.request), **typed)
        paths = given["paths"] or [file.name for file in given["files"]]
        batches.add_files(sender, zip(paths, given["files"], strict=True))
        for path in given["too_large"]:
            batches.add_oversized(sender, path)
        return Response(BatchSerializer(batch).data, 202)
