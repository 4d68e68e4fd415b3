"""Converts a model's result into database rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from classifier.models import Case, FeatureSummary, Overlay, Prediction
from classifier.network.familiarity import summary_of
from classifier.network.results import Classified, Score
from classifier.services.shared import rows

if TYPE_CHECKING:
    from classifier.services.worker.process import LoadedModel

DRAWN = ("heat_map", "heat_box", "outline")


def prediction_of(
    case: Case, score: Score, model: "LoadedModel", decode_ms: int = 0, score_ms: int = 0
) -> Prediction:
    return new_prediction(case, Classified(score, model.scorer.engine), model.version_id, decode_ms, score_ms)


def new_prediction(
    case: Case, result: Classified, version_id: int, decode_ms: int = 0, score_ms: int = 0
) -> Prediction:
    """Return a prediction with its feature summary. Neither is saved."""
    score = result.score
    normal, pneumonia, covid19 = score.probabilities
    prediction = Prediction(
        case=case,
        version_id=version_id,
        label=score.label,
        p_normal=normal,
        p_pneumonia=pneumonia,
        p_covid19=covid19,
        uncertain=score.uncertain,
        doubt=score.doubt,
        engine=result.engine,
        decode_ms=decode_ms,
        score_ms=score_ms,
    )
    filters = summary_of(score.features).astype("<f2").tobytes()
    prediction.summary = FeatureSummary(filters=filters, strangeness=score.strangeness)
    return prediction


def with_overlay(prediction: Prediction, score: Score) -> Prediction:
    """Attach the unsaved heat map and lung outline to a prediction, and return it."""

    def rounded(values: object) -> list:
        return np.asarray(values, float).round(3).tolist()

    prediction.overlay = Overlay(
        heat_map=[] if score.heat_map is None else rounded(score.heat_map),
        heat_box=rounded(score.heat_box),
        outline=[rounded(lung) for lung in score.outline],
    )
    return prediction


def insert(predictions: Sequence[Prediction]) -> list[Prediction]:
    """Save new predictions and their feature summaries."""
    saved = Prediction.objects.bulk_create(predictions)
    FeatureSummary.objects.bulk_create(each.summary for each in saved)
    return saved


def store(predictions: Sequence[Prediction], version_id: int) -> dict[int, int]:
    """Save one version's predictions and their overlays, and return a map from case key to prediction key.

    A case that was scored, held and then released keeps its first prediction. The caller must hold the case
    lock.
    """
    of_these = Prediction.objects.filter(case__in=[each.case_id for each in predictions], version=version_id)
    earlier = list(of_these.values_list("case", "pk", "overlay"))
    keys = {case: pk for case, pk, _ in earlier}
    new = insert([each for each in predictions if each.case_id not in keys])
    keys |= {each.case_id: each.pk for each in new}
    drawn = {case for case, _, overlay in earlier if overlay}
    overlays: list[list[int | str]] = [
        [keys[each.case_id], *(msgspec.json.encode(getattr(each.overlay, name)).decode() for name in DRAWN)]
        for each in predictions
        if each.case_id not in drawn
    ]
    rows.insert(Overlay, ("prediction_id", *DRAWN), overlays)
    return keys
