"""Downloads, verifies and caches VGG16's ImageNet weights, which are not shipped with CXRweb."""

import hashlib
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from classifier.network.vgg import CONVOLUTIONS, Weights

REPOSITORY = "timm/vgg16.tv_in1k"
REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
HUB_FILE = "model.safetensors"
CACHED_FILE = "vgg16-imagenet-convolutions.bin"
# Only this many bytes are needed, because the convolutions are the first tensors in the file. That avoids
# nine tenths of the download.
LENGTH = 58_858_752
SHA256 = "d649de3c8126095cbd4ddf98051ee4c6eb54127548e4623473d5a202c46418fe"
TORCHVISION_INDICES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
CHUNK = 1 << 20

REMEDY = (
    f"Let this machine reach huggingface.co and *.hf.co, or put https://huggingface.co/{REPOSITORY}/resolve/"
    f"{REVISION}/{HUB_FILE} in a folder and name that folder in CXRWEB_IMAGENET_DIR."
)


class WeightsUnavailable(Exception):
    """The ImageNet weights cannot be obtained. The message says how to fix that."""


def ensure_imagenet(cache_dir: Path, source_dir: Path | None = None) -> Path:
    """Return the path of the verified, cached weights, fetching them first if necessary.

    They are copied from `source_dir` if it is given, and downloaded otherwise.
    """
    cached = cache_dir / CACHED_FILE
    try:
        cache_dir.mkdir(parents=True, exist_ok=True)
        with FileLock(cached.with_suffix(".lock")):
            if cached.is_file() and _intact(cached.read_bytes()):
                return cached
            data = _download() if source_dir is None else _copy(source_dir)
            if not _intact(data):
                raise WeightsUnavailable(
                    f"The ImageNet weights are damaged or belong to another model. {REMEDY}"
                )
            partial = cached.with_suffix(".partial")
            partial.write_bytes(data)
            partial.replace(cached)
    except OSError as error:
        raise WeightsUnavailable(
            f"The ImageNet weights could not be stored ({error.strerror}). "
            "Check the free space and permissions of the data folder and of CXRWEB_IMAGENET_DIR."
        ) from error
    return cached


def read_imagenet(cached: Path) -> Weights:
    values = np.fromfile(cached, "<f4")
    inputs = [3, *(layer.filters for layer in CONVOLUTIONS[:-1])]
    layers = zip(map(str, TORCHVISION_INDICES), CONVOLUTIONS, inputs, strict=True)
    weights, start = {}, 0
    # safetensors stores tensors in the alphabetical order of their names: features.10 before features.2.
    for _, layer, channels in sorted(layers, key=lambda entry: entry[0]):
        middle = start + layer.filters
        end = middle + layer.filters * channels * 9
        weights[f"{layer.name}/bias"] = values[start:middle]
        kernel = values[middle:end].reshape(layer.filters, channels, 3, 3)
        weights[f"{layer.name}/kernel"] = kernel.transpose(2, 3, 1, 0)
        start = end
    return weights


def _intact(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == SHA256


def _copy(folder: Path) -> bytes:
    if (folder / CACHED_FILE).is_file():
        return (folder / CACHED_FILE).read_bytes()
    if not (folder / HUB_FILE).is_file():
        raise WeightsUnavailable(f"The weights folder holds neither {HUB_FILE} nor {CACHED_FILE}. {REMEDY}")
    with (folder / HUB_FILE).open("rb") as file:
        return _read_convolutions(file)


def _download() -> bytes:
    from huggingface_hub import HfFileSystem  # Imported here because it is slow and rarely needed.

    try:
        with HfFileSystem().open(f"{REPOSITORY}@{REVISION}/{HUB_FILE}", "rb", block_size=8 * CHUNK) as file:
            return _read_convolutions(file)
    except Exception as error:  # The client does not wrap the errors of its HTTP library.
        cause = type(error).__name__
        raise WeightsUnavailable(
            f"The ImageNet weights could not be downloaded ({cause}). {REMEDY}"
        ) from error


def _read_convolutions(file: BinaryIO) -> bytes:
    (header_length,) = struct.unpack("<I4x", file.read(8).ljust(8))
    file.seek(8 + header_length)
    data = bytearray()
    with tqdm(desc="ImageNet weights", total=LENGTH, unit="B", unit_scale=True) as progress:
        while len(data) < LENGTH and (chunk := file.read(min(CHUNK, LENGTH - len(data)))):
            data += chunk
            progress.update(len(chunk))
    return bytes(data)
