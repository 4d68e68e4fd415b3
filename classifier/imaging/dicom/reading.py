"""A DICOM file to a radiograph."""

import io
import zlib
from dataclasses import replace

from pydicom import dcmread, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble

from classifier.imaging import sniffing
from classifier.imaging.colour import from_channels
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.facts import read_facts
from classifier.imaging.dicom.greyscale import from_greyscale
from classifier.imaging.dicom.hold_reasons import hold_reason_in_tags
from classifier.imaging.dicom.samples import PIXEL_KEYWORDS, read_samples
from classifier.imaging.geometry import with_square_pixels
from classifier.imaging.limits import Limits, TooLarge, describe_bytes
from classifier.imaging.radiograph import Damaged, Radiograph, Unreadable

_HEADER_BYTES = 2**20
_MOST_READS = 200_000


def read_dicom(data: bytes, limits: Limits) -> Radiograph:
    if reason := sniffing.dicom_without_film(data):
        raise Unreadable(reason)
    dataset = _parse(data, limits)
    if not any(keyword in dataset for keyword in PIXEL_KEYWORDS):
        # pydicom gives an empty data set for a compressed file that ends too soon.
        raise Damaged("The DICOM file holds no picture, or is cut short before the picture's end.")
    samples = read_samples(dataset, limits)
    picture = from_channels(samples) if samples.ndim == 3 else from_greyscale(samples, dataset)
    return replace(
        picture,
        pixels=with_square_pixels(picture.pixels, _pixel_aspect_ratio(dataset), limits),
        facts=read_facts(dataset),
        hold_reason=hold_reason_in_tags(dataset) or picture.hold_reason,
    )


class _BoundedFile(io.BytesIO):
    """Stops pydicom from taking minutes over megabytes of zeros, which parse as millions of empty tags."""

    reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads += 1
        if self.reads > _MOST_READS:
            return b""
        return super().read(size)


def _parse(data: bytes, limits: Limits) -> Dataset:
    file = _BoundedFile(data.removeprefix(b"DICM") if data[128:132] != b"DICM" else data)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag.group != 2)
    if tags.text(meta, "TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        dataset = read_dataset(_BoundedFile(_inflate(file.read(), limits)), False, True)
        dataset.file_meta = FileMetaDataset(meta)
        return dataset
    file.seek(0)
    dataset = dcmread(file, force=True)
    if not tags.text(dataset.file_meta, "TransferSyntaxUID"):
        is_little_endian = dataset.original_encoding[1]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        )
    return dataset


def _inflate(deflated: bytes, limits: Limits) -> bytes:
    """pydicom would inflate without a bound."""
    most = limits.film_bytes + _HEADER_BYTES
    inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, most)
    if len(inflated) == most:
        raise TooLarge(
            f"Unpacked, the file is larger than the limit of {describe_bytes(limits.film_bytes)} a film."
        )
    return inflated


def _pixel_aspect_ratio(dataset: Dataset) -> float:
    measures = tags.frame_group(dataset, "PixelMeasuresSequence")
    for holder, keyword in (
        (measures, "PixelSpacing"),
        (tags.frame_group(dataset, "FramePixelDataPropertiesSequence"), "ImagerPixelSpacing"),
        (dataset, "NominalScannedPixelSpacing"),
        (dataset, "PixelAspectRatio"),
    ):
        spacing = tags.numbers(holder, keyword)
        if len(spacing) == 2 and min(spacing) > 0:
            return spacing[0] / spacing[1]
    return 1
