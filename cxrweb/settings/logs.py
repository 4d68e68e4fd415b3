"""Logging, which writes one JSON object per line to standard error."""

from cxrweb.settings.base import env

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
