"""DICOM peers, their traffic and look backs. All of it is for admins."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import generics, mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from classifier.api.base import NUMBER_PATTERN, ByName, IsAdmin, UserByName, user_of, valid
from classifier.api.case_serializers import CountSerializer
from classifier.models import Delivery, Peer, Pull, PullItem, Traffic
from classifier.services.integrations import deliveries, peers, pulls, traffic


class DeliveryTallySerializer(serializers.Serializer):
    done = serializers.IntegerField()
    waiting = serializers.IntegerField()
    withheld = serializers.IntegerField(help_text="Until a validation's readers have finished.")
    failed = serializers.IntegerField()
    oldest = serializers.DateTimeField(allow_null=True, help_text="Of those that wait.")


class DeliverySerializer(serializers.ModelSerializer):
    case = serializers.UUIDField(source="case.uuid", allow_null=True, help_text="For a peer.")
    event = serializers.UUIDField(
        source="event.uuid", allow_null=True, help_text="For a webhook: its webhook-id."
    )

    class Meta:
        model = Delivery
        fields = ["id", "case", "event", "status", "reason", "tries", "created_at", "done_at"]


class DestinationSerializer(serializers.ModelSerializer):
    deliveries = serializers.SerializerMethodField()

    @extend_schema_field(DeliveryTallySerializer)
    def get_deliveries(self, destination: Any) -> Any:
        return DeliveryTallySerializer(deliveries.tally(destination)).data


class DestinationViewSet(viewsets.GenericViewSet):
    permission_classes = [IsAdmin]
    lookup_value_regex = NUMBER_PATTERN

    @extend_schema(responses=DeliverySerializer(many=True))
    @action(["GET"], detail=True, url_path="deliveries", url_name="deliveries")
    def log(self, request: Request, pk: str) -> Response:
        """What has gone to it, or is to, newest first."""
        page = self.paginate_queryset(deliveries.log_of(self.get_object()))
        return self.get_paginated_response(DeliverySerializer(page, many=True).data)

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=True)
    def retry(self, request: Request, pk: str) -> Response:
        """Tries all that waits or has failed again, at once."""
        return Response({"count": deliveries.retry(user_of(request), self.get_object())})


class PeerSerializer(DestinationSerializer):
    clinicians = UserByName(many=True, required=False, help_text="Who sees its films.")
    account = UserByName(
        allow_null=True, required=False, help_text="Whose STOW-RS films count as this peer's."
    )

    class Meta:
        model = Peer
        fields = [
            *("id", "name", "aet", "host", "port", "tls", "sends", "site", "clinicians", "account"),
            *("problem", "last_heard_at", "deliveries"),
        ]


class PeerViewSet(DestinationViewSet, viewsets.ModelViewSet):
    """A PACS or device that may send films, and may be sent results."""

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

    def perform_destroy(self, instance: Peer) -> None:
        peers.remove(user_of(self.request), instance)

    @extend_schema(request=None, responses={204: None})
    @action(["POST"], detail=True)
    def echo(self, request: Request, pk: str) -> Response:
        """C-ECHO. A 409 says why it failed."""
        peers.echo(self.get_object())
        return Response(status=204)


class TrafficSerializer(serializers.Serializer):
    sender = serializers.CharField()
    outcome = serializers.ChoiceField(Traffic.Outcome.choices)
    reason = serializers.CharField(allow_blank=True)
    count = serializers.IntegerField(source="total")
    last_at = serializers.DateTimeField(source="last")


class TrafficView(generics.ListAPIView):
    """What came by C-STORE and STOW-RS in the last 30 days, and what became of it."""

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
        fields = ["id", "peer", "status", "batch", "counts", "created_at"]

    def get_counts(self, pull: Pull) -> dict[str, int]:
        return pulls.counts(pull)


class PullItemSerializer(serializers.ModelSerializer):
    class Meta:
        model = PullItem
        fields = ["state", "accession", "study_date", "study_uid", "reason"]


class PullViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    """Looking back. Poll a new one until it is `done`, look at its items, then have it fetched."""

    permission_classes = [IsAdmin]
    serializer_class = PullSerializer
    queryset = Pull.objects.select_related("peer")
    lookup_value_regex = NUMBER_PATTERN

    @extend_schema(request=NewPullSerializer, responses={202: PullSerializer})
    def create(self, request: Request) -> Response:
        pull = pulls.start(user_of(request), **valid(NewPullSerializer, request.data))
        return Response(PullSerializer(pull).data, 202)

    def destroy(self, request: Request, pk: str) -> Response:
        """Stops it, and forgets its list. Films that have come stay."""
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
        """Fetches what was found, as a batch. Later, it tries what has failed again."""
        pulls.fetch(user_of(request), pull := self.get_object())
        return Response(PullSerializer(pull).data, 202)
