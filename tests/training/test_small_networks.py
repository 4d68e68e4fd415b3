import numpy as np
import pytest

from classifier.imaging import lungs
from classifier.network import small_networks
from classifier.network.head import softmax
from classifier.training import gate, segmenter
from classifier.training.examples import BadData, Example
from classifier.training.keras_small_networks import KerasNetwork
from tests.support.films import film

pytestmark = pytest.mark.slow


def test_folded_onnx_networks_compute_what_keras_trained():
    picture, rng = film("normal", 0), np.random.default_rng(0)

    def trained(architecture):
        network = KerasNetwork(architecture)
        for variable in network.model.weights:
            if variable.name != "kernel":
                variable.assign(
                    rng.uniform(0.3, 0.6, variable.shape) * (-0.1 if variable.name == "beta" else 1)
                )
            if variable.name == "moving_mean":
                variable.assign(rng.normal(0, 0.05, variable.shape))
        return network.folded_weights(), np.squeeze(
            network.model(small_networks.standardised_input(picture)[None])
        )

    weights, logits = trained(small_networks.gate)
    assert list(small_networks.Gate(weights, 0).probabilities(picture).values()) == pytest.approx(
        softmax(logits), abs=1e-3
    )
    weights, logits = trained(small_networks.segmenter)
    assert (
        np.abs(small_networks.OnnxNetwork(small_networks.segmenter, weights)(picture) - logits).max()
        < 0.05 * logits.std()
    )


def test_the_segmenter_learns_where_the_mask_is(monkeypatch):
    monkeypatch.setattr(segmenter, "BATCH_SIZE", 4)
    films = [film("normal", seed) for seed in range(3)]
    masks = [
        np.pad((each[30:180, 25:200] < 100).astype(np.uint8) * 255, [(30, 44), (25, 24)]) for each in films
    ]
    weights = segmenter.fit_segmenter(list(zip(films[1:], masks[1:], strict=True)), seed=0, steps=80)
    found = lungs.fill([np.array(lung) for lung in small_networks.Segmenter(weights).outline(films[0])], 224)
    assert (found & masks[0]).sum() / (found | masks[0]).sum() > 0.6


def test_a_gate_is_trained_on_every_kind_and_its_threshold_spares_val(monkeypatch):
    monkeypatch.setattr(gate, "BATCH_SIZE", 16)
    chests = [Example("", "normal", film("normal", seed)) for seed in range(3)]
    unsuitable = [Example("", kind, np.eye(224, dtype=np.uint8) * 255) for kind in gate.REAL_KINDS]
    with pytest.raises(BadData, match="'ct'"):
        gate.fit_gate(chests, unsuitable[:2], seed=0)
    weights = gate.fit_gate(chests, unsuitable, seed=0, steps=4)
    chance = small_networks.Gate(weights, 0).probabilities(chests[0].picture)[small_networks.CHEST]
    assert gate.threshold(weights, chests[:1]) == pytest.approx(min(chance, 0.5), abs=1e-4)
