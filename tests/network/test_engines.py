import numpy as np
import pytest

from classifier.imaging.preprocessing import network_input, shrink
from classifier.network.cpu_engines import Int8Engine, checked_engine
from classifier.network.engines import NoEngine, gpu_obstacle
from classifier.network.float_engine import FloatEngine
from classifier.network.scoring import Scorer, vgg16_weights
from tests.support.phantom import chest


@pytest.fixture(scope="module")
def weights(shipped, imagenet):
    return vgg16_weights(shipped, imagenet)


@pytest.fixture(scope="module")
def inputs():
    return [network_input(shrink(chest(seed)), "lungs") for seed in range(3)]


@pytest.fixture(scope="module")
def exact(weights, inputs):
    return np.array(FloatEngine(weights).maps(inputs))


def error(maps, exact):
    return np.linalg.norm(np.array(maps) - exact) / np.linalg.norm(exact)


@pytest.mark.slow
def test_keras_computes_the_same_network_whatever_fills_the_batch(weights, inputs, exact):
    from classifier.network.keras_engine import KerasEngine

    engine = KerasEngine(weights, gpu=False, batch_size=2)
    maps = engine.maps(inputs)
    assert error(maps, exact) < 1e-4
    # On some CPUs, the order of summation depends on an image's position in the batch.
    assert error(engine.maps(inputs[1:2])[0], maps[1]) < 1e-5


def test_int8_is_close_to_float(shipped, weights, inputs, exact):
    engine = Int8Engine(weights, shipped.manifest["int8"]["ranges"], unsigned=True)
    assert 0 < error(engine.maps(inputs), exact) < 0.12
    assert error(engine.probe(), shipped.manifest["int8"]["reference"]) < 1e-3


def test_int8_that_fails_its_self_check_gives_way_to_float(shipped, weights, caplog):
    int8 = shipped.manifest["int8"]
    engine = checked_engine(weights, int8 | {"reference": 1.1 * np.array(int8["reference"])}, threads=1)
    assert engine.name == "float"
    assert "differs from the reference" in caplog.text


def test_asking_for_a_gpu_without_one_is_an_error(shipped, imagenet, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NoEngine, match="no NVIDIA driver"):
        Scorer.load(shipped, imagenet, device="gpu")


def test_a_driver_without_cuda_in_tensorflow_is_no_gpu(monkeypatch, tmp_path):
    from classifier.network.keras_networks import has_gpu

    (tmp_path / "nvidia-smi").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ("cxrweb[gpu]" in gpu_obstacle()) is not has_gpu()
