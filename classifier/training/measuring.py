"""Measurement of the model card's metrics on held-out images, using the production inference engine."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from importlib.util import find_spec
from itertools import chain
from typing import Any

import cv2
import numpy as np

from classifier.imaging import lungs
from classifier.imaging.preprocessing import SIZE, shrink
from classifier.imaging.radiograph import Grey
from classifier.labels import COVID19, LABELS, NORMAL
from classifier.network.bundle import Bundle
from classifier.network.scoring import Scorer
from classifier.network.small_networks import Gate, Segmenter
from classifier.stats.curves import auc
from classifier.stats.intervals import proportion
from classifier.training import synthetic_negatives
from classifier.training.augmentation import cloud, harsh_look, resave
from classifier.training.corpus import Corpus
from classifier.training.evaluation import HELD, Scored, calls, figures, report, score_examples
from classifier.training.examples import Example, in_split
from classifier.training.realistic_mix import mix_figures
from classifier.training.targets import is_verified

BORDER = 24
BORDER_CELL = 8
TRIM = round(0.03 * SIZE)


def _with_marker(picture: Grey) -> Grey:
    picture = picture.copy()
    cv2.putText(picture, "L", (SIZE - 28, 28), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2, cv2.LINE_AA)
    return picture


HARMLESS_CHANGES: dict[str, Callable[[Grey], Grey]] = {
    "jpeg_90": lambda picture: resave(picture, 90),
    "gamma_0.8": lambda picture: np.rint(255 * (picture / 255) ** 0.8).astype(np.uint8),
    "side_marker": _with_marker,
    "trim_3": lambda picture: picture[TRIM:-TRIM, TRIM:-TRIM],
}


def _of_the_classifier(scorer: Scorer, corpus: Corpus, noisy: Sequence[str]) -> dict[str, Any]:
    """Return the figures that depend on VGG16 and its calibration, and not only on the gate or segmenter."""
    scored = {
        name: score_examples(scorer, films, f"Scoring {name}")
        for name in ("test", "external")
        if (films := in_split(corpus.examples, name))
    }
    results: dict[str, Any] = {"splits": {name: report(scored[name]) for name in scored}}
    adults = [each for each in scored.get("test", []) if each[0].age_group != "child"]
    if 0 < len(verified := [each for each in adults if is_verified(each[0], noisy)]) < len(adults):
        results["sound_adults"] = figures(verified)
    held_out = [each for each in corpus.other_diseases if each.split in ("test", "external")]
    others = score_examples(scorer, held_out, "Other diseases")
    for name in ("tuberculosis", "other_findings"):
        is_its = name == "tuberculosis"
        if called := [outcome.label for film, outcome in others if (film.label == "tuberculosis") == is_its]:
            results[name] = {label: _share(np.array(called) == label) for label in (*LABELS, HELD)}
    results["calls"] = calls(
        [each for each in chain(others, *scored.values()) if is_verified(each[0], noisy)]
    )
    results["mix"] = mix_figures(adults + others, noisy)
    if adults:
        results["stability"] = {name: _kept(scorer, adults, name) for name in HARMLESS_CHANGES}
    return results


def _noisy_sources(bundle: Bundle) -> Sequence[str]:
    return bundle.manifest.get("training", {}).get("settings", {}).get("noisy_sources", [])


def measure_start(scorer: Scorer, corpus: Corpus, successor: Bundle) -> dict[str, Any]:
    """Measure the bundle that a model started from, on the same images."""
    return {"version": scorer.bundle.version, **_of_the_classifier(scorer, corpus, _noisy_sources(successor))}


def measure(scorer: Scorer, corpus: Corpus) -> dict[str, Any]:
    """Return the manifest's "results", without any figure for which the data have no images."""
    splits = {name: in_split(corpus.examples, name) for name in ("test", "external")}
    results = _of_the_classifier(scorer, corpus, _noisy_sources(scorer.bundle))
    results["engine"] = scorer.engine
    if not splits["test"]:
        return results
    if (train := corpus.usable("train")) and find_spec("sklearn"):
        results["border_control"] = border_control(train, splits["test"])
    if scorer.gate:
        results["gate"] = _gate(scorer.gate, splits, in_split(corpus.unsuitable, "test"))
    if scorer.segmenter:
        results["segmenter"] = _segmenter(scorer.segmenter, splits["test"] + splits["external"])
    return results


def paper_row(scorer: Scorer, corpus: Corpus) -> dict[str, Any]:
    """Return a `paper` bundle's test metrics, and its COVID-19 rate on this corpus's healthy adults."""
    healthy = [e for e in in_split(corpus.examples, "test") if (e.label, e.age_group) == (NORMAL, "adult")]
    manifest = scorer.bundle.manifest
    test = manifest["results"]["splits"]["test"]
    scored = score_examples(scorer, healthy, f"Healthy adults, {manifest['recipe']}")
    return {
        "data": manifest["training"]["data"],
        **{figure: test[figure] for figure in ("n", "accuracy", "kappa", "covid19")},
        "healthy_adults_called_covid19": figures(scored)["normals_called_covid19"] if scored else _share([]),
    }


def border_control(train: Sequence[Example], test: Sequence[Example]) -> dict[str, Any]:
    """Measure how well the image's border alone, which shows almost no lung, predicts the label."""
    from sklearn.ensemble import ExtraTreesClassifier  # This needs the `train` extra.

    cells, depth = SIZE // BORDER_CELL, BORDER // BORDER_CELL
    edge = np.pad(np.zeros((cells - 2 * depth,) * 2, bool), depth, constant_values=True)
    known, unseen = (np.stack([shrink(each.picture, cells)[edge] for each in part]) for part in (train, test))
    forest = ExtraTreesClassifier(random_state=0).fit(known, [each.label for each in train])
    labels = np.array([each.label for each in test])
    chance = forest.predict_proba(unseen)[:, list(forest.classes_).index(COVID19)]
    return {
        "accuracy": _share(forest.predict(unseen) == labels, test),
        "covid19_auc": auc(labels == COVID19, chance).value,
    }


def _share(hits: Any, examples: Sequence[Example] | None = None) -> dict[str, Any]:
    return asdict(proportion(hits, [each.patient for each in examples] if examples else None))


def _kept(scorer: Scorer, scored: Sequence[Scored], change: str) -> dict[str, Any]:
    changed = [replace(each, picture=HARMLESS_CHANGES[change](each.picture)) for each, _ in scored]
    again = score_examples(scorer, changed, f"Stability, {change}")
    return _share([a.label == b.label != HELD for (_, a), (_, b) in zip(scored, again, strict=True)], changed)


def _gate(gate: Gate, splits: dict[str, list[Example]], unsuitable: Sequence[Example]) -> dict[str, Any]:
    """Return the fraction of each group of images that the gate holds."""
    rng = np.random.default_rng(0)
    test = splits["test"]
    groups = {
        **{name: [each.picture for each in films] for name, films in splits.items()},
        "harsh": [harsh_look(each.picture, np.random.default_rng(at)) for at, each in enumerate(test)],
        "clouded": [cloud(each.picture, each.lung_mask, rng) for each in test if each.lung_mask is not None],
        **{
            kind: [each.picture for each in unsuitable if each.label == kind]
            for kind in sorted({each.label for each in unsuitable})
        },
        "negative": [255 - each.picture for each in test],
        "turned": [synthetic_negatives.turned(each.picture, rng) for each in test],
    }
    return {
        name: _share([bool(gate.hold_reason(picture)) for picture in films])
        for name, films in groups.items()
        if films
    }


def _segmenter(segmenter: Segmenter, examples: Sequence[Example]) -> dict[str, Any]:
    """Return the segmenter's metrics for each class.

    The classes are kept apart because a segmenter that excluded consolidation would give abnormal images
    smaller lungs.
    """

    def of(films: Sequence[Example]) -> dict[str, Any]:
        outlines = [segmenter.outline(each.picture) for each in films]
        masked = [
            (o, each.lung_mask > 127)
            for o, each in zip(outlines, films, strict=True)
            if each.lung_mask is not None
        ]
        dice, kept = [], []
        for outline, mask in masked:
            found = lungs.fill([np.asarray(lung) for lung in outline], SIZE) > 0
            dice.append(2 * (found & mask).sum() / max(found.sum() + mask.sum(), 1))
            kept.append(
                (mask & (lungs.fill([lungs.kept_region(outline)], SIZE) > 0)).sum() / max(mask.sum(), 1)
            )
        return {
            "masks": len(masked),
            "dice": float(np.mean(dice)) if masked else None,
            "lung_kept": float(np.mean(kept)) if masked else None,
            "median_area": float(np.median([sum(lungs.areas(each)) for each in outlines])),
            "implausible": _share([bool(lungs.implausibility(each)) for each in outlines], films),
        }

    return {label: of(films) for label in LABELS if (films := [e for e in examples if e.label == label])}
