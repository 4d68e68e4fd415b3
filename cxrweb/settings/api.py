"""The REST API, its tokens and its OpenAPI schema."""

from classifier.labels import DISCLAIMER

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "classifier.api.tokens.ScopedTokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "classifier.api.negotiation.AnyAccept",
    "DEFAULT_PAGINATION_CLASS": "classifier.api.base.Pages",
    "DEFAULT_SCHEMA_CLASS": "classifier.api.schema.SchemaWithErrors",
    "EXCEPTION_HANDLER": "classifier.api.errors.explain",
    "URL_FORMAT_OVERRIDE": None,
}
KNOX_TOKEN_MODEL = "classifier.ApiToken"
REST_KNOX = {"TOKEN_TTL": None}
SPECTACULAR_SETTINGS = {
    "TITLE": "CXRweb API",
    "DESCRIPTION": f"Upload chest X-rays, confirm their labels and measure the model. {DISCLAIMER}",
    "VERSION": "1",
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "ENUM_NAME_OVERRIDES": {
        "Answer": "classifier.models.Label",
        "Label": "classifier.labels.LABELS",
        "StatusEnum": "classifier.models.Status",
        "JobStatus": "classifier.models.JobStatus",
        "KindEnum": "classifier.api.case_serializers.READ_KINDS",
        "DeliveryStatus": "classifier.models.Delivery.Status",
        "DeliveryKind": "classifier.models.Delivery.Kind",
        "ReportRowOutcome": "classifier.services.labels.report_import.RowOutcome",
        "AlertKind": "classifier.models.Alert.Kind",
    },
    # Deep linking puts links inside buttons, which confuses screen readers.
    "SWAGGER_UI_SETTINGS": {"deepLinking": False},
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}
