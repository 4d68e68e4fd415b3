"""API endpoints for routine reading. To submit an answer, POST to the case's `reads/`."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import IsReviewer, user_of, valid
from classifier.api.validation_serializers import CaseChoiceSerializer
from classifier.models import Case
from classifier.services import blinding
from classifier.services.reading import reads, worklist
from classifier.services.shared.errors import Refusal


class NextCaseSerializer(serializers.Serializer):
    id = serializers.UUIDField(source="uuid")
    state = serializers.CharField()


class WorklistViewSet(viewsets.ViewSet):
    permission_classes = [IsReviewer]

    def chosen(self) -> Case:
        uuid = valid(CaseChoiceSerializer, self.request.data)["case"]
        return blinding.find_case(user_of(self.request), uuid)

    @extend_schema(request=None, responses=NextCaseSerializer(many=True))
    @action(["POST"], detail=False)
    def next(self, request: Request) -> Response:
        """Return your next few cases, and reserve them for you for ten minutes."""
        cases = worklist.next_cases(worklist.current_session(user_of(request)))
        return Response(NextCaseSerializer(cases, many=True).data)

    @extend_schema(request=CaseChoiceSerializer, responses={204: None})
    @action(["POST"], detail=False)
    def skip(self, request: Request) -> Response:
        """Skip a case until you finish the session."""
        worklist.skip(worklist.current_session(user_of(request)), self.chosen())
        return Response(status=204)

    @extend_schema(request=CaseChoiceSerializer, responses={204: None})
    @action(["POST"], detail=False)
    def undo(self, request: Request) -> Response:
        """Undo your read of a case.

        This is refused if a colleague has answered the case since, or if you read it blind and have since
        seen the result.
        """
        if not (read := self.chosen().reads.current().filter(reviewer=user_of(request)).first()):
            raise Refusal("You have no read of this case.")
        reads.undo_read(user_of(request), read)
        return Response(status=204)

    @extend_schema(request=None, responses={204: None})
    @action(["POST"], detail=False)
    def finish(self, request: Request) -> Response:
        """End your reading session."""
        worklist.finish(worklist.current_session(user_of(request)))
        return Response(status=204)
