"""Vendors' products."""

from typing import Any

from django.urls import URLPattern

from classifier.models import ModelVersion
from classifier.views.common import Request


def mapping_of(request: Request, version: ModelVersion) -> dict[str, Any]:
    return {}


urlpatterns: list[URLPattern] = []
