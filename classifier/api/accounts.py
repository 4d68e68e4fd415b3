"""API endpoints for managing users (admins only) and each user's own tokens."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import NUMBER_PATTERN, IsAdmin, user_of, valid
from classifier.models import ApiToken, Role, Scope, User
from classifier.services import blinding
from classifier.services.site import accounts


class UserSerializer(serializers.ModelSerializer):
    class Meta:
        model = User
        fields = ["id", "username", "role", "is_active", "reads_blind", "created_at", "last_login"]


class PasswordSerializer(serializers.Serializer):
    password = serializers.CharField(
        max_length=1000, trim_whitespace=False, validators=[validate_password], default=None
    )


class NewUserSerializer(PasswordSerializer):
    username = serializers.CharField(max_length=150)
    role = serializers.ChoiceField(Role.choices)


class UserChangeSerializer(PasswordSerializer):
    role = serializers.ChoiceField(Role.choices, required=False)
    is_active = serializers.BooleanField(default=None, allow_null=True)


class ReadBlindSerializer(serializers.Serializer):
    reads_blind = serializers.BooleanField(
        help_text="If false, you see every result, and your routine reads are recorded as not blind."
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if "reads_blind" not in self.initial_data:  # A form's missing checkbox would otherwise mean false.
            raise serializers.ValidationError({"reads_blind": "This field is required."})
        return given


class UserViewSet(viewsets.ReadOnlyModelViewSet):
    """User accounts, for admins. A user can be deactivated but not deleted."""

    permission_classes = [IsAdmin]
    serializer_class = UserSerializer
    queryset = User.objects.all()
    lookup_value_regex = NUMBER_PATTERN

    @extend_schema(request=NewUserSerializer, responses={201: UserSerializer})
    def create(self, request: Request) -> Response:
        added = accounts.add_user(user_of(request), **valid(NewUserSerializer, request.data))
        return Response(UserSerializer(added).data, 201)

    @extend_schema(request=UserChangeSerializer)
    @transaction.atomic
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change a user's role, active status or password.

        Deactivating a user or setting their password revokes their tokens. The role and password of a single
        sign-on account cannot be changed here.
        """
        user, given = self.get_object(), valid(UserChangeSerializer, request.data)
        is_active = user.is_active if given["is_active"] is None else given["is_active"]
        if (role := given.get("role", user.role), is_active) != (user.role, user.is_active):
            accounts.change_user(user_of(request), user, role, is_active)
        if given["password"]:
            accounts.set_password(user_of(request), user, given["password"])
        return Response(UserSerializer(self.get_object()).data)

    @action(["GET"], detail=False, permission_classes=[IsAuthenticated], pagination_class=None)
    def me(self, request: Request) -> Response:
        """Return the user who is making the request. Any signed-in user may call this."""
        return Response(UserSerializer(user_of(request)).data)

    @extend_schema(request=ReadBlindSerializer)
    @me.mapping.patch
    def change_me(self, request: Request) -> Response:
        """Turn your own "Read blind" setting on or off. It has no effect for a clinician."""
        blinding.set_reads_blind(user_of(request), valid(ReadBlindSerializer, request.data)["reads_blind"])
        return self.me(request)


class TokenSerializer(serializers.ModelSerializer):
    expiry = serializers.DateTimeField(
        source="works_until",
        read_only=True,
        allow_null=True,
        help_text="When the token expires. For a single sign-on account, signing in again can postpone this.",
    )

    class Meta:
        model = ApiToken
        fields = ["digest", "name", "scope", "created", "expiry"]


class NewTokenSerializer(serializers.Serializer):
    name = serializers.CharField(max_length=80)
    scope = serializers.ChoiceField(Scope.choices, default=Scope.ALL)
    days = serializers.IntegerField(min_value=1, max_value=3650, default=90, write_only=True)
    token = serializers.CharField(read_only=True, help_text="The token itself. It is not shown again.")


class TokenViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """Your own API tokens."""

    serializer_class = TokenSerializer
    queryset = ApiToken.objects.none()
    lookup_field = "digest"
    lookup_value_regex = "[0-9a-f]+"

    def get_queryset(self) -> QuerySet[Any]:
        return ApiToken.objects.filter(user=user_of(self.request)).order_by("-created")

    @extend_schema(request=NewTokenSerializer, responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        """Create a token. It expires no later than the token used to make this request."""
        user, given = user_of(request), valid(NewTokenSerializer, request.data)
        if given["scope"] not in accounts.scopes_for(user):
            raise exceptions.PermissionDenied("Your role does not allow a token with this scope.")
        lifetime, expiry = timedelta(given["days"]), getattr(request.auth, "expiry", None)
        lifetime = min(lifetime, expiry - timezone.now()) if expiry else lifetime
        token = accounts.create_token(user, given["name"], lifetime, given["scope"])
        return Response(NewTokenSerializer(given | {"token": token}).data, 201)

    def perform_destroy(self, instance: ApiToken) -> None:
        accounts.revoke_token(instance)
