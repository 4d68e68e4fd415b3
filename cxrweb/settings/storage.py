"""The database, the file store and the limits on uploads."""

from typing import Any

from classifier.imaging.limits import Limits
from cxrweb.settings.base import DATA_DIR, MEGA, env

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
        # secure_delete overwrites deleted rows, so that an erased case cannot be recovered from the file.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
    }
else:
    database.setdefault("OPTIONS", {}).setdefault("connect_timeout", 5)
DATABASES = {"default": {**database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

# Files

files: dict[str, Any]
if bucket := env.str("CXRWEB_S3_BUCKET", ""):
    from botocore.config import Config  # botocore is large, so import it only when a bucket is configured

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
                # Some S3-compatible stores reject checksum trailers. CXRweb records the SHA-256 of each
                # original image itself.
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

# Uploads

LIMITS = Limits(
    film_bytes=env.int("CXRWEB_MAX_FILM_MB", Limits.film_bytes // MEGA) * MEGA,
    film_pixels=env.int("CXRWEB_MAX_FILM_MEGAPIXELS", Limits.film_pixels // MEGA) * MEGA,
    archive_files=env.int("CXRWEB_MAX_ARCHIVE_FILES", Limits.archive_files),
    archive_bytes=env.int("CXRWEB_MAX_ARCHIVE_MB", Limits.archive_bytes // MEGA) * MEGA,
)
PICTURE_CACHE_BYTES = env.int("CXRWEB_PICTURE_CACHE_MB", 5000) * MEGA
DATA_UPLOAD_MAX_NUMBER_FILES = 500
# Keep an image of ordinary size in memory. The web server has already buffered the request on disk, so a
# lower limit would write the image to disk a second time.
FILE_UPLOAD_MAX_MEMORY_SIZE = 32 * MEGA
FILE_UPLOAD_HANDLERS = [
    "cxrweb.uploads.SmallFileUploadHandler",
    "cxrweb.uploads.NamelessFileUploadHandler",
]
