"""The model's three classes, the labels that readers can give, and what each implies about a finding."""

from collections.abc import Mapping, Sequence

NORMAL = "normal"
PNEUMONIA = "pneumonia"
COVID19 = "covid19"
# This is the order of every probability vector and confusion matrix.
LABELS = (NORMAL, PNEUMONIA, COVID19)
# A target is what a measurement is about. This one means all three classes together, and any other target is
# the code of a single finding.
CLASSES = "classes"
# A reader can also give these two answers in place of a class.
OTHER_FINDING, UNREADABLE = "other_finding", "unreadable"
# These are the labels that a model can be trained on and evaluated against.
TRAINING_LABELS = (*LABELS, OTHER_FINDING)
# These are the answers about a single finding, and the results of a PCR test.
PRESENT, ABSENT = "present", "absent"
POSITIVE, NEGATIVE = "positive", "negative"
# A radiology report can also be uncertain about a finding.
UNCERTAIN = "uncertain"

LABEL_NAMES = {NORMAL: "Normal", PNEUMONIA: "Other pneumonia", COVID19: "COVID-19"}
# The model detects only pneumonia, so its negative result is not worded as "Normal".
RESULT_NAMES = {**LABEL_NAMES, NORMAL: "No pneumonia pattern"}

# A three-class label determines two findings. This maps each to the classes in which it is present.
POSITIVE_CLASSES: dict[str, tuple[str, ...]] = {PNEUMONIA: (PNEUMONIA, COVID19), COVID19: (COVID19,)}
# COVID-19 is a kind of pneumonia, so "COVID-19 present" implies pneumonia, and "pneumonia absent" implies no
# COVID-19. This maps each of the two findings to the answer about the other that determines it.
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
    """Return the negative and the positive label of a finding's two-class confusion matrix."""
    return _SIDES.get(finding, (ABSENT, PRESENT))


def meanings_for(finding: str) -> dict[str, bool]:
    """Map each label that determines this finding to whether it means that the finding is present.

    Labels that say nothing about the finding are left out.
    """
    meanings = {PRESENT: True, ABSENT: False}
    if finding in POSITIVE_CLASSES:
        meanings |= {label: label in POSITIVE_CLASSES[finding] for label in TRAINING_LABELS}
    return meanings | ({POSITIVE: True, NEGATIVE: False} if finding == COVID19 else {})


def right_result(label: str) -> str:
    """Return the class that a model should predict for an image with this label.

    For "other finding" that is the normal class, because the image shows no pneumonia.
    """
    return NORMAL if label == OTHER_FINDING else label


def cannot_all_hold(answers: Mapping[str | None, str]) -> bool:
    """Return whether these answers contradict each other, so that no three-class label fits them all.

    The keys are finding codes. The key None holds the three-class label, if one was given.
    """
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
    """Return the predicted class, by deciding first whether there is pneumonia and then which kind.

    The result is pneumonia if the two pneumonia probabilities add up to more than `default_threshold`. The
    kind is COVID-19 if its odds against normal alone exceed the odds of that threshold, and its probability
    exceeds that of other pneumonia times `covid19_margin`.

    If a site has set its own `threshold`, the `target` finding is instead reported exactly when its
    probability is at least that threshold.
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
