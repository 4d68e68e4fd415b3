import os
import subprocess
import sys

from tests.support.servers import ROOT

# The probe exits at the import, so no telemetry is sent even if this test fails.
PROBE = """
import os, sys

def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime" and os.environ["ORT_DISABLE_TELEMETRY"] != "1":
        os._exit(3)

sys.addaudithook(watch)
from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.small_networks import Segmenter
Segmenter(Bundle.open(DEFAULT_BUNDLE).weights("segmenter"))
assert "onnxruntime" in sys.modules
"""


def test_the_inference_runtime_is_told_to_keep_quiet_and_writes_no_device_id(tmp_path):
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}

    done = subprocess.run([sys.executable, "-c", PROBE], cwd=ROOT, env=environment)

    assert (done.returncode, list(tmp_path.iterdir())) == (0, [])
