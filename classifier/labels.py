"""The three classes, in the order of every probability vector and matrix, and the rule that names one."""

from collections.abc import Sequence

NORMAL = "normal"
PNEUMONIA = "pneumonia"
COVID19 = "covid19"
LABELS = (NORMAL, PNEUMONIA, COVID19)

LABEL_NAMES = {NORMAL: "Normal", PNEUMONIA: "Other pneumonia", COVID19: "COVID-19"}
# The model knows no other disease, so it may not call a film normal.
RESULT_NAMES = {**LABEL_NAMES, NORMAL: "No pneumonia pattern"}

# The two sides of each question that the model can be measured on alone.
NO_PNEUMONIA, ANY_PNEUMONIA = "no_pneumonia", "any_pneumonia"
NOT_COVID19 = "not_covid19"
SIDE_NAMES = {NO_PNEUMONIA: "No pneumonia", ANY_PNEUMONIA: "Any pneumonia", NOT_COVID19: "Not COVID-19"}
SIDES = {PNEUMONIA: (NO_PNEUMONIA, ANY_PNEUMONIA), COVID19: (NOT_COVID19, COVID19)}
POSITIVE_CLASSES: dict[str, tuple[str, ...]] = {PNEUMONIA: (PNEUMONIA, COVID19), COVID19: (COVID19,)}

DISCLAIMER = "For research only. Not a diagnosis."


def score_for(target: str, probabilities: Sequence[float]) -> float:
    return sum(probabilities[LABELS.index(label)] for label in POSITIVE_CLASSES[target])


def label_of(
    probabilities: Sequence[float],
    covid19_margin: float = 1.0,
    target: str = PNEUMONIA,
    threshold: float | None = None,
) -> str:
    """Abnormal or not first, then the kind. COVID-19 must beat normal, and other pneumonia by the margin.

    With a threshold, the target is named exactly when its probability reaches that.
    """
    normal, pneumonia, covid19 = probabilities
    is_abnormal, is_covid19 = normal < 0.5, covid19 > max(normal, covid19_margin * pneumonia)
    if threshold is not None and target == COVID19:
        is_covid19 = covid19 >= threshold
        is_abnormal = is_abnormal or is_covid19
    elif threshold is not None:
        is_abnormal = pneumonia + covid19 >= threshold
    return (COVID19 if is_covid19 else PNEUMONIA) if is_abnormal else NORMAL
