"""Tuning of a model's head and calibration on one site's images, without the original training data."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from classifier.labels import LABELS, TRAINING_LABELS, right_result
from classifier.network.bundle import LICENCE, Bundle
from classifier.network.familiarity import with_look
from classifier.network.head import Calibration
from classifier.network.vgg import Floats, Weights
from classifier.training.calibration import with_threshold
from classifier.training.head_tuning import Inputs, Tuner
from classifier.training.site_calibration import SiteImages, fit_site_calibration
from classifier.training.site_targets import Targets
from classifier.training.sufficiency import FEWEST_FILMS

RECIPE = "site"
FOLDS = 5
EPOCHS = 120


@dataclass(frozen=True, eq=False)
class SiteFilms:
    features: Iterable[Floats]
    """Each image's features, from the engine that will run the adapted model.

    They are large, so are read once.
    """
    labels: NDArray[np.intp]
    """Each image's label, as an index into `TRAINING_LABELS`."""
    patients: NDArray[np.generic]
    fingerprints: Sequence[str]
    reported: NDArray[np.bool_] | bool = False
    """Which labels come from radiology reports.

    Those distinguish only normal from pneumonia of either type.
    """


# The matrices are small, and on a busy machine a second thread makes them many times slower.
@threadpool_limits.wrap(1, "blas")
def adapt(parent: Bundle, films: SiteFilms, out: Path, report: Callable[[float], None]) -> Bundle:
    """Tune the parent model on a site's images, and write the resulting bundle to `out`.

    Cross-validation by patient chooses the number of epochs and provides the logits for calibration. The
    images must have passed `sufficiency.shortfall` or `sufficiency.report_shortfall`.
    """
    # The loss assumes a threshold of 50%, so shift the parent's calibration to put its own threshold there.
    calibration = Calibration(**parent.manifest["calibration"]).moved_to(0.5)
    head = parent.weights("head")
    inputs = Inputs.of(head, films.features)
    labels = np.array([LABELS.index(right_result(TRAINING_LABELS[each])) for each in films.labels], np.intp)
    confirmed = ~np.broadcast_to(films.reported, films.labels.shape)
    answers = calibration.probabilities(inputs.parent_logits)
    targets = Targets.of(labels, answers, calibration.covid19_margin, films.reported)
    patients = np.unique(films.patients, return_inverse=True)[1]
    logits = np.zeros((EPOCHS + 1, *inputs.parent_logits.shape), np.float32)
    fitted_loss = np.zeros(EPOCHS + 1)
    for fold in range(FOLDS):
        left_out = patients % FOLDS == fold
        fitted, its_targets, others = inputs.only(~left_out), targets.only(~left_out), inputs.only(left_out)
        tuner = Tuner(head, calibration, fitted, its_targets)
        for epoch in range(EPOCHS + 1):
            report((fold + epoch / (EPOCHS + 1)) / (FOLDS + 1))
            logits[epoch, left_out] = tuner.logits(others)
            fitted_loss[epoch] += its_targets.loss(calibration.probabilities(tuner.logits(fitted))) / FOLDS
            tuner.step()
    left_out_loss = [targets.loss(calibration.probabilities(each)) for each in logits]
    best = int(np.argmin(left_out_loss))
    tuner = Tuner(head, calibration, inputs, targets)
    for epoch in range(best):
        report((FOLDS + epoch / best) / (FOLDS + 1))
        tuner.step()

    record = {
        "parent": parent.version,
        "films": {
            label: int((films.labels[confirmed] == index).sum())
            for index, label in enumerate(TRAINING_LABELS)
        },
        # Only the total is kept, since counts by label could disclose labels to someone reading blind.
        "report_labels": int((~confirmed).sum()),
        "epochs": best,
        "losses": {
            "Training images": fitted_loss.round(4).tolist(),
            "Held-out images": np.round(left_out_loss, 4).tolist(),
        },
    }
    networks = {"head": tuner.head()}
    if looks := parent.weights("familiarity"):
        networks["familiarity"] = with_look(looks, inputs.filters)
    left_out_images = SiteImages(
        logits[best], targets, labels > 0, calibration.labels(inputs.parent_logits) > 0
    )
    calibration = fit_site_calibration(calibration, left_out_images)
    # The uncertainty threshold is fitted to three-class errors, which only confirmed labels can reveal.
    if confirmed.all() or confirmed.sum() >= FEWEST_FILMS:
        calibration = with_threshold(calibration, logits[best, confirmed], labels[confirmed])
    left_out = _out_of_fold(parent, films, calibration.probabilities(logits[best]), confirmed)
    return _write(parent, networks, calibration, record, films.fingerprints, out).amend(out_of_fold=left_out)


def _out_of_fold(
    parent: Bundle, films: SiteFilms, probabilities: NDArray[np.float64], confirmed: NDArray[np.bool_]
) -> dict[str, list[float]]:
    """Return each confirmed image's out-of-fold probabilities, keyed by the image's fingerprint.

    They are used to choose a site's threshold. Patients that the parent was trained on are omitted, because
    every fold starts from the parent's weights.
    """
    learnt, named = set(parent.manifest.get("fingerprints", [])), list(enumerate(films.fingerprints))
    known = {films.patients[at] for at, fingerprint in named if fingerprint in learnt}
    return {
        fingerprint: [float(f"{each:.7g}") for each in probabilities[at]]
        for at, fingerprint in named
        if confirmed[at] and films.patients[at] not in known
    }


def _write(
    parent: Bundle,
    changed: dict[str, Weights],
    calibration: Calibration,
    record: dict,
    fingerprints: Sequence[str],
    out: Path,
) -> Bundle:
    # Drop the parent's results, because they were not measured on this model.
    manifest = {key: value for key, value in parent.manifest.items() if key != "results"}
    manifest |= {
        "recipe": RECIPE,
        "calibration": asdict(calibration),
        "adaptation": {**record, "created": datetime.now(UTC).date().isoformat()},
        "fingerprints": sorted({*parent.manifest.get("fingerprints", []), *fingerprints}),
    }
    bundle = Bundle.write(out, manifest, parent.networks() | changed)
    if LICENCE in parent.file_names:
        shutil.copy(parent.folder / LICENCE, out)
    return bundle
