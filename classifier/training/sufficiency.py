"""Checks that a site has enough labels to adapt a model. This module is safe to import in the web process."""

from collections import Counter
from collections.abc import Sequence

from classifier.labels import LABEL_NAMES, LABELS, OTHER_FINDING, right_result

FEWEST_FILMS = 60
FEWEST_OF_A_CLASS = 10
FEWEST_PATIENTS = 20


def shortfall(films: Sequence[tuple[str, object]]) -> str:
    """Return why these confirmed images are too few to train on, or an empty string.

    Each image is given as a pair of its label and its patient.
    """
    labels = [label for label, _ in films]
    counts = Counter(labels)
    have = ", ".join(f"{LABEL_NAMES[label]} {counts[label]}" for label in LABELS)
    have += f", Other finding {counts[OTHER_FINDING]}" if counts[OTHER_FINDING] else ""
    if len(labels) < FEWEST_FILMS:
        return (
            f"Training needs {FEWEST_FILMS} confirmed images to train on, and there are {len(labels)} "
            f"({have}). {FEWEST_FILMS - len(labels)} more are missing."
        )
    if sum(n >= FEWEST_OF_A_CLASS for n in Counter(map(right_result, labels)).values()) < 2:
        return (
            f"Training needs {FEWEST_OF_A_CLASS} images each of at least two classes, where other findings "
            f"count as normal. There are: {have}."
        )
    if (patients := len({patient for _, patient in films})) < FEWEST_PATIENTS:
        return (
            f"Training needs the images of {FEWEST_PATIENTS} patients, and these images come from {patients}."
        )
    return ""


def report_shortfall(images: Sequence[tuple[bool, object]]) -> str:
    """Return why these report labels are too few to train on, or an empty string.

    Each image is given as a pair: whether its report states pneumonia, and its patient. The message gives no
    counts and does not say which label is scarce, because that could reveal labels to a blind reviewer.
    """
    if len(images) < FEWEST_FILMS:
        return (
            f"Training on reports needs {FEWEST_FILMS} unconfirmed images whose reports say whether there is "
            "pneumonia, not counting held-out patients. There are fewer so far."
        )
    present = sum(is_present for is_present, _ in images)
    if min(present, len(images) - present) < FEWEST_OF_A_CLASS:
        return (
            f"Training on reports needs {FEWEST_OF_A_CLASS} images with pneumonia and {FEWEST_OF_A_CLASS} "
            "without. One of these groups is too small so far."
        )
    if len({patient for _, patient in images}) < FEWEST_PATIENTS:
        return f"Training on reports needs the images of {FEWEST_PATIENTS} patients. There are fewer so far."
    return ""
