from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from classifier.api.base import user_of, valid
from classifier.services.shared import changes


class CursorSerializer(serializers.Serializer):
    since = serializers.IntegerField(
        min_value=0, max_value=2**62, default=0, help_text="The `cursor` from the previous response."
    )


class ChangeSerializer(serializers.Serializer):
    id = serializers.UUIDField(source="case")
    gone = serializers.BooleanField(
        help_text="True if the case was erased, is no longer visible to you, or was merged into another."
    )


class ChangesSerializer(serializers.Serializer):
    changes = ChangeSerializer(many=True)
    cursor = serializers.IntegerField()
    more = serializers.BooleanField(help_text="If true, more changes are waiting. Request them now.")
    restored = serializers.BooleanField(
        help_text="The site was restored from a backup after your cursor. The list starts again from the "
        "beginning, and a case that it does not mention no longer exists."
    )


class ChangesView(APIView):
    @extend_schema(parameters=[CursorSerializer], responses=ChangesSerializer)
    def get(self, request: Request) -> Response:
        """List the cases that were added, changed or removed since a cursor, once each and oldest first."""
        cursor = valid(CursorSerializer, request.query_params)["since"]
        return Response(ChangesSerializer(changes.since(user_of(request), cursor)).data)
