"""Parses a DICOM file into a dataset. No pixels are decoded here, so the web process may call it."""

import io
import zlib
from collections.abc import Callable

from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.tag import BaseTag

from classifier.imaging.dicom import tags
from classifier.imaging.limits import Limits, TooLarge, describe_bytes

_HEADER_BYTES = 2**20
_MOST_READS = 200_000
_PIXEL_GROUP = 0x7FE0

StopAt = Callable[[BaseTag, str | None, int], bool]


def parse(data: bytes, limits: Limits) -> Dataset:
    def inflate(deflated: bytes) -> bytes:
        most = limits.film_bytes + _HEADER_BYTES
        if len(inflated := _inflate(deflated, most)) == most:
            raise TooLarge(
                "When decompressed, the file is larger than the limit of "
                f"{describe_bytes(limits.film_bytes)} per image."
            )
        return inflated

    return _parse(data, inflate, None)


def parse_header(data: bytes) -> Dataset:
    """Return the tags that come before the pixel data."""
    return _parse(
        data, lambda deflated: _inflate(deflated, _HEADER_BYTES), lambda tag, *_: tag.group >= _PIXEL_GROUP
    )


class _BoundedFile(io.BytesIO):
    """A file that reports its end after a fixed number of reads.

    Without this limit, pydicom would spend minutes parsing megabytes of zeros as millions of empty tags.
    """

    reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads += 1
        if self.reads > _MOST_READS:
            return b""
        return super().read(size)


def _parse(data: bytes, inflate: Callable[[bytes], bytes], stop_at: StopAt | None) -> Dataset:
    file = _BoundedFile(data.removeprefix(b"DICM") if data[128:132] != b"DICM" else data)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag.group != 2)
    if tags.text(meta, "TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        dataset = read_dataset(_BoundedFile(inflate(file.read())), False, True, stop_when=stop_at)
        dataset.file_meta = FileMetaDataset(meta)
        return dataset
    file.seek(0)
    dataset = read_partial(file, stop_at, force=True)
    if not tags.text(dataset.file_meta, "TransferSyntaxUID"):
        is_little_endian = dataset.original_encoding[1]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        )
    return dataset


def _inflate(deflated: bytes, most: int) -> bytes:
    """Decompress at most `most` bytes. pydicom's own decompression has no size limit."""
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, most)
