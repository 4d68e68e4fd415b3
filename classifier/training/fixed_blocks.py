"""VGG16's first three blocks, which keep their ImageNet weights so that their output can be cached."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from classifier.imaging.preprocessing import Channels
from classifier.network.cpu_engines import quantisation
from classifier.network.engines import load_engine
from classifier.network.head import halve
from classifier.network.vgg import Weights

FIXED = ("block1", "block2", "block3")
OUTPUT_SHAPE = (28, 28, 256)


class FixedBlocks:
    """The frozen blocks, with a disk cache of their output.

    On a CPU they run in int8, so that the later blocks are trained on the same input that they get in
    production.
    """

    def __init__(self, imagenet: Weights, typical: Sequence[Channels], cache: Path) -> None:
        """Load the blocks, reusing the cache's first quantisation so that its cached outputs stay valid."""
        weights = {name: tensor for name, tensor in imagenet.items() if name.startswith(FIXED)}
        self._folder = cache / "block3"
        self._folder.mkdir(parents=True, exist_ok=True)
        described = self._folder / "int8.json"
        if not described.exists():
            described.write_text(json.dumps(quantisation(weights, typical)))
        int8 = json.loads(described.read_bytes())
        self.step = int8["ranges"][-1] / 255
        self._engine = load_engine(weights, int8, "auto", threads=1)

    def output(self, key: bytes, make: Callable[[], Channels]) -> NDArray[np.uint8]:
        """Return the pooled feature maps for `key`, computing them from `make()` if they are not cached.

        The values are multiples of `step`, and take 200 kB per image.
        """
        file = self._folder / hashlib.sha256(key).hexdigest()
        if not file.exists():
            (maps,) = self._engine.maps([make()])
            draft = file.with_name(uuid4().hex)
            np.minimum(np.rint(halve(maps) / self.step), 255).astype(np.uint8).tofile(draft)
            draft.replace(file)
        return np.fromfile(file, np.uint8).reshape(OUTPUT_SHAPE)
