import numpy as np
import pytest

from classifier.network.head import FLAT_FEATURES, ZONED_FEATURES, Calibration, Head, pool, softmax


def random_head(features, seed=0):
    rng = np.random.default_rng(seed)
    shapes = {"dense_256": (features, 256), "dense_128": (256, 128), "logits": (128, 3)}
    kernels = {f"{name}/kernel": rng.normal(0, shape[0] ** -0.5, shape) for name, shape in shapes.items()}
    return kernels | {f"{name}/bias": rng.normal(0, 0.1, shape[1]) for name, shape in shapes.items()}


def test_the_head_equals_kerass():
    from classifier.network.keras_networks import dense_layers, set_weights

    weights, features = random_head(40), np.random.default_rng(1).random((5, 40), np.float32)
    model = dense_layers(40, dropout=0.5)
    set_weights(model, weights)
    assert Head(weights).logits(features) == pytest.approx(np.asarray(model(features)), abs=1e-5)


def test_a_head_is_served_the_features_that_it_was_trained_on():
    from classifier.network.keras_networks import later_blocks

    maps = np.random.default_rng(0).integers(256, size=(14, 14, 512), dtype=np.uint8)
    trained_on = np.asarray(later_blocks({}, maps.shape, 1.0, "float32")(maps[None]))[0]
    assert Head(random_head(ZONED_FEATURES)).features(maps) == pytest.approx(trained_on, abs=1e-3)
    assert Head(random_head(FLAT_FEATURES)).features(maps).shape == (FLAT_FEATURES,)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_matches_finite_differences(seed):
    head, features = Head(random_head(20, seed)), np.random.default_rng(seed).random(20)

    def log_odds(features):
        normal = softmax(head.logits(features))[..., 0]
        return np.log((1 - normal) / normal)

    slopes = (log_odds(features + 1e-6 * np.eye(20)) - log_odds(features)) / 1e-6
    assert head.abnormality_gradient(features) == pytest.approx(slopes, abs=1e-4)


def test_the_heat_map_marks_evidence_for_pneumonia_and_not_against():
    weights = {name: np.zeros_like(tensor) for name, tensor in random_head(2 * 49).items()}
    weights["dense_256/kernel"][:, :2] = np.tile(np.eye(2), (49, 1))
    weights["dense_128/kernel"][:2, :2] = np.eye(2)
    weights["logits/kernel"][:2] = [[0, 1, 1], [1, 0, 0]]  # Filter 0 is abnormal, and filter 1 normal.
    maps = np.zeros((14, 14, 2), np.float32)
    maps[3, 10, 0] = maps[9, 2, 1] = 5
    heat = Head(weights).grad_cam(maps, pool(maps))
    assert np.argwhere(heat).tolist() == [[3, 10]]
    assert heat.max() == 1


@pytest.mark.parametrize("threshold", [0.06, 0.45])
def test_a_sites_threshold_sets_which_negatives_are_close_and_the_heat_maps_scale(threshold):
    calibration = Calibration(uncertain_below=0.6, default_threshold=0.142, threshold=threshold)
    close, far = ((1 - share, share, 0) for share in (0.98 * threshold, 0.3 * threshold))

    assert calibration.evidence(close) == pytest.approx(0.5, abs=0.01)
    assert (bool(calibration.doubt(close)), bool(calibration.doubt(far))) == (True, False)
