"""Checks that a model must pass before it is installed.

It needs a usable name and known findings, and it must reproduce the expected scores for its sample image.
"""

import re
from contextlib import closing
from functools import partial
from pathlib import Path

from django.conf import settings

from classifier.imaging.radiograph import Unreadable
from classifier.model_kinds import ModelKind
from classifier.models import Finding
from classifier.network.isolation import Allowance, IsolatedModel, ModelFailed
from classifier.network.packages import Package, Sample
from classifier.network.results import Classified
from classifier.services.shared.errors import Refusal
from classifier.sheets.tables import squeeze

TOLERANCE = 0.03
LONGEST_NAME = 120
# A validation's report and export list models beside readers, who are called "Reader 1" and so on.
READER_NAME = re.compile(r"reader\d+")


def allowance(idle_priority: bool = True) -> Allowance:
    return Allowance(settings.SHADOW_SECONDS, settings.SHADOW_MEMORY_BYTES, idle_priority)


def check(kind: ModelKind, folder: Path, package: Package) -> None:
    """Raise `Refusal` with the cause if the model must not be installed."""
    check_name(package.name)
    known = list(Finding.objects.values_list("code", flat=True))
    if unknown := [code for code in package.thresholds if code not in known]:
        raise Refusal(
            f"{unknown[0]!r} is not the code of a finding. Choose from {', '.join(known)}, "
            "add the finding on the Findings page, or skip that output with an empty string."
        )
    if package.sample:
        _compare(package.sample, _scores_of(kind, folder, package.sample.image))


def check_name(name: str) -> None:
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise Refusal(f"A model's name must be one line of 1 to {LONGEST_NAME} characters.")
    if READER_NAME.fullmatch(squeeze(name)):
        raise Refusal(f"Reports use names such as “{name}” for their readers. Choose another name.")


def _scores_of(kind: ModelKind, folder: Path, image: Path) -> dict[str, float]:
    """Score the sample image under shadow mode's time and memory limits.

    A model that exceeds the limits is thus refused at installation.
    """
    if not image.is_file():
        raise Refusal(f"The sample image {image.name!r} is not in the model's folder.")
    try:
        settings.LIMITS.check_film_bytes(image.stat().st_size)
        with closing(IsolatedModel(allowance(idle_priority=False))) as model:
            model.load(partial(kind.load, folder, None))
            outcome = model.score(image.read_bytes(), settings.LIMITS)
    except Unreadable as error:
        raise Refusal(f"The sample image cannot be read. {error}") from error
    except ModelFailed as error:
        raise Refusal(str(error)) from error
    assert not isinstance(outcome, Classified)
    return dict(outcome)


def _compare(sample: Sample, scores: dict[str, float]) -> None:
    def listed(codes: list[str]) -> str:
        return "; ".join(
            f"{code} is {scores[code]:.3f} and should be {sample.scores[code]:g}" for code in codes
        )

    if outside := [code for code in sample.scores if not 0 <= scores[code] <= 1]:
        raise Refusal(
            f"The scores of the sample image are not between 0 and 1: {listed(outside)}. "
            "Check `activation` and `range`."
        )
    if wrong := [code for code, wanted in sample.scores.items() if abs(scores[code] - wanted) > TOLERANCE]:
        raise Refusal(
            f"The sample image does not give the expected scores to within {TOLERANCE}: {listed(wrong)}. "
            "Check that `range`, `mean`, `std`, `resize` and `activation` match the author's own code."
        )
