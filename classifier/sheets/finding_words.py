"""The ways in which a score sheet names a finding, besides the finding's own code and name."""

from collections.abc import Mapping, Sequence

# These are spellings only. A related finding, such as consolidation or a mass, has a score of its own.
COMMON_SPELLINGS: Mapping[str, Sequence[str]] = {
    "pneumonia": ["pneumonias", "pna"],
    "covid19": ["covid", "covid pneumonia", "covid 19 pneumonia", "sars cov 2"],
    "opacity": ["opacities", "lung opacity", "lung opacities", "pulmonary opacity"],
    "effusion": ["effusions", "pleural effusion", "pleural effusions", "pleural fluid"],
    "pneumothorax": ["pneumothoraces", "ptx"],
    "nodule": ["nodules", "lung nodule", "lung nodules", "pulmonary nodule", "pulmonary nodules"],
    "cardiomegaly": ["enlarged heart", "cardiac enlargement"],
    "edema": ["oedema", "pulmonary edema", "pulmonary oedema", "lung edema", "lung oedema"],
    "atelectasis": ["atelectases"],
    "tuberculosis": ["tb", "pulmonary tuberculosis", "pulmonary tb"],
}
FINDING_HEADINGS = [
    f"{word} {kind}"
    for word in ("finding", "findings", "pathology", "abnormality", "condition", "disease", "target")
    for kind in ("", "name", "code", "type")
]
NO_FINDING = ("normal", "nofinding", "nofindings")
"""Squeezed words that suggest a column of diagnoses, and not a column that says what was scored."""
