import json
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest

from classifier.network.imagenet import HUB_FILE, WeightsUnavailable, ensure_imagenet, read_imagenet


def test_the_hubs_own_file_serves_offline_and_racing_starts_agree(tmp_path, imagenet):
    header = json.dumps({"__metadata__": {}}).encode()
    (tmp_path / HUB_FILE).write_bytes(
        struct.pack("<Q", len(header)) + header + imagenet.read_bytes() + b"dense"
    )
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(ensure_imagenet, [tmp_path / "cache"] * 2, [tmp_path] * 2)
    assert first == second
    assert first.read_bytes() == imagenet.read_bytes()
    (tmp_path / HUB_FILE).unlink()
    assert ensure_imagenet(tmp_path / "cache", tmp_path) == first


def test_a_damaged_cache_is_replaced_from_another_machines(tmp_path, imagenet):
    (tmp_path / imagenet.name).write_bytes(b"cut short")
    assert ensure_imagenet(tmp_path, imagenet.parent).read_bytes() == imagenet.read_bytes()


@pytest.mark.parametrize(
    ("content", "words"), [(None, "holds neither"), (b"", "damaged"), (b"<html>" * 9, "damaged")]
)
def test_a_wrong_folder_is_explained_and_nothing_is_cached(tmp_path, content, words):
    if content is not None:
        (tmp_path / HUB_FILE).write_bytes(content)
    with pytest.raises(WeightsUnavailable, match=f"{words}.*CXRWEB_IMAGENET_DIR"):
        ensure_imagenet(tmp_path / "cache", tmp_path)
    assert not list((tmp_path / "cache").glob("*.bin"))


def test_a_hub_that_refuses_is_explained(tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    script = f"from classifier.network.imagenet import *; ensure_imagenet(Path({str(tmp_path)!r}))"
    with HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "no_proxy": "127.0.0.1",
        }
        process = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True
        )
        hub.shutdown()
    assert "WeightsUnavailable: The ImageNet weights could not be downloaded" in process.stderr


def test_tensors_are_found_under_the_right_names(imagenet):
    weights = read_imagenet(imagenet)
    assert sum(tensor.size for tensor in weights.values()) == 14_714_688
    # The first values of features.0 in torchvision's VGG16.
    assert weights["block1_conv1/bias"][:2] == pytest.approx([0.4034, 0.3778], abs=1e-4)
    assert weights["block1_conv1/kernel"][0, :, 0, 0] == pytest.approx([-0.5537, 0.1427, 0.5290], abs=1e-4)
    # A bias that was read from the wrong offset would hold kernel weights, which are several times smaller.
    layers = {name.split("/")[0] for name in weights}
    assert all(np.std(weights[f"{layer}/bias"]) > np.std(weights[f"{layer}/kernel"]) for layer in layers)
