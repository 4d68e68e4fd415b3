"""The three classes, the answers that can be given about an image, and what each says about a finding."""

from collections.abc import Mapping, Sequence

NORMAL = "normal"
PNEUMONIA = "pneumonia"
COVID19 = "covid19"
# This is the order of every probability vector and confusion matrix.
LABELS = (NORMAL, PNEUMONIA, COVID19)
# The target that measures the three classes together. Any other target is a finding's code.
CLASSES = "classes"
# A reader can also give these two answers in place of a class.
OTHER_FINDING, UNREADABLE = "other_finding", "unreadable"
# These are the labels that a model can be trained on and judged by.
TRAINING_LABELS = (*LABELS, OTHER_FINDING)
# These are the answers about a single finding, and the results of a PCR test.
PRESENT, ABSENT = "present", "absent"
POSITIVE, NEGATIVE = "positive", "negative"
# A radiology report can also hedge about a finding.
UNCERTAIN = "uncertain"

LABEL_NAMES = {NORMAL: "Normal", PNEUMONIA: "Other pneumonia", COVID19: "COVID-19"}
# The model knows no other disease, so it may not call an image normal.
RESULT_NAMES = {**LABEL_NAMES, NORMAL: "No pneumonia pattern"}

# The two findings that a three-class label answers, and the classes in which each is present.
POSITIVE_CLASSES: dict[str, tuple[str, ...]] = {PNEUMONIA: (PNEUMONIA, COVID19), COVID19: (COVID19,)}
# For each of those, the answer about the other one that settles it too. COVID-19 is a kind of pneumonia.
IMPLIED_BY = {PNEUMONIA: (COVID19, PRESENT), COVID19: (PNEUMONIA, ABSENT)}
NO_PNEUMONIA, ANY_PNEUMONIA = "no_pneumonia", "any_pneumonia"
NOT_COVID19 = "not_covid19"
SIDE_NAMES = {
    NO_PNEUMONIA: "No pneumonia",
    ANY_PNEUMONIA: "Any pneumonia",
    NOT_COVID19: "Not COVID-19",
    ABSENT: "Absent",
    PRESENT: "Present",
}
_SIDES = {PNEUMONIA: (NO_PNEUMONIA, ANY_PNEUMONIA), COVID19: (NOT_COVID19, COVID19)}

DISCLAIMER = "For research only. Not a diagnosis."


def sides_of(finding: str) -> tuple[str, str]:
    """Return the labels of a finding's two-class matrix, the negative one first."""
    return _SIDES.get(finding, (ABSENT, PRESENT))


def meanings_for(finding: str) -> dict[str, bool]:
    """Return the answers that say whether this finding is present. Any other answer leaves it unknown."""
    meanings = {PRESENT: True, ABSENT: False}
    if finding in POSITIVE_CLASSES:
        meanings |= {label: label in POSITIVE_CLASSES[finding] for label in TRAINING_LABELS}
    return meanings | ({POSITIVE: True, NEGATIVE: False} if finding == COVID19 else {})


def right_result(label: str) -> str:
    """Return the class that a model should give an image with this label. Another finding is no pneumonia."""
    return NORMAL if label == OTHER_FINDING else label


def cannot_all_hold(answers: Mapping[str | None, str]) -> bool:
    """Return whether no label fits all of these answers, which are keyed by finding, or None for a label."""
    about_classes = {code: answers[code] for code in POSITIVE_CLASSES if code in answers}
    possible = [answers[None]] if None in answers else LABELS
    return not any(
        all(meanings_for(code).get(label) == (answer == PRESENT) for code, answer in about_classes.items())
        for label in possible
    )


def score_for(target: str, probabilities: Sequence[float]) -> float:
    return sum(probabilities[LABELS.index(label)] for label in POSITIVE_CLASSES[target])


def odds(probability: float) -> float:
    return probability / (1 - probability)


def label_of(
    probabilities: Sequence[float],
    covid19_margin: float = 1.0,
    target: str = PNEUMONIA,
    threshold: float | None = None,
    default_threshold: float = 0.5,
) -> str:
    """Decide first whether there is pneumonia, and then which kind it is.

    There is pneumonia if its odds against normal exceed those of the default threshold. It is COVID-19 if
    that alone exceeds those odds, and exceeds other pneumonia times the margin. With a site's
    `threshold`, the target is named exactly when its probability reaches that.
    """
    normal, pneumonia, covid19 = probabilities
    is_abnormal = normal < 1 - default_threshold
    is_covid19 = covid19 > max(normal * odds(default_threshold), covid19_margin * pneumonia)
    if threshold is not None and target == COVID19:
        is_covid19 = covid19 >= threshold
        is_abnormal = is_abnormal or is_covid19
    elif threshold is not None:
        is_abnormal = pneumonia + covid19 >= threshold
    return (COVID19 if is_covid19 else PNEUMONIA) if is_abnormal else NORMAL
