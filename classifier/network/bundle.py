"""Reads and writes model bundles. A bundle is a folder of float16 safetensors files and a manifest.

The manifest holds the files' checksums, and docs/training.md describes it. This module is safe to import in
the web process.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from classifier.imaging.preprocessing import PREPROCESSINGS
from classifier.labels import LABELS
from classifier.network.packages import BadModel, Package
from classifier.network.vgg import Weights

DEFAULT_BUNDLE = Path(__file__).parent / "default_bundle"
FORMAT_VERSION = 3
# Version 2 adds the optional "familiarity", "covid19_margin", "target" and "threshold". Version 3 adds the
# optional "default_threshold".
READABLE_VERSIONS = (1, 2, FORMAT_VERSION)
MANIFEST = "manifest.json"
LICENCE = "LICENSE"
NETWORKS = ("vgg16", "head", "segmenter", "gate", "familiarity")
# The manifest keys that affect a model's results. The other keys are only descriptive.
DECISIVE = ("checksums", "preprocessing", "int8", "calibration", "gate")


class BadBundle(BadModel):
    """The folder is not a usable bundle. The message gives the cause."""


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        manifest = _read_manifest(folder)
        for name, expected in manifest["checksums"].items():
            if not (folder / name).is_file():
                raise BadBundle(f"The bundle lacks {name}.")
            if _sha256((folder / name).read_bytes()) != expected:
                raise BadBundle(f"The bundle's {name} does not match its checksum. Copy the bundle again.")
        return cls(folder, manifest)

    @classmethod
    def write(cls, folder: Path, manifest: Mapping[str, Any], networks: Mapping[str, Weights]) -> "Bundle":
        folder.mkdir(parents=True, exist_ok=True)
        checksums = {}
        for network, weights in networks.items():
            data = save({name: np.ascontiguousarray(tensor, np.float16) for name, tensor in weights.items()})
            (folder / _file_name(network)).write_bytes(data)
            checksums[_file_name(network)] = _sha256(data)
        header = {"format_version": FORMAT_VERSION, "labels": list(LABELS)}
        return cls(folder, {**header, **manifest, **header}).amend(checksums=checksums)

    def amend(self, **entries: Any) -> "Bundle":
        """Write these entries into the manifest."""
        text = json.dumps({**self.manifest, **entries}, indent=1, allow_nan=False)
        (self.folder / MANIFEST).write_text(text + "\n", encoding="utf-8")
        return Bundle.open(self.folder)

    @property
    def checksum(self) -> str:
        return checksum_of(self.manifest)

    @property
    def version(self) -> str:
        return version_of(self.manifest)

    @property
    def file_names(self) -> list[str]:
        licence = [LICENCE] if (self.folder / LICENCE).is_file() else []
        return [MANIFEST, *self.manifest["checksums"], *licence]

    @property
    def package(self) -> Package:
        calibration = self.manifest["calibration"]
        threshold = calibration.get("threshold")
        thresholds = {} if threshold is None else {calibration["target"]: threshold}
        return Package(
            self.version,
            self.checksum,
            self.file_names,
            thresholds,
            self.manifest,
            is_name_readable=False,
            default_threshold=calibration.get("default_threshold", 0.5),
        )

    def networks(self) -> dict[str, Weights]:
        """Return the weights of every network in the bundle, in the form that `write` accepts."""
        return {name: weights for name in NETWORKS if (weights := self.weights(name))}

    def weights(self, network: str) -> Weights:
        """Return the float32 weights of one of `NETWORKS`, or an empty dict if the bundle has none for it."""
        if _file_name(network) not in self.manifest["checksums"]:
            return {}
        tensors = load_file(self.folder / _file_name(network))
        return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def checksum_of(manifest: Mapping[str, Any]) -> str:
    return _sha256(json.dumps([manifest[key] for key in DECISIVE], sort_keys=True).encode())


def version_of(manifest: Mapping[str, Any]) -> str:
    return f"{manifest['recipe']}-{checksum_of(manifest)[:8]}"


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except OSError as error:
        raise BadBundle(f"The folder holds no model bundle: it has no readable {MANIFEST}.") from error
    except ValueError as error:
        raise BadBundle(f"The bundle's {MANIFEST} is not valid JSON: {error}") from error
    found = manifest.get("format_version") if isinstance(manifest, dict) else None
    if found not in READABLE_VERSIONS:
        raise BadBundle(
            f"The bundle has format version {found}, and this CXRweb reads up to {FORMAT_VERSION}."
        )
    if missing := [key for key in (*DECISIVE, "recipe", "labels") if key not in manifest]:
        raise BadBundle(f"The bundle's manifest lacks {', '.join(missing)}.")
    if manifest["labels"] != list(LABELS):
        raise BadBundle(f"The bundle's labels are not {', '.join(LABELS)}.")
    if manifest["preprocessing"] not in PREPROCESSINGS:
        raise BadBundle(f"The bundle needs an unknown preprocessing, {manifest['preprocessing']!r}.")
    # The version, which starts with the recipe's name, becomes part of storage keys and URLs.
    if not re.fullmatch(r"[a-z0-9-]{1,40}", str(manifest["recipe"])):
        raise BadBundle("The bundle's recipe name must be lower-case letters, digits and hyphens.")
    listed = set(manifest["checksums"])
    if unknown := listed - set(map(_file_name, NETWORKS)):
        raise BadBundle(f"The bundle's manifest lists an unknown file, {min(unknown)!r}.")
    needed = {"head": True, "segmenter": manifest["preprocessing"] == "lungs", "gate": manifest["gate"]}
    if absent := [network for network in needed if needed[network] and _file_name(network) not in listed]:
        raise BadBundle(f"The bundle's manifest lists no {absent[0]}.")
    return manifest


def _file_name(network: str) -> str:
    return f"{network}.safetensors"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
