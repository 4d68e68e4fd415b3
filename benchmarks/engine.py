"""Compares the int8 engine with Keras, and times the segmenter, gate and heat map. Use an idle machine.

python -m benchmarks.engine [--data corpus/manifest.csv] [--device gpu]

With --data it times one of that manifest's `test` images, and compares the labels from int8 and float on
all of them. The comparison uses the unsigned int8 kernels, which give the same sums on every CPU.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from classifier.imaging.limits import Limits
from classifier.imaging.preprocessing import network_input, shrink
from classifier.imaging.radiograph import Grey
from classifier.imaging.scoring_input import ScoringInput
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.cpu_engines import Int8Engine, checked_engine
from classifier.network.engines import EngineName
from classifier.network.head import Head
from classifier.network.imagenet import ensure_imagenet
from classifier.network.keras_engine import KerasEngine
from classifier.network.keras_networks import vgg16
from classifier.network.results import Score
from classifier.network.scoring import Scorer, vgg16_weights
from classifier.training.examples import read_examples

ROUNDS = 12
CALLS = 5
GPU_BATCHES = (1, 8, 32, 64)


def released(pictures: Sequence[Grey]) -> list[ScoringInput]:
    return [ScoringInput(picture, released=True) for picture in pictures]


def median_milliseconds(contenders: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Return each function's median time. They run in turns, so changes in load affect them all equally."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _, (name, call) in itertools.product(range(ROUNDS), contenders.items()):
        call()  # This untimed call lets the previous function's threads go idle.
        for _ in range(CALLS):
            start = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: float(np.median(each)) for name, each in times.items()}


def one_film(bundle: Bundle, imagenet: Path, film: Grey) -> None:
    weights = vgg16_weights(bundle, imagenet)
    engine, model = checked_engine(weights, bundle.manifest["int8"], threads=None), vgg16(weights)
    scorer, head = Scorer(bundle, engine), Head(bundle.weights("head"))
    gate, segmenter = scorer.gate, scorer.segmenter
    assert gate and segmenter  # noqa: PT018
    channels = network_input(film, "lungs", segmenter.outline(film))
    (maps,) = engine.maps([channels])
    times = median_milliseconds(
        {
            "Keras model.predict": lambda: model.predict(channels[None], verbose=0),
            engine.name: lambda: engine.maps([channels]),
            "whole score": lambda: scorer.score([ScoringInput(film, released=True)]),
            "segmenter": lambda: segmenter.outline(film),
            "gate": lambda: gate.hold_reason(film),
            "heat map": lambda: head.grad_cam(maps, head.features(maps)),
        }
    )
    for name, milliseconds in times.items():
        print(f"{name:20} {milliseconds:7.2f} ms")
    print(f"{engine.name} runs at {times['Keras model.predict'] / times[engine.name]:.1f}x Keras's speed")
    extras = times["segmenter"] + times["gate"] + times["heat map"]
    print(f"Segmenter, gate and heat map add {extras / (times['whole score'] - extras):.0%} per image")


def throughput(bundle: Bundle, imagenet: Path, films: Sequence[Grey]) -> None:
    for size in GPU_BATCHES:
        scorer = Scorer(bundle, KerasEngine(vgg16_weights(bundle, imagenet), gpu=True, batch_size=size))
        batches = itertools.cycle(
            [films[at % len(films)] for at in range(start, start + size)]
            for start in range(0, len(films), size)
        )
        times = median_milliseconds({"batch": lambda: scorer.score(released(next(batches)))})  # noqa: B023
        print(f"GPU, batches of {size:2}: {1000 * size / times['batch']:.0f} images per second")


def agreement(first: Scorer, second: Scorer, films: Sequence[Grey]) -> None:
    def results(scorer: Scorer) -> list[Score]:
        batches = (films[start : start + 32] for start in range(0, len(films), 32))
        scores = (score for batch in batches for score in scorer.score(released(batch)))
        return [score for score in scores if isinstance(score, Score)]

    pairs = list(zip(results(first), results(second), strict=True))
    same = np.array([ours.label == theirs.label for ours, theirs in pairs])
    ours, theirs = (np.array([pair[side].probabilities for pair in pairs]) for side in (0, 1))
    print(
        f"{first.engine} and {second.engine} agree on {same.sum()} of {len(same)} labels ({same.mean():.1%})"
    )
    unflagged = np.array([not (ours.uncertain or theirs.uncertain) for ours, theirs in pairs])
    print(f"They agree on {same[unflagged].sum()} of the {unflagged.sum()} that neither flags as uncertain")
    print(f"The largest difference in a probability is {np.abs(ours - theirs).max():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--imagenet", type=Path, metavar="DIR", help="a folder with the ImageNet weights")
    options = parser.parse_args()
    bundle = Bundle.open(DEFAULT_BUNDLE)
    imagenet = ensure_imagenet(user_cache_path("cxrweb-tests"), options.imagenet)
    if options.data:
        films = [example.picture for example in read_examples(options.data, Limits(), "test")]
    else:
        films = [shrink(np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8))]
    if options.device == "gpu":
        throughput(bundle, imagenet, films)
    else:
        one_film(bundle, imagenet, films[0])
    if options.data:
        int8 = Int8Engine(vgg16_weights(bundle, imagenet), bundle.manifest["int8"]["ranges"], unsigned=True)
        engine: EngineName = "keras" if options.device == "gpu" else "float"
        agreement(Scorer(bundle, int8), Scorer.load(bundle, imagenet, options.device, engine), films)


if __name__ == "__main__":
    main()
