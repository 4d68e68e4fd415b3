"""The STOW-RS endpoint, which receives images from a PACS over DICOMweb."""

from typing import Any

from django.conf import settings
from django.http import JsonResponse
from django.utils.http import parse_header_parameters
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.views import APIView

from classifier.api.base import user_of
from classifier.dicomnet import stow
from classifier.models import Peer, Traffic
from classifier.services.integrations import receiving, traffic

WRONG_TYPE = 'Send the request as multipart/related; type="application/dicom".'
ENCODINGS = ("gzip", "deflate", "br", "zstd", "compress")


@extend_schema(exclude=True)
class StowView(APIView):
    def post(self, request: Request) -> Any:
        user, limits = user_of(request), settings.LIMITS
        peer = Peer.objects.filter(account=user).first()
        kind, parameters = parse_header_parameters(request.content_type)
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        is_dicom = parameters.get("type", "application/dicom").lower() == "application/dicom"
        if kind != "multipart/related" or not is_dicom or encoding != "identity":
            named = f"the {encoding} content encoding" if encoding in ENCODINGS else "a content encoding"
            advice = WRONG_TYPE if encoding == "identity" else f"Send the request without {named}."
            traffic.count(receiving.sender_name(peer, user), Traffic.Outcome.REFUSED, advice)
            raise exceptions.UnsupportedMediaType(kind, advice)
        outcomes: list[Any] = []
        try:
            for data, size in stow.parts(
                request._request.read, parameters.get("boundary", "-"), limits.film_bytes
            ):
                if len(outcomes) == limits.archive_files:
                    raise stow.Malformed(f"A request may hold {limits.archive_files:,} objects.")
                found, status, _ = receiving.receive(peer, user, data, size)
                outcomes.append((found.sop_class, found.sop_uid, status))
            if not outcomes:
                raise stow.Malformed("The body holds no object.")
        except stow.Malformed as error:
            traffic.count(receiving.sender_name(peer, user), Traffic.Outcome.REFUSED, str(error))
            raise exceptions.ParseError(str(error)) from error
        http_status, body = stow.reply(outcomes)
        return JsonResponse(body, status=http_status, content_type="application/dicom+json")
