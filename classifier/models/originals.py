import re
from uuid import UUID, uuid4

from django.db import models
from django.utils import timezone

SHORT_ID = re.compile(r"[0-9a-f]{4,32}")


def is_short_id(text: str) -> bool:
    return bool(SHORT_ID.fullmatch(text.lower().replace("-", "")))


def id_range(start: str) -> tuple[UUID, UUID]:
    """Return the lowest and the highest UUID that begin with these hex digits."""
    digits = start.replace("-", "")
    return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))


class Original(models.Model):
    """A file exactly as it was received. URLs and storage keys identify it only by `uuid`."""

    uuid = models.UUIDField(default=uuid4, unique=True, editable=False)
    sha256 = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    # A hash of the decoded pixels. It is empty until a worker has decoded the file.
    pixel_hash = models.CharField(max_length=64, blank=True, db_index=True)
    original_removed = models.BooleanField(default=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.uuid.hex[:8]

    @property
    def folder(self) -> str:
        return f"cases/{self.uuid.hex[:2]}/{self.uuid}"

    @property
    def original_key(self) -> str:
        return f"{self.folder}/original"


class Copy(Original):
    """Another file that holds the same image as a case.

    Its id, which its sender was given, finds that case.
    """

    case = models.ForeignKey("Case", models.CASCADE, related_name="copies")
