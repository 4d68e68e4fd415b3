"""Whether a site's confirmed films are enough to adapt a model. Light enough for the web process."""

from collections import Counter
from collections.abc import Sequence

from classifier.labels import LABEL_NAMES, LABELS

FEWEST_FILMS = 60
FEWEST_OF_A_CLASS = 10


def shortfall(labels: Sequence[str]) -> str:
    """What is missing, in plain words, or an empty string."""
    counts = Counter(labels)
    have = ", ".join(f"{LABEL_NAMES[label]} {counts[label]}" for label in LABELS)
    if len(labels) < FEWEST_FILMS:
        return (
            f"Training needs {FEWEST_FILMS} confirmed films to learn from, and there are {len(labels)} "
            f"({have}). {FEWEST_FILMS - len(labels)} more are missing."
        )
    if sum(counts[label] >= FEWEST_OF_A_CLASS for label in LABELS) < 2:
        return f"Training needs {FEWEST_OF_A_CLASS} films each of at least two classes. There are: {have}."
    return ""
