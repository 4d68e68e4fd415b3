import hashlib

import numpy as np
from blake3 import blake3

from classifier.imaging.radiograph import Grey, Levels
from classifier.imaging.tones import sample


def fingerprint(small: Grey) -> str:
    """Return a short hash of a resized image, which is used to recognise a model's training images.

    The hash does not depend on the file that the image came from.
    """
    return hashlib.sha256(small.tobytes()).hexdigest()[:16]


def pixel_hash(pixels: Levels) -> str:
    """Return a hash of the decoded pixels, which does not depend on file format, tags or compression."""
    is_shallow = pixels.itemsize == 1 or (sample(pixels).max() < 256 and pixels.max() < 256)
    # BLAKE3 is several times faster than SHA-256, especially on a CPU without SHA instructions.
    digest = blake3(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels, "u1" if is_shallow else "<u2").view(np.uint8).data)
    return digest.hexdigest()
