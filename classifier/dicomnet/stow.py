"""Parses a STOW-RS request, holding one part in memory at a time, and builds the response."""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from classifier.dicomnet.tables import StoreStatus
from classifier.imaging.sniffing import HEADER_REACH

CHUNK_BYTES = 1 << 20


class Malformed(Exception):
    pass


def parts(read: Callable[[int], bytes], boundary: str, most_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Yield the bytes and size of each part. A part larger than `most_bytes` is truncated to its header."""
    complete: list[tuple[bytes, int]] = []
    part, size, has_ended = io.BytesIO(), 0, False

    def on_part_data(data: bytes, start: int, end: int) -> None:
        nonlocal size
        size += end - start
        if size <= most_bytes:
            part.write(memoryview(data)[start:end])
        else:
            part.truncate(min(part.tell(), HEADER_REACH))

    def on_part_end() -> None:
        nonlocal part, size
        complete.append((part.getvalue(), size))
        part, size = io.BytesIO(), 0

    def on_end() -> None:
        nonlocal has_ended
        has_ended = True

    try:
        parser = MultipartParser(
            boundary, {"on_part_data": on_part_data, "on_part_end": on_part_end, "on_end": on_end}
        )
        while chunk := read(CHUNK_BYTES):
            parser.write(chunk)
            yield from complete
            complete.clear()
    except FormParserError:
        raise Malformed(
            "The body is not multipart, or does not use the boundary in its Content-Type header."
        ) from None
    if not has_ended:  # The parser does not report a truncated body.
        raise Malformed("The body is cut short. Send it again. This will not create duplicates.")


def reply(outcomes: Sequence[tuple[str, str, StoreStatus]]) -> tuple[int, dict[str, Any]]:
    """Return the HTTP status and the DICOM JSON body, given each part's SOP class, UID and status."""

    def item(sop_class: str, sop_uid: str, status: StoreStatus) -> dict[str, Any]:
        uids = {"00081150": sop_class, "00081155": sop_uid}
        named = {tag: {"vr": "UI", **({"Value": [uid]} if uid else {})} for tag, uid in uids.items()}
        return named | ({"00081197": {"vr": "US", "Value": [int(status)]}} if status else {})

    stored = [item(*each) for each in outcomes if not each[2]]
    failed = [item(*each) for each in outcomes if each[2]]
    body = {
        tag: {"vr": "SQ", "Value": items}
        for tag, items in (("00081198", failed), ("00081199", stored))
        if items
    }
    # Use 503 for a temporary failure, because many senders treat 202 as success and would not retry.
    if any(status == StoreStatus.OUT_OF_RESOURCES for _, _, status in outcomes):
        return 503, body
    return (202 if stored else 409) if failed else 200, body
