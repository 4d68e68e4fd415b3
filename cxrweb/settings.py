"""The one settings file. Every variable is described in docs/configuration.md."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from platformdirs import user_data_path

from classifier.imaging.limits import Limits
from classifier.labels import DISCLAIMER
from cxrweb.group_names import parse_group_names
from cxrweb.secret import stored_secret
from cxrweb.trust import use_system_authorities

use_system_authorities()

env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parent
# The wheel holds templates/ and static/ inside the package; a checkout has them beside it.
ASSET_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

DATA_DIR = Path(env.str("CXRWEB_DATA_DIR", "") or user_data_path("cxrweb", False)).expanduser().resolve()
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
# The folder may have been there before, and open to all. SQLite gives its other files the same mode.
for name in ("cxrweb.sqlite3", "broker.sqlite3"):
    (DATA_DIR / name).touch(mode=0o600)
    for file in DATA_DIR.glob(f"{name}*"):
        with suppress(FileNotFoundError, PermissionError):
            file.chmod(0o600)
BUNDLE_CACHE_DIR = DATA_DIR / "cache" / "bundles"
IMAGENET_CACHE_DIR = DATA_DIR / "cache" / "imagenet"
IMAGENET_SOURCE_DIR = Path(folder).expanduser() if (folder := env.str("CXRWEB_IMAGENET_DIR", "")) else None

SECRET_KEY = env.str("CXRWEB_SECRET_KEY", "") or stored_secret(DATA_DIR / "secret_key")
DEBUG = False
TIME_ZONE = env.str("CXRWEB_TIME_ZONE", "UTC")
USE_I18N = False
USE_TZ = True
LANGUAGE_CODE = "en-gb"

# Addresses and HTTPS

PUBLIC_URL = env.str("CXRWEB_URL", "").rstrip("/")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("CXRWEB_ALLOWED_HOSTS", default=[])]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
HTTPS = PUBLIC_URL.startswith("https://")
TRUSTED_PROXY = env.str("CXRWEB_TRUSTED_PROXY", "127.0.0.1") if HTTPS else None
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = HTTPS
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = HTTPS
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if HTTPS else 0
# Health checks and Prometheus call the web server directly, without passing through the HTTPS proxy.
SECURE_REDIRECT_EXEMPT = ["^healthz$", "^readyz$", "^metrics$"]
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
        "object-src": ["'none'"],
    }
}

# Django

INSTALLED_APPS = [
    "classifier",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "csp",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "knox",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "cxrweb.middleware.SignInRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "cxrweb.middleware.no_store",
    "cxrweb.middleware.GoneMiddleware",
    "cxrweb.middleware.OutageMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "cxrweb.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSET_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["classifier.views.template_tags", "django.contrib.humanize.templatetags.humanize"],
        },
    }
]
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSET_DIR / "static"]
# Served from where they are installed, so that there is no collectstatic step.
WHITENOISE_USE_FINDERS = True

# The database

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
database: dict[str, Any]
if database_url := env.str("DATABASE_URL", ""):
    database = env.db_url_config(database_url)
else:
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "cxrweb.sqlite3"}
if database["ENGINE"].endswith("sqlite3"):
    database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        # secure_delete overwrites what an erased case leaves in the file.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
    }
else:
    database.setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
DATABASES = {"default": {**database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

# Files

files: dict[str, Any]
if bucket := env.str("CXRWEB_S3_BUCKET", ""):
    from botocore.config import Config  # too large to load on a site without a bucket

    files = {
        "BACKEND": "cxrweb.storage.s3.BucketStorage",
        "OPTIONS": {
            "bucket_name": bucket,
            "endpoint_url": env.str("CXRWEB_S3_ENDPOINT", "") or None,
            "region_name": env.str("AWS_REGION", "") or None,  # boto3 reads only AWS_DEFAULT_REGION
            "client_config": Config(
                connect_timeout=3,
                read_timeout=20,
                retries={"max_attempts": 1},
                # Some stores refuse checksum trailers, and originals have their own SHA-256.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        },
    }
else:
    files = {"BACKEND": "cxrweb.storage.disk.DiskStorage", "OPTIONS": {"location": DATA_DIR / "files"}}
STORAGES = {
    "default": files,
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

MEGA = 1_000_000
LIMITS = Limits(
    film_bytes=env.int("CXRWEB_MAX_FILM_MB", Limits.film_bytes // MEGA) * MEGA,
    film_pixels=env.int("CXRWEB_MAX_FILM_MEGAPIXELS", Limits.film_pixels // MEGA) * MEGA,
    archive_files=env.int("CXRWEB_MAX_ARCHIVE_FILES", Limits.archive_files),
    archive_bytes=env.int("CXRWEB_MAX_ARCHIVE_MB", Limits.archive_bytes // MEGA) * MEGA,
)
PICTURE_CACHE_BYTES = env.int("CXRWEB_PICTURE_CACHE_MB", 5000) * MEGA
DATA_UPLOAD_MAX_NUMBER_FILES = 500
# The web server has spooled the request already, so an ordinary film is not written out a second time.
FILE_UPLOAD_MAX_MEMORY_SIZE = 32 * MEGA
FILE_UPLOAD_HANDLERS = [
    "cxrweb.uploads.SmallFileUploadHandler",
    "cxrweb.uploads.NamelessFileUploadHandler",
]

# Accounts

AUTH_USER_MODEL = "classifier.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
VALIDATORS = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{VALIDATORS}.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": f"{VALIDATORS}.CommonPasswordValidator"},
    {"NAME": f"{VALIDATORS}.NumericPasswordValidator"},
    {"NAME": f"{VALIDATORS}.UserAttributeSimilarityValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
CSRF_FAILURE_VIEW = "cxrweb.middleware.csrf_failure"
SESSION_COOKIE_AGE = 12 * 3600
# By name and address together: a hospital sits behind one address.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "classifier.services.site.accounts.lockout_name"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"

OIDC_ISSUER = env.str("CXRWEB_OIDC_ISSUER", "").rstrip("/")
OIDC_NAME = env.str("CXRWEB_OIDC_NAME", "") or "your hospital account"
OIDC_GROUPS_CLAIM = env.str("CXRWEB_OIDC_GROUPS_CLAIM", "") or "groups"
# The highest role comes first.
OIDC_GROUPS = {
    role: parse_group_names(env.str(f"CXRWEB_OIDC_{role.upper()}_GROUPS", ""))
    for role in ("admin", "reviewer", "clinician")
}
# How long the API tokens of a single sign-on account work after its latest sign-in.
OIDC_TOKEN_PERIOD = timedelta(days=float(env.str("CXRWEB_OIDC_TOKEN_DAYS", "") or 7))
if OIDC_ISSUER:
    INSTALLED_APPS += [
        *("allauth", "allauth.account", "allauth.socialaccount"),
        "allauth.socialaccount.providers.openid_connect",
    ]
    MIDDLEWARE.append("allauth.account.middleware.AccountMiddleware")
    ACCOUNT_USER_MODEL_EMAIL_FIELD = None
    SOCIALACCOUNT_ADAPTER = "classifier.views.oidc_adapter.Adapter"
    provider = {
        "provider_id": "sso",
        "client_id": env.str("CXRWEB_OIDC_CLIENT_ID"),
        "secret": env.str("CXRWEB_OIDC_CLIENT_SECRET", ""),
        "settings": {
            "server_url": OIDC_ISSUER,
            "oauth_pkce_enabled": True,
            "scope": ["openid", *(env.str("CXRWEB_OIDC_SCOPES", "") or "profile").split()],
        },
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [provider]}}

# The API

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
    "SWAGGER_UI_SETTINGS": {"deepLinking": False},  # its links nest in buttons, which confuses screen readers
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

# The queue. A worker that has been silent for one lease is taken for dead.

LEASE = timedelta(seconds=env.int("CXRWEB_LEASE_SECONDS", 30))
HEARTBEAT = LEASE / 15
SWEEP_INTERVAL = LEASE / 10
SCORING_TURN = LEASE / 2
SCORING_TIME_LIMIT = LEASE * 10
# Zero lets the machine's cores and memory decide.
WORKER_PROCESSES, WEB_PROCESSES = (
    int(env.str(f"CXRWEB_{part}_PROCESSES", "") or 0) for part in ("WORKER", "WEB")
)

# What a shadow model's process may use, and how many of those processes a worker keeps at once.
SHADOW_SECONDS = env.float("CXRWEB_SHADOW_SECONDS", 60)
SHADOW_MEMORY_BYTES = env.int("CXRWEB_SHADOW_MEMORY_MB", 4000) * MEGA
SHADOW_PROCESSES = max(1, env.int("CXRWEB_SHADOW_PROCESSES", 4))

REDIS_URL = env.str("REDIS_URL", "")
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if REDIS_URL:
    CELERY_BROKER_URL = REDIS_URL
    if REDIS_URL.startswith("rediss://") and "ssl_cert_reqs=" not in REDIS_URL:  # kombu would trust anyone
        CELERY_BROKER_URL += f"{'&' if '?' in REDIS_URL else '?'}ssl_cert_reqs=required"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "socket_timeout": 2,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
        # An acknowledgement that finds Redis gone never frees its prefetch slot, and the worker then waits
        # for ever. Wake-ups need no redelivery, so they are acknowledged without telling Redis.
        "ack_emulation": False,
    }
else:
    # Not "sqla+sqlite": a prefix would choose kombu's own transport over the one named here.
    CELERY_BROKER_URL = f"sqlite:///{DATA_DIR / 'broker.sqlite3'}"
    CELERY_BROKER_TRANSPORT = "cxrweb.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_TASK_ACKS_LATE = True
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_POOL_START_METHOD = "spawn"
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_PROC_ALIVE_TIMEOUT = SCORING_TIME_LIMIT.total_seconds()
CELERY_DB_REUSE_MAX = 1000

# DICOM

DICOM_PORT = int(env.str("CXRWEB_DICOM_PORT", "") or 0)
DICOM_AET = env.str("CXRWEB_DICOM_AET", "").strip() or "CXRWEB"
DICOM_HOST = env.str("CXRWEB_DICOM_HOST", "") or "127.0.0.1"
DICOM_TLS_CERT, DICOM_TLS_KEY, DICOM_TLS_CA = (
    env.str(f"CXRWEB_DICOM_TLS_{n}", "") for n in ("CERT", "KEY", "CA")
)
DICOM_IDLE = 2 * LEASE
MOVE_TIME_LIMIT = max(20 * LEASE, timedelta(minutes=10))
PULL_PAUSE = timedelta(seconds=env.float("CXRWEB_PULL_PAUSE_SECONDS", 0.5))

# HL7

HL7_PORT = int(env.str("CXRWEB_HL7_PORT", "") or 0)
HL7_HOST = env.str("CXRWEB_HL7_HOST", "") or "127.0.0.1"
HL7_SENDERS = env.str("CXRWEB_HL7_SENDERS", "").replace(",", " ").split() or ["127.0.0.0/8", "::1"]
HL7_TLS_CERT, HL7_TLS_KEY, HL7_TLS_CA = (env.str(f"CXRWEB_HL7_TLS_{n}", "") for n in ("CERT", "KEY", "CA"))

# Alerts by email

SMTP_URL = env.str("CXRWEB_SMTP_URL", "")
ALERT_EMAILS = [address.strip() for address in env.list("CXRWEB_ALERT_EMAILS", default=[])]
DEFAULT_FROM_EMAIL = (
    env.str("CXRWEB_EMAIL_FROM", "") or f"cxrweb@{urlsplit(PUBLIC_URL).hostname or 'localhost'}"
)
EMAIL_TIMEOUT = 10
if SMTP_URL:
    vars().update(env.email_url_config(SMTP_URL))

# Logs

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "cxrweb.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "classifier": {"level": env.str("CXRWEB_LOG_LEVEL", "WARNING").upper()},
        "django": {"level": "ERROR"},
        "python_multipart": {"level": "CRITICAL"},
        "waitress.queue": {"level": "ERROR"},
    },
}
