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

DISCLAIMER = "For research only. Not a diagnosis."


def label_of(probabilities: Sequence[float], covid19_margin: float = 1.0) -> str:
    """Abnormal or not first, then the kind. COVID-19 must beat normal, and other pneumonia by the margin."""
    normal, pneumonia, covid19 = probabilities
    if normal >= 0.5:
        return NORMAL
    return COVID19 if covid19 > max(normal, covid19_margin * pneumonia) else PNEUMONIA
