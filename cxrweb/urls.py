from csp.decorators import csp_update
from django.contrib.auth.decorators import login_required
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.negotiation import DefaultContentNegotiation

from classifier.api.monitoring import PrometheusView
from classifier.api.stow import StowView

# Swagger UI sets inline styles.
api_docs = csp_update({"style-src": ["'self'", "'unsafe-inline'"]})(
    SpectacularSwaggerSplitView.as_view(url_name="api-schema", template_name="api_docs.html")
)

handler404 = "classifier.api.errors.not_found"

urlpatterns = [
    path("", include("classifier.views.urls")),
    path("api/v1/", include("classifier.api.urls")),
    re_path(r"^dicomweb/studies/?$", StowView.as_view(), name="stow"),
    path("metrics", PrometheusView.as_view(), name="prometheus"),
    path(
        "api/schema/",
        SpectacularAPIView.as_view(content_negotiation_class=DefaultContentNegotiation),
        name="api-schema",
    ),
    path("api/docs/", login_required(api_docs), name="api-docs"),
]
