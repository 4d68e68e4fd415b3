"""Alternative names that a score sheet may use for a finding, besides the finding's code and name."""

from collections.abc import Mapping, Sequence

# List only synonyms here. A related finding, such as consolidation or a mass, has its own score.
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
"""Normalised values which suggest that a column holds diagnoses, and not the finding that each row scores."""
