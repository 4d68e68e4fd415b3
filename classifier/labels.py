"""The three classes, in the order of every probability vector and matrix."""

NORMAL = "normal"
PNEUMONIA = "pneumonia"
COVID19 = "covid19"
LABELS = (NORMAL, PNEUMONIA, COVID19)

LABEL_NAMES = {NORMAL: "Normal", PNEUMONIA: "Other pneumonia", COVID19: "COVID-19"}
# The model knows no other disease, so it may not call a film normal.
RESULT_NAMES = {**LABEL_NAMES, NORMAL: "No pneumonia pattern"}

DISCLAIMER = "For research only. Not a diagnosis."
