import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Convert boto3 errors to OSError, so that callers can handle bucket and disk failures alike."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        code = error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
        if code == "NoSuchKey":
            raise FileNotFoundError from error
        raise OSError(errno.EIO, code) from error


class _Download(File):
    def read(self, size: int = -1) -> bytes:
        with _as_os_errors():
            return self.file.read(size if size >= 0 else None)  # type: ignore[union-attr,arg-type]


class BucketStorage(S3Storage):
    """S3 storage that streams each file in a single request.

    The base class would copy each file into memory through a thread pool.
    """

    def _open(self, name: str, mode: str = "rb") -> File:
        with _as_os_errors():
            return _Download(self.bucket.Object(name).get()["Body"], name)

    def _save(self, name: str, content: Any) -> str:
        content.seek(0)
        with _as_os_errors():
            self.bucket.Object(name).put(Body=content.file)
        return name

    def exists(self, name: str) -> bool:
        with _as_os_errors():
            return super().exists(name)

    def delete_all(self, name: str) -> None:
        """Delete every object whose key starts with `name`, including all of its earlier versions.

        In a bucket with versioning, an ordinary delete would only hide the objects.
        """
        with _as_os_errors():
            for stored in self.bucket.objects.filter(Prefix=name):
                stored.delete()
            try:
                for version in self.bucket.object_versions.filter(Prefix=name):
                    version.delete()
            except ClientError as error:
                # A store that does not support versioning replies with NotImplemented.
                if error.response["Error"]["Code"] != "NotImplemented":
                    raise
