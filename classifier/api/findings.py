from typing import Any

from rest_framework import mixins, serializers, viewsets
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated

from classifier.api.base import IsAdmin, user_of
from classifier.models import Finding
from classifier.services.reading import findings


class FindingSerializer(serializers.ModelSerializer):
    class Meta:
        model = Finding
        fields = ["code", "name", "snomed_code", "radlex_code", "routine"]

    def validate_code(self, code: str) -> str:
        if isinstance(self.instance, Finding) and code != self.instance.code:
            raise serializers.ValidationError("A finding's code cannot be changed.")
        return code


class FindingViewSet(mixins.CreateModelMixin, mixins.UpdateModelMixin, viewsets.ReadOnlyModelViewSet):
    """The findings that can be measured. Anyone can list them, and admins can add or change them."""

    serializer_class = FindingSerializer
    queryset = Finding.objects.all()
    lookup_value_regex = "[a-z][a-z0-9_]*"
    http_method_names = ["get", "post", "patch"]

    def get_permissions(self) -> list[Any]:
        return [IsAuthenticated() if self.request.method in SAFE_METHODS else IsAdmin()]

    def perform_update(self, serializer: Any) -> None:
        finding = serializer.instance or Finding()
        for field, value in serializer.validated_data.items():
            setattr(finding, field, value)
        serializer.instance = findings.save(user_of(self.request), finding)

    perform_create = perform_update
