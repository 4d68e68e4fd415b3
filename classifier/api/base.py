from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import ValidationError
from rest_framework.fields import CharField
from rest_framework.pagination import PageNumberPagination
from rest_framework.permissions import IsAuthenticated
from rest_framework.relations import RelatedField, SlugRelatedField
from rest_framework.request import Request
from rest_framework.serializers import BaseSerializer

from classifier.models import Upload, User

UUID_PATTERN = "[0-9a-fA-F-]{32,36}"
NUMBER_PATTERN = r"\d{1,18}"


@extend_schema_field(str)
class ByName(SlugRelatedField):
    def __init__(self, **options: Any) -> None:
        super().__init__(slug_field="name", **options)

    def to_internal_value(self, data: Any) -> Any:
        """Validate the value as text before looking it up, because a database query cannot contain NUL."""
        return super().to_internal_value(CharField().run_validation(data))


@extend_schema_field(str)
class UserByName(RelatedField):
    queryset = User.objects.all()

    def to_representation(self, value: Any) -> str:
        return value.username

    def to_internal_value(self, data: Any) -> User:
        if names := User.objects.named(CharField().run_validation(data)):
            return User.objects.get(username=names[0])
        raise ValidationError("There is no such user.")


class Pages(PageNumberPagination):
    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 500

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        if not getattr(view, "filterset_class", None) and (
            unknown := request.query_params.keys() - {"page", "page_size", *getattr(view, "filter_names", ())}
        ):
            raise ValidationError({name: ["This list has no such filter."] for name in unknown})
        return super().paginate_queryset(queryset, request, view)


class IsReviewer(IsAuthenticated):
    message = "Only reviewers and admins can do this."

    def has_permission(self, request: Request, view: Any) -> bool:
        return super().has_permission(request, view) and user_of(request).is_reviewer


class IsAdmin(IsAuthenticated):
    message = "Only admins can do this."

    def has_permission(self, request: Request, view: Any) -> bool:
        return super().has_permission(request, view) and user_of(request).is_admin


def user_of(request: Request) -> User:
    assert isinstance(request.user, User)
    return request.user


def route_of(request: Request) -> Upload.Route:
    """Return how an upload arrived: from a program with a token, or from the upload page with a session."""
    return Upload.Route.API if request.auth else Upload.Route.BROWSER


def valid(serializer: type[BaseSerializer], data: Any) -> dict[str, Any]:
    given = serializer(data=data)
    given.is_valid(raise_exception=True)
    return given.validated_data
