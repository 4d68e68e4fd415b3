import hashlib

import numpy as np

from classifier.imaging.radiograph import Grey, Levels


def fingerprint(small: Grey) -> str:
    """Names a resized film whatever file it came in, so that a model's training films can be recognised."""
    return hashlib.sha256(small.tobytes()).hexdigest()[:16]


def pixel_sha256(pixels: Levels) -> str:
    """Names a decoded picture exactly, whatever its file's format, tags or compression."""
    depth = "u1" if pixels.itemsize == 1 or pixels.max() < 256 else "<u2"
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels, depth).data)
    return digest.hexdigest()
