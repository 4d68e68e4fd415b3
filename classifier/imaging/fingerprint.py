import hashlib

from classifier.imaging.radiograph import Grey


def fingerprint(small: Grey) -> str:
    """Names a resized film whatever file it came in, so that a model's training films can be recognised."""
    return hashlib.sha256(small.tobytes()).hexdigest()[:16]
