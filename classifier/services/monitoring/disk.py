"""Free space on the disk that holds this machine's data folder."""

import shutil
from dataclasses import dataclass

from django.conf import settings

# The limit is the smaller of a fixed size and a fraction of the disk, which suits disks of any size.
LOW_BYTES, LOW_SHARE = 10_000_000_000, 0.1


@dataclass(frozen=True)
class Space:
    free: int
    total: int

    @property
    def is_low(self) -> bool:
        return self.free < min(LOW_BYTES, LOW_SHARE * self.total)

    def __str__(self) -> str:
        return f"{self.free / 1e9:,.1f} GB free of {self.total / 1e9:,.1f} GB"


def space() -> Space:
    usage = shutil.disk_usage(settings.DATA_DIR)
    return Space(usage.free, usage.total)
