"""Reads a folder with `model.onnx` and `model.toml` without loading a runtime. See docs/own-model.md."""

import codecs
import hashlib
import math
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from more_itertools import duplicates_everseen

from classifier.imaging.limits import describe_bytes
from classifier.network.packages import BadModel, Package, Sample

GRAPH, DESCRIPTION = "model.onnx", "model.toml"
MOST_BYTES = {GRAPH: 10**9, DESCRIPTION: 10**6}

Side = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Deviation = Annotated[float, msgspec.Meta(gt=0)]


class _Table(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """The base class for a table in `model.toml`.

    Default values are left out of the checksum, so adding an optional key does not change the identity of
    installed models.
    """


class Input(_Table, frozen=True):
    size: tuple[Side, Side]
    layout: Literal["NCHW", "NHWC"]
    channels: Literal[1, 3]
    resize: Literal["stretch", "center_crop"]
    range: tuple[float, float]
    mean: float | list[float] = 0.0
    std: Deviation | list[Deviation] = 1.0
    interpolation: Literal["bilinear", "bicubic", "lanczos", "box", "nearest"] = "bilinear"
    shorter_side: Side | None = None

    def __post_init__(self) -> None:
        for key, given in (("range", list(self.range)), ("mean", self.mean), ("std", self.std)):
            numbers = given if isinstance(given, list) else [given]
            if not all(map(math.isfinite, numbers)):
                raise ValueError(f"`{key}` must have finite numbers")
            if key != "range" and len(numbers) not in (1, self.channels):
                raise ValueError(f"`{key}` has {len(numbers)} numbers, but `channels` is {self.channels}")
        if self.range[0] == self.range[1]:
            raise ValueError("`range` must give different values for black and white")
        if self.shorter_side and (self.resize != "center_crop" or self.shorter_side < max(self.size)):
            raise ValueError('`shorter_side` needs `resize = "center_crop"`, and must be at least `size`')

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the shape of one image, without the batch axis."""
        return (self.channels, *self.size) if self.layout == "NCHW" else (*self.size, self.channels)


class Output(_Table, frozen=True):
    activation: Literal["sigmoid", "softmax", "none"]
    findings: list[str]
    thresholds: list[float]
    name: str = ""

    def __post_init__(self) -> None:
        if not self.positions:
            raise ValueError("`findings` must name at least one finding")
        if repeated := list(duplicates_everseen(filter(None, self.codes))):
            raise ValueError(f"`findings` names {repeated[0]!r} twice")
        if self.activation == "softmax" and len(self.findings) == 1:
            raise ValueError('The softmax of a single output is always 1, so use "sigmoid" or "none"')
        self.by_finding("thresholds", self.thresholds)

    @property
    def codes(self) -> list[str]:
        return [finding.strip().lower() for finding in self.findings]

    @property
    def positions(self) -> dict[str, int]:
        """Return the index of each finding among the model's outputs."""
        return {code: index for index, code in enumerate(self.codes) if code}

    def by_finding(self, key: str, numbers: list[float]) -> dict[str, float]:
        """Map each finding's code to its number, given one number per output.

        Skipped outputs are left out.
        """
        if len(numbers) != len(self.findings):
            raise ValueError(
                f"`{key}` has {len(numbers)} numbers, but `findings` has {len(self.findings)} entries. "
                "Give one for every output, including any that is skipped"
            )
        used = {code: numbers[index] for code, index in self.positions.items()}
        if not all(0 <= number <= 1 for number in used.values()):
            raise ValueError(f"`{key}` must have numbers from 0 to 1")
        return used


class Check(_Table, frozen=True):
    image: str
    scores: list[float]


class Description(_Table, frozen=True):
    name: str
    input: Input
    output: Output
    check: Check

    def __post_init__(self) -> None:
        self.output.by_finding("scores", self.check.scores)


def read_description(folder: Path) -> Description:
    try:
        return msgspec.convert(tomllib.loads(_as_text(_file(folder, DESCRIPTION).read_bytes())), Description)
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise BadModel(f"{DESCRIPTION} is not valid TOML: {error}.") from error
    except msgspec.ValidationError as error:
        cause = re.sub(r" - at `\$\.(.+)`$", r" (in `\1`)", str(error)).replace("Object", "It", 1)
        raise BadModel(f"{DESCRIPTION} cannot be used. {cause.replace(' field ', ' key ')}.") from error


def read_package(folder: Path) -> Package:
    described = read_description(folder)
    with _file(folder, GRAPH).open("rb") as graph:
        digest = hashlib.file_digest(graph, "sha256").hexdigest()
    name, output = described.name.strip(), described.output
    decisive = msgspec.json.encode(
        {"name": name, "graph_sha256": digest, "input": described.input, "output": output}, order="sorted"
    )
    return Package(
        name=name,
        checksum=hashlib.sha256(decisive).hexdigest(),
        # The sample image is not stored, because it may be a patient's, and erasure could not find it.
        file_names=[GRAPH, DESCRIPTION],
        thresholds=output.by_finding("thresholds", output.thresholds),
        manifest=msgspec.json.decode(decisive),
        sample=Sample(
            folder / described.check.image.replace("\\", "/"),
            output.by_finding("scores", described.check.scores),
        ),
    )


def _file(folder: Path, name: str) -> Path:
    if not (path := folder / name).is_file():
        hint = f" Rename {name}.txt." if (folder / f"{name}.txt").is_file() else ""
        raise BadModel(f"The folder has no {name}.{hint}")
    if path.stat().st_size > MOST_BYTES[name]:
        raise BadModel(f"{name} is larger than the limit of {describe_bytes(MOST_BYTES[name])}.")
    return path


def _as_text(data: bytes) -> str:
    """Decode the file in any of the encodings that Notepad and PowerShell write."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252")
