import zlib
from typing import NamedTuple


class Room(NamedTuple):
    """One X-ray device: its make and model, and the station name and serial number in its images."""

    device: str
    station: str

    def __str__(self) -> str:
        return f"{self.device} ({self.station})".strip() if self.station else self.device

    @property
    def code(self) -> int:
        """Return the integer that identifies the room in stored arrays."""
        return zlib.crc32(f"{self.device}\n{self.station}".encode())
