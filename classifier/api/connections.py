"""API endpoints for DICOM nodes, their traffic and pulls. Only admins can use them."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import generics, mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import NUMBER_PATTERN, ByName, IsAdmin, UserByName, user_of, valid
from classifier.api.case_serializers import CountSerializer, OptionalChoice
from classifier.models import Delivery, Peer, Pull, PullItem, Traffic
from classifier.services.integrations import deliveries, peers, pulls, traffic


class DeliveryTallySerializer(serializers.Serializer):
    done = serializers.IntegerField()
    waiting = serializers.IntegerField()
    paused = serializers.IntegerField(
        help_text="The waiting deliveries that are stopped by a pause, or because results are switched off."
    )
    held = serializers.IntegerField(
        help_text="Results held because the image's DICOM header disagrees with its case."
    )
    withheld = serializers.IntegerField(help_text="Results withheld until a validation's readers finish.")
    failed = serializers.IntegerField()
    oldest = serializers.DateTimeField(
        allow_null=True, help_text="When the oldest delivery that is being tried was created."
    )


class DeliverySerializer(serializers.ModelSerializer):
    case = serializers.UUIDField(
        source="upload.case.uuid", allow_null=True, help_text="The case, if the delivery is to a DICOM node."
    )
    kind = OptionalChoice(
        Delivery.Kind.choices, help_text="The type of DICOM object, if the delivery is to a DICOM node."
    )
    event = serializers.UUIDField(
        source="event.uuid",
        allow_null=True,
        help_text="The event's webhook-id, if the delivery is to a webhook.",
    )

    class Meta:
        model = Delivery
        fields = ["id", "case", "kind", "event", "status", "reason", "tries", "created_at", "done_at"]


class DestinationSerializer(serializers.ModelSerializer):
    deliveries = serializers.SerializerMethodField()
    paused = serializers.BooleanField(read_only=True, help_text="Set it with `pause/` and `resume/`.")

    @extend_schema_field(DeliveryTallySerializer)
    def get_deliveries(self, destination: Any) -> Any:
        return DeliveryTallySerializer(deliveries.tally(destination)).data


class DiscardSerializer(serializers.Serializer):
    states = serializers.MultipleChoiceField(choices=list(deliveries.DISCARDABLE), allow_empty=False)


class DeliveryFilterSerializer(serializers.Serializer):
    status = serializers.ChoiceField(deliveries.LOGGED, required=False)


class DestinationViewSet(viewsets.GenericViewSet):
    permission_classes = [IsAdmin]
    lookup_value_regex = NUMBER_PATTERN
    filter_names: Sequence[str] = ()

    @extend_schema(parameters=[DeliveryFilterSerializer], responses=DeliverySerializer(many=True))
    @action(["GET"], detail=True, url_path="deliveries", url_name="deliveries", filter_names=["status"])
    def log(self, request: Request, pk: str) -> Response:
        """List the deliveries to this DICOM node or webhook, newest first."""
        destination, chosen = self.get_object(), valid(DeliveryFilterSerializer, request.query_params)
        page = self.paginate_queryset(deliveries.log_of(destination, **chosen))
        return self.get_paginated_response(DeliverySerializer(page, many=True).data)

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=True)
    def retry(self, request: Request, pk: str) -> Response:
        """Retry all waiting and failed deliveries immediately."""
        return Response({"count": deliveries.retry(user_of(request), self.get_object())})

    @extend_schema(request=DiscardSerializer, responses=CountSerializer)
    @action(["POST"], detail=True)
    def discard(self, request: Request, pk: str) -> Response:
        """Discard the unsent results or events that are in the given states."""
        destination, states = self.get_object(), valid(DiscardSerializer, request.data)["states"]
        return Response({"count": deliveries.discard(user_of(request), destination, states)})

    def set_paused(self, paused: bool) -> Response:
        deliveries.set_paused(user_of(self.request), destination := self.get_object(), paused)
        return Response(self.get_serializer(destination).data)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def pause(self, request: Request, pk: str) -> Response:
        """Pause sending to this DICOM node or webhook. Its deliveries and pulls wait, and nothing is lost."""
        return self.set_paused(True)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def resume(self, request: Request, pk: str) -> Response:
        """Resume sending to this DICOM node or webhook, after a pause or a restore from backup."""
        return self.set_paused(False)


class PeerSerializer(DestinationSerializer):
    clinicians = UserByName(
        many=True, required=False, help_text="The clinicians who can see this node's images."
    )
    account = UserByName(
        allow_null=True, required=False, help_text="The user whose STOW-RS uploads count as this node's."
    )
    results_to = ByName(
        queryset=Peer.objects.all(),
        allow_null=True,
        required=False,
        help_text="The node that receives the results of this node's images, if not this node itself.",
    )

    class Meta:
        model = Peer
        fields = [
            *("id", "name", "aet", "host", "port", "tls", "sends", "site", "clinicians", "account"),
            *("results_to", "paused", "problem", "last_heard_at", "deliveries"),
        ]


class RemovalSerializer(serializers.Serializer):
    discard = serializers.BooleanField(
        default=False,
        help_text="Confirms that the node's unsent results, log and clinicians' access will be lost.",
    )


class PeerViewSet(DestinationViewSet, viewsets.ModelViewSet):
    """A DICOM node: a PACS or device that may send images, and may be sent results."""

    serializer_class = PeerSerializer
    queryset = Peer.objects.all()
    http_method_names = ["get", "post", "patch", "delete"]

    def perform_update(self, serializer: Any) -> None:
        peer, given = serializer.instance or Peer(), dict(serializer.validated_data)
        clinicians = given.pop("clinicians", list(peer.clinicians.all()) if peer.pk else [])
        for field, value in given.items():
            setattr(peer, field, value)
        serializer.instance = peers.save(user_of(self.request), peer, clinicians)

    perform_create = perform_update

    @extend_schema(parameters=[RemovalSerializer])
    def destroy(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Remove the DICOM node, and keep its images.

        If anything else would be lost, the response is a 409 until you confirm with `discard`.
        """
        peers.remove(user_of(request), self.get_object(), **valid(RemovalSerializer, request.query_params))
        return Response(status=204)

    @extend_schema(request=None, responses={204: None})
    @action(["POST"], detail=True)
    def echo(self, request: Request, pk: str) -> Response:
        """Test the connection to the DICOM node with a C-ECHO. If it fails, a 409 gives the reason."""
        peers.echo(self.get_object())
        return Response(status=204)


class TrafficSerializer(serializers.Serializer):
    sender = serializers.CharField()
    outcome = serializers.ChoiceField(Traffic.Outcome.choices)
    reason = serializers.CharField(allow_blank=True)
    count = serializers.IntegerField(source="total")
    last_at = serializers.DateTimeField(source="last")


class TrafficView(generics.ListAPIView):
    """List what was received by C-STORE and STOW-RS in the last 30 days, by sender and outcome."""

    permission_classes = [IsAdmin]
    serializer_class = TrafficSerializer

    def get_queryset(self) -> QuerySet[Any]:
        return traffic.lately()


class NewPullSerializer(serializers.Serializer):
    peer = ByName(queryset=Peer.objects.all())
    accessions = serializers.ListField(child=serializers.CharField(), default=list)
    date_from = serializers.DateField(default=None)
    date_to = serializers.DateField(default=None)


class PullSerializer(serializers.ModelSerializer):
    peer = serializers.CharField(source="peer.name")
    counts = serializers.SerializerMethodField()

    class Meta:
        model = Pull
        fields = ["id", "peer", "status", "reason", "batch", "counts", "created_at"]

    def get_counts(self, pull: Pull) -> dict[str, int]:
        return pulls.counts(pull)


class PullItemSerializer(serializers.ModelSerializer):
    class Meta:
        model = PullItem
        fields = ["state", "accession", "study_date", "study_uid", "reason"]


class PullViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """Pulls, which retrieve earlier studies from a DICOM node.

    Create a pull, poll it until its status is `done`, check its `items/`, and then call `fetch/`.
    """

    permission_classes = [IsAdmin]
    serializer_class = PullSerializer
    queryset = Pull.objects.select_related("peer")
    lookup_value_regex = NUMBER_PATTERN

    @extend_schema(request=NewPullSerializer, responses={202: PullSerializer})
    def create(self, request: Request) -> Response:
        pull = pulls.start(user_of(request), **valid(NewPullSerializer, request.data))
        return Response(PullSerializer(pull).data, 202)

    def destroy(self, request: Request, pk: str) -> Response:
        """Stop the pull and delete its list of studies. Images that have already been fetched are kept."""
        pulls.discard(user_of(request), self.get_object())
        return Response(status=204)

    @extend_schema(responses=PullItemSerializer(many=True))
    @action(["GET"], detail=True)
    def items(self, request: Request, pk: str) -> Response:
        page = self.paginate_queryset(self.get_object().items.all())
        return self.get_paginated_response(PullItemSerializer(page, many=True).data)

    @extend_schema(request=None, responses={202: PullSerializer})
    @action(["POST"], detail=True)
    def fetch(self, request: Request, pk: str) -> Response:
        """Fetch the studies that were found, as one batch. Calling this again retries those that failed."""
        pulls.fetch(user_of(request), pull := self.get_object())
        return Response(PullSerializer(pull).data, 202)
