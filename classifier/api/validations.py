from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, viewsets
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api import validation_serializers as shapes
from classifier.api.base import NUMBER_PATTERN, IsReviewer, user_of, valid
from classifier.api.case_serializers import CountSerializer
from classifier.api.metrics import csv_download
from classifier.api.reports import ReportSerializer
from classifier.filters import selection_of
from classifier.models import BaseRead, Case, Participant, Validation
from classifier.services.validations import conduct, listing, plans, readiness, reading, reports

NOTHING: dict[int, Any] = {204: None}


class ValidationViewSet(viewsets.ModelViewSet):
    """Validations, which are planned studies of a model.

    Any reviewer can plan or view one, but only its lead or an admin can change it.
    """

    permission_classes = [IsReviewer]
    serializer_class = shapes.ValidationSerializer
    queryset = Validation.objects.select_related("lead")
    lookup_value_regex = NUMBER_PATTERN
    http_method_names = ["get", "post", "patch", "delete"]

    def led(self) -> Validation:
        if not (validation := self.get_object()).is_led_by(user_of(self.request)):
            raise exceptions.PermissionDenied("This is for the validation's lead, and for admins.")
        return validation

    def participant(self) -> Participant:
        own = user_of(self.request).participations
        return get_object_or_404(
            own.filter(validation__started_at__isnull=False), validation=self.get_object()
        )

    def present(self, validation: Validation) -> Response:
        return Response(self.get_serializer(validation).data)

    def perform_update(self, serializer: Any) -> None:
        validation, given = (
            self.led() if serializer.instance else Validation(),
            dict(serializer.validated_data),
        )
        before = plans.people_of(validation)
        people = plans.People(
            given.pop("readers", before.readers), given.pop("adjudicators", before.adjudicators)
        )
        versions = given.pop("versions") if "versions" in given else list(validation.versions.all())
        for field, value in given.items():
            setattr(validation, field, value)
        serializer.instance = plans.save(user_of(self.request), validation, versions, people)

    perform_create = perform_update

    def perform_destroy(self, instance: Validation) -> None:
        plans.discard(self.led())

    @extend_schema(responses=shapes.SizingSerializer)
    @action(["GET"], detail=True)
    def size(self, request: Request, pk: str) -> Response:
        """Return the size of the cohort, and the number of images that each criterion needs.

        For a draft, this is the cohort that it would have if it started now.
        """
        validation, ready = self.get_object(), None
        flow, sizes = validation.locked.get("flow"), validation.locked.get("sizes")
        if not validation.started_at:
            drawn = plans.draw(validation, selection_of(validation.filters))
            flow, sizes = drawn.flow, plans.sizes(validation, drawn.films_a_patient)
            ready = readiness.of(validation, drawn)
        needed = [{"criterion": text, "films_needed": count} for text, count in sizes]
        return Response(shapes.SizingSerializer({"flow": flow, "sizes": needed, "readiness": ready}).data)

    @extend_schema(responses=shapes.CohortCaseSerializer(many=True))
    @action(["GET"], detail=True)
    def cohort(self, request: Request, pk: str) -> Response:
        """List each image in the locked cohort and whether it is counted, without its label.

        Only the lead or an admin can do this.
        """
        page = self.paginate_queryset(listing.cohort_of(self.led(), user_of(request)))
        return self.get_paginated_response(shapes.CohortCaseSerializer(page, many=True).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def start(self, request: Request, pk: str) -> Response:
        """Start the validation, which locks its plan, cohort and references."""
        validation = self.led()
        plans.start(user_of(request), validation, selection_of(validation.filters))
        return self.present(validation)

    @extend_schema(responses=shapes.ProgressSerializer(many=True))
    @action(["GET"], detail=True, pagination_class=None)
    def progress(self, request: Request, pk: str) -> Response:
        """Return reading progress. The lead sees every participant's, and other users see only their own."""
        return Response(
            shapes.ProgressSerializer(conduct.progress(self.get_object(), user_of(request)), many=True).data
        )

    @extend_schema(responses=shapes.TaskSerializer(many=True))
    @action(["GET"], detail=True, pagination_class=None)
    def tasks(self, request: Request, pk: str) -> Response:
        """Return the next few images for you to read or adjudicate."""
        tasks = reading.next_tasks(self.participant())
        for task in tasks:
            reading.note_shown(task)
        shown = [
            {
                "case": task.member.case.uuid,
                "adjudicate": task.kind == BaseRead.Kind.ADJUDICATION,
                "blind": reading.is_blind(task),
                "reads": reading.reads_to_weigh(task),
            }
            for task in tasks
        ]
        return Response(shapes.TaskSerializer(shown, many=True).data)

    def about_a_case(self, shape: Any) -> tuple[Participant, Case, dict[str, Any]]:
        participant, given = self.participant(), valid(shape, self.request.data)
        return participant, get_object_or_404(Case.objects.with_id(given.pop("case"))), given

    @extend_schema(request=shapes.ValidationAnswerSerializer, responses=NOTHING)
    @action(["POST"], detail=True)
    def reads(self, request: Request, pk: str) -> Response:
        """Submit your answer for one of your images. An adjudication requires a note."""
        participant, case, given = self.about_a_case(shapes.ValidationAnswerSerializer)
        reading.answer(participant, case, **given)
        return Response(status=204)

    @extend_schema(request=shapes.CaseChoiceSerializer, responses=NOTHING)
    @action(["POST"], detail=True)
    def undo(self, request: Request, pk: str) -> Response:
        """Undo your answer for an image, or your skipping of it."""
        reading.undo(*self.about_a_case(shapes.CaseChoiceSerializer)[:2])
        return Response(status=204)

    @extend_schema(request=shapes.CaseChoiceSerializer, responses=NOTHING)
    @action(["POST"], detail=True)
    def skip(self, request: Request, pk: str) -> Response:
        """Leave an image out of your tasks until you next call `finish`."""
        reading.skip(*self.about_a_case(shapes.CaseChoiceSerializer)[:2])
        return Response(status=204)

    @extend_schema(request=None, responses=shapes.FinishedSerializer)
    @action(["POST"], detail=True)
    def finish(self, request: Request, pk: str) -> Response:
        """End your reading session.

        If you have no images left, your answers become final and you are no longer blinded.
        """
        return Response({"finished": reading.end_session(self.participant())})

    @extend_schema(request=shapes.ExclusionSerializer)
    @action(["POST"], detail=True)
    def exclude(self, request: Request, pk: str) -> Response:
        """Exclude an image from the results. This is recorded as an amendment."""
        validation, given = self.led(), valid(shapes.ExclusionSerializer, request.data)
        conduct.exclude(user_of(request), validation, given["case"].hex, given["reason"])
        return self.present(validation)

    @extend_schema(request=shapes.ExclusionSerializer)
    @action(["POST"], detail=True)
    def include(self, request: Request, pk: str) -> Response:
        """Undo the exclusion of an image. This is recorded as an amendment."""
        validation, given = self.led(), valid(shapes.ExclusionSerializer, request.data)
        conduct.include(user_of(request), validation, given["case"].hex, given["reason"])
        return self.present(validation)

    @extend_schema(request=shapes.ReasonSerializer)
    @action(["POST"], detail=True, url_path="update-references")
    def update_references(self, request: Request, pk: str) -> Response:
        """Amend the validation to use the references and imported scores that have changed since locking."""
        validation = self.led()
        conduct.update_references(
            user_of(request), validation, **valid(shapes.ReasonSerializer, request.data)
        )
        return self.present(validation)

    @extend_schema(request=shapes.ReassignmentSerializer, responses=CountSerializer)
    @action(["POST"], detail=True)
    def reassign(self, request: Request, pk: str) -> Response:
        """Move unread images from `giver` to `taker`. This is recorded as an amendment."""
        validation = self.led()
        given = valid(shapes.ReassignmentSerializer, request.data)
        return Response({"count": conduct.reassign(user_of(request), validation, **given)})

    @extend_schema(request=shapes.ReasonSerializer)
    @action(["POST"], detail=True)
    def stop(self, request: Request, pk: str) -> Response:
        """Stop the validation early. Reading cannot be resumed."""
        validation = self.led()
        conduct.close(user_of(request), validation, **valid(shapes.ReasonSerializer, request.data))
        return self.present(validation)

    @extend_schema(request=None, responses={201: ReportSerializer})
    @action(["POST"], detail=True)
    def freeze(self, request: Request, pk: str) -> Response:
        """Close the validation and freeze its report.

        Every image must have been read, unless the validation was stopped early.
        """
        return Response(ReportSerializer(reports.freeze(user_of(request), self.led())).data, 201)

    @extend_schema(request=None, responses=NOTHING)
    @action(["POST"], detail=True)
    def reveal(self, request: Request, pk: str) -> Response:
        """Make the validation's reports visible to you.

        Your later routine reads of its images are recorded as not blind.
        """
        reports.open_results(user_of(request), self.get_object())
        return Response(status=204)

    @extend_schema(responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(["GET"], detail=True)
    def export(self, request: Request, pk: str) -> StreamingHttpResponse:
        """Download the latest report's export, or the current rows if there is no report.

        Like `reveal`, this makes your later routine reads of these images count as not blind.
        """
        return csv_download(reports.export(user_of(request), self.get_object()), f"validation-{int(pk)}.csv")
