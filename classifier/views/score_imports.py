"""Correcting and removing imported scores."""

from typing import Any

from django.urls import URLPattern

from classifier.models import ModelVersion
from classifier.views.common import Request


def changes_to(request: Request, version: ModelVersion) -> dict[str, Any]:
    return {}


urlpatterns: list[URLPattern] = []
