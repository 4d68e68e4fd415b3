"""Splitting of a byte stream into Minimal Lower Layer Protocol (MLLP) frames."""

import re
from collections.abc import Iterator
from typing import NamedTuple

START, END = b"\x0b", b"\x1c\r"
_BETWEEN_FRAMES = b"\r\n\0 \t"
# A start byte begins a new frame only before "MSH", because word processors use that byte as a line break.
_BOUNDARY = re.compile(rb"\x1c[\r\n]|\x0bMSH[|^#!*$]")
_LONGEST_BOUNDARY = 5
_KEPT_OF_OVERSIZED = 8192


class NotMllp(Exception):
    """Raised when the sender writes data outside an MLLP frame."""


class Frame(NamedTuple):
    data: bytes
    is_too_large: bool = False
    """Whether the message exceeded the size limit, in which case `data` holds only its start."""


def framed(message: bytes) -> bytes:
    return START + message + END


class FrameReader:
    """Splits a byte stream into MLLP frames in linear time, buffering little more than `most_bytes`."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._buffer = bytearray()
        self._searched = 0
        self._is_skipping = False
        self.is_inside_frame = False

    def feed(self, data: bytes) -> Iterator[Frame]:
        """Yield the frames that this data completes, and an oversized one as soon as it passes the limit."""
        self._buffer += data
        while self.is_inside_frame or self._start():
            if not (boundary := _BOUNDARY.search(self._buffer, self._searched)):
                yield from self._wait_for_more()
                return
            size, is_complete = boundary.start(), boundary[0][:1] != START
            frame = self._frame(size) if is_complete and not self._is_skipping else None
            del self._buffer[: size + len(END) * is_complete]
            self.is_inside_frame = self._is_skipping = False
            if frame:
                yield frame

    def _start(self) -> bool:
        while self._buffer and self._buffer[0] in _BETWEEN_FRAMES:
            del self._buffer[0]
        if not self._buffer:
            return False
        if not self._buffer.startswith(START):
            raise NotMllp
        del self._buffer[0]
        self.is_inside_frame, self._searched = True, 0
        return True

    def _frame(self, size: int) -> Frame:
        is_too_large = size > self._most_bytes
        return Frame(
            bytes(self._buffer[: min(size, _KEPT_OF_OVERSIZED) if is_too_large else size]), is_too_large
        )

    def _wait_for_more(self) -> Iterator[Frame]:
        if not self._is_skipping and len(self._buffer) > self._most_bytes + _LONGEST_BOUNDARY:
            self._is_skipping = True
            yield self._frame(len(self._buffer))
        if self._is_skipping:
            del self._buffer[:-_LONGEST_BOUNDARY]
        self._searched = max(0, len(self._buffer) - _LONGEST_BOUNDARY)
