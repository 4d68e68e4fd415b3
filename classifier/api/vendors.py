"""API endpoints that receive vendors' results as JSON, and let admins map each product's concepts."""

from typing import Any

from django.urls import URLPattern, path
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import generics, serializers
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from classifier.api.base import IsAdmin, IsReviewer, user_of, valid
from classifier.api.vendor_serializers import ACCEPTED, ReceiptSerializer, VendorResultSerializer, number
from classifier.models import Finding, ReportedImage, VendorConcept, VendorProduct
from classifier.services.vendors import intake, mapping, overview


class VendorResultsView(APIView):
    permission_classes = [IsReviewer]
    parser_classes = [JSONParser]

    @extend_schema(
        operation_id="vendor_results_create",
        request=VendorResultSerializer,
        responses={202: ReceiptSerializer},
    )
    def post(self, request: Request) -> Response:
        """Send one product's result for one image, which need not have arrived yet.

        The reply is the same whether or not the image is here, and sending a result again changes nothing.
        A token with the scope `results` can make this request and no other.
        """
        intake.receive(valid(VendorResultSerializer, request.data)["result"], user_of(request))
        return Response({"detail": ACCEPTED}, 202)


class VendorConceptSerializer(serializers.Serializer):
    key = serializers.CharField()
    name = serializers.CharField(read_only=True)
    finding = serializers.PrimaryKeyRelatedField(
        queryset=Finding.objects.all(), pk_field=serializers.CharField(), allow_null=True
    )
    is_new = serializers.BooleanField(read_only=True, help_text="It arrived after the last saved mapping.")
    lowest = number("The lowest possible score.")
    highest = number("The highest possible score.")
    threshold = number("The score from which the finding is positive, on the product's own scale.")
    stated_scale = serializers.CharField(read_only=True, help_text="What the reports say about the scale.")
    range_seen = serializers.SerializerMethodField(
        help_text="The lowest and highest score received. Null if there are none, or if blinding hides them."
    )

    @extend_schema_field(serializers.ListField(child=serializers.FloatField(), allow_null=True))
    def get_range_seen(self, concept: VendorConcept) -> Any:
        return overview.range_seen(user_of(self.context["request"]), concept)


class VendorProductSerializer(serializers.ModelSerializer):
    id = serializers.IntegerField(source="pk", read_only=True)
    version = serializers.CharField(source="version.name", read_only=True, help_text="Its model version.")
    suspected_is_positive = serializers.BooleanField()
    unmentioned_is_absent = serializers.BooleanField()
    is_being_applied = serializers.BooleanField(read_only=True)
    unmatched = serializers.SerializerMethodField(help_text="How many reports are linked to no image.")
    concepts = VendorConceptSerializer(many=True)

    class Meta:
        model = VendorProduct
        read_only_fields = ["manufacturer", "name", "software_version", "received", "discarded", "mapped_at"]
        fields = [
            *("id", "version", *read_only_fields, "unmatched", "is_being_applied"),
            *("suspected_is_positive", "unmentioned_is_absent", "concepts"),
        ]

    def get_unmatched(self, product: VendorProduct) -> int:
        return self.context["unmatched"].get(product.pk, 0)


class _Products(generics.GenericAPIView):
    permission_classes = [IsAdmin]
    serializer_class = VendorProductSerializer
    queryset = overview.all_products()

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), "unmatched": overview.unmatched_counts()}


class ProductsView(_Products, generics.ListAPIView):
    """List each software version from which results have arrived. Only admins can do this."""


class ProductView(_Products, generics.RetrieveAPIView):
    """Return one product with its concepts and their mapping. Only admins can do this."""

    def put(self, request: Request, pk: int) -> Response:
        """Save the mapping, and apply it to the reports already received.

        Concepts that you do not send are left unchanged.
        """
        product, given = self.get_object(), valid(VendorProductSerializer, request.data)
        choices = {
            each.pop("key"): mapping.Choice(**each | {"finding": each["finding"] and each["finding"].code})
            for each in given.pop("concepts")
        }
        mapping.save(user_of(request), product, choices, **given)
        return self.retrieve(request)


class UnlinkedResultSerializer(serializers.Serializer):
    version = serializers.CharField(source="image.product.version.name")
    image = serializers.CharField(source="image.identifier")
    patient_id = serializers.CharField(source="image.report.patient_id")
    problem = serializers.CharField(source="image.state", help_text=", ".join(ReportedImage.PROBLEMS))
    reason = serializers.CharField(source="image.get_state_display")
    cases = serializers.SerializerMethodField(help_text="The ids of the cases that the result may belong to.")
    discarded_at = serializers.DateTimeField(allow_null=True)

    def get_cases(self, unlinked: overview.Unlinked) -> list[str]:
        return [str(case.uuid) for case in unlinked.cases]


class UnlinkedView(generics.ListAPIView):
    """List the results that have a candidate case, but could not be linked to it safely.

    Only admins can do this.
    """

    permission_classes = [IsAdmin]
    serializer_class = UnlinkedResultSerializer
    queryset = overview.unlinked()

    def paginate_queryset(self, queryset: Any) -> Any:
        return overview.with_their_cases(user_of(self.request), super().paginate_queryset(queryset) or [])


urlpatterns: list[URLPattern] = [
    path("vendor-results/", VendorResultsView.as_view(), name="vendor-results"),
    path("vendor-results/unlinked/", UnlinkedView.as_view(), name="vendor-unlinked"),
    path("vendor-products/", ProductsView.as_view(), name="vendor-products"),
    path("vendor-products/<int:pk>/", ProductView.as_view(), name="vendor-product"),
]
