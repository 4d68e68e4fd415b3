"""Whether a site's confirmed films are enough to adapt a model. Light enough for the web process."""

from collections import Counter
from collections.abc import Sequence

from classifier.labels import LABEL_NAMES, LABELS

FEWEST_FILMS = 60
FEWEST_OF_A_CLASS = 10
FEWEST_PATIENTS = 20


def shortfall(films: Sequence[tuple[str, object]]) -> str:
    """What is missing, in plain words, or an empty string. Each film is its label and its patient."""
    labels = [label for label, _ in films]
    counts = Counter(labels)
    have = ", ".join(f"{LABEL_NAMES[label]} {counts[label]}" for label in LABELS)
    if len(labels) < FEWEST_FILMS:
        return (
            f"Training needs {FEWEST_FILMS} confirmed films to learn from, and there are {len(labels)} "
            f"({have}). {FEWEST_FILMS - len(labels)} more are missing."
        )
    if sum(counts[label] >= FEWEST_OF_A_CLASS for label in LABELS) < 2:
        return f"Training needs {FEWEST_OF_A_CLASS} films each of at least two classes. There are: {have}."
    if (patients := len({patient for _, patient in films})) < FEWEST_PATIENTS:
        return f"Training needs the films of {FEWEST_PATIENTS} patients, and these are of {patients}."
    return ""
