"""Scores images. The worker, calibration, and the `predict` and `evaluate` commands all use this module."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from joblib import cpu_count

from classifier.imaging import lungs
from classifier.imaging.framing import out_of_frame
from classifier.imaging.preprocessing import SIZE, Channels, network_input, shrink
from classifier.imaging.radiograph import Radiograph
from classifier.imaging.scoring_input import ScoringInput
from classifier.network.bundle import Bundle
from classifier.network.engines import Device, Engine, EngineName, load_engine
from classifier.network.familiarity import Familiarity, summary_of
from classifier.network.head import Calibration, Head
from classifier.network.imagenet import read_imagenet
from classifier.network.results import Classified, Held, Score
from classifier.network.small_networks import Gate, Segmenter
from classifier.network.vgg import Floats, Weights

UNFAMILIAR = "This image is unlike those that the model was trained on."
RELEASED = "This image was held as unsuitable, and the model may not have been trained on any like it."


@dataclass(frozen=True, eq=False)
class _Prepared:
    channels: Channels
    outline: list[list[lungs.Point]]
    box: lungs.Box
    doubt: str
    frame: lungs.Box


def vgg16_weights(bundle: Bundle, imagenet: Path) -> Weights:
    return read_imagenet(imagenet) | bundle.weights("vgg16")


class Scorer:
    def __init__(self, bundle: Bundle, engine: Engine) -> None:
        manifest = bundle.manifest
        self.bundle = bundle
        self.engine = engine.name
        self.batch_size = engine.batch_size
        self.gate = Gate(bundle.weights("gate"), manifest["gate"]["hold_below"]) if manifest["gate"] else None
        isolates_lungs = manifest["preprocessing"] == "lungs"
        self.segmenter = Segmenter(bundle.weights("segmenter")) if isolates_lungs else None
        self._engine = engine
        self._head = Head(bundle.weights("head"))
        self._calibration = Calibration(**manifest["calibration"])
        looks = bundle.weights("familiarity")
        self._familiarity = Familiarity(looks) if looks else None
        # Preprocess batches in parallel, so that a GPU is not kept waiting. Threads are enough, because
        # OpenCV and ONNX Runtime release the GIL.
        self._map = ThreadPoolExecutor(cpu_count()).map if engine.batch_size > 1 else map

    @classmethod
    def load(
        cls,
        bundle: Bundle,
        imagenet: Path,
        device: Device = "cpu",
        engine: EngineName | None = None,
        threads: int | None = None,
    ) -> "Scorer":
        """Return a scorer that has been warmed up on a blank image.

        `imagenet` is the path from `ensure_imagenet`, and `threads` limits the threads of a CPU engine.
        """
        weights = vgg16_weights(bundle, imagenet)
        scorer = cls(bundle, load_engine(weights, bundle.manifest["int8"], device, engine, threads))
        scorer.score([ScoringInput(np.zeros((SIZE, SIZE), np.uint8), released=True)])
        return scorer

    def score(self, films: Sequence[ScoringInput]) -> list[Score | Held]:
        """Return a `Score` for each image, or `Held` if it does not seem to be a frontal chest X-ray."""
        prepared = list(self._map(self._prepare, films))
        maps = iter(self._engine.maps([each.channels for each in prepared if isinstance(each, _Prepared)]))
        return [each if isinstance(each, Held) else self._conclude(each, next(maps)) for each in prepared]

    def classify(self, radiograph: Radiograph) -> Classified:
        """Score an image that has already passed the active model's gate."""
        (score,) = self.score([ScoringInput.of(radiograph, released=True)])
        return Classified(cast(Score, score), self.engine)

    def _prepare(self, film: ScoringInput) -> _Prepared | Held:
        if film.hold_reason and not film.released:
            return Held(film.hold_reason)
        small = shrink(film.small)
        hold_reason = self.gate.hold_reason(small) if self.gate else ""
        if hold_reason and not film.released:
            return Held(hold_reason)
        doubt = RELEASED if hold_reason else ""
        preprocessing = self.bundle.manifest["preprocessing"]
        if self.segmenter is None:
            return _Prepared(network_input(small, preprocessing), [], lungs.WHOLE_FILM, doubt, film.frame)
        outline = self.segmenter.outline(small)
        channels = network_input(small, preprocessing, outline)
        doubt = doubt or lungs.implausibility(outline)
        return _Prepared(channels, outline, lungs.kept_box(outline), doubt, film.frame)

    def _conclude(self, film: _Prepared, maps: Floats) -> Score:
        features = self._head.features(maps)
        probabilities = self._calibration.probabilities(self._head.logits(features))
        normal, pneumonia, covid19 = probabilities.tolist()
        label = self._calibration.label((normal, pneumonia, covid19))
        evidence = self._calibration.evidence((normal, pneumonia, covid19))
        strangeness = (
            float(self._familiarity.strangeness(summary_of(features))) if self._familiarity else None
        )
        doubt = film.doubt or (UNFAMILIAR if strangeness and strangeness > 1 else "")
        doubt = doubt or self._calibration.doubt((normal, pneumonia, covid19))
        if self.segmenter:
            # Mask the heat map to the lungs, because everything outside them was blacked out for VGG16.
            shown = shrink((film.channels[..., 0] > 0) * np.uint8(255), len(maps))
            maps = maps * np.divide(shown[..., None], 255, dtype=np.float32)
        start, end = out_of_frame([film.box[:2], film.box[2:]], film.frame)
        return Score(
            probabilities=(normal, pneumonia, covid19),
            label=label,
            uncertain=bool(doubt),
            doubt=doubt,
            # Scale by the evidence, so that a clear image does not get as bright a heat map as pneumonia.
            heat_map=self._head.grad_cam(maps, features) * np.float32(evidence),
            heat_box=(*start, *end),
            outline=[out_of_frame(lung, film.frame) for lung in film.outline],
            network_input=film.channels,
            features=features,
            strangeness=strangeness,
        )
