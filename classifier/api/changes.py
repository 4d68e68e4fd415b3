from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from classifier.api.base import user_of, valid
from classifier.models import Case, Change

AT_ONCE = 500


class CursorSerializer(serializers.Serializer):
    since = serializers.IntegerField(
        min_value=0, max_value=2**62, default=0, help_text="The last reply's `cursor`."
    )


class ChangeSerializer(serializers.Serializer):
    id = serializers.UUIDField(source="case")
    gone = serializers.BooleanField(
        help_text="It was erased, or joined to another case, to which its id now leads."
    )


class ChangesSerializer(serializers.Serializer):
    changes = ChangeSerializer(many=True)
    cursor = serializers.IntegerField()
    more = serializers.BooleanField(help_text="Ask again at once.")


class ChangesView(APIView):
    @extend_schema(parameters=[CursorSerializer], responses=ChangesSerializer)
    def get(self, request: Request) -> Response:
        """The cases that are new, changed or gone since a cursor, each once, oldest first."""
        user, since = user_of(request), valid(CursorSerializer, request.query_params)["since"]
        page = shown = list(Change.objects.filter(pk__gt=since).order_by("pk")[:AT_ONCE])
        if not user.is_reviewer:
            theirs = Case.objects.viewable_by(user).filter(uuid__in=[each.case for each in page])
            ids = set(theirs.values_list("uuid", flat=True))
            shown = [each for each in page if each.case in ids]
        reply = {"changes": shown, "cursor": page[-1].pk if page else since, "more": len(page) == AT_ONCE}
        return Response(ChangesSerializer(reply).data)
