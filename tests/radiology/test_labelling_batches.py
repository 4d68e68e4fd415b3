import json
import os
import signal
import subprocess
import sys

import pytest
from joblib import delayed

from classifier.radiology.labelling import Labeller, batches


def test_other_processes_read_with_the_sites_phrases_and_keep_the_order(monkeypatch):
    monkeypatch.setattr(batches, "FEWEST_CHARACTERS", 0)
    additions = [{"nodule": ["blob"]}, {}]
    texts = [f"{'Lungs clear. ' * number}There is {'a' if number % 3 else 'no'} blob." for number in range(9)]

    readings = batches.read_all(json.dumps(additions), texts)

    assert readings == list(map(Labeller(*additions).read, texts))
    assert [each.mentions["nodule"].label for each in readings] == ["absent", "present", "present"] * 3


def test_the_texts_are_still_read_when_a_child_process_dies(monkeypatch, caplog):
    monkeypatch.setattr(batches, "FEWEST_CHARACTERS", 0)
    monkeypatch.setattr(batches, "cpu_count", lambda: 2)
    monkeypatch.setattr(batches, "delayed", lambda _: lambda *_: delayed(os._exit)(1))
    texts = ["Mrs Smith has a left pleural effusion."] * 4

    readings = batches.read_all("[{}, {}]", texts)

    assert readings == list(map(Labeller().read, texts))
    assert "TerminatedWorkerError" in caplog.text
    assert "Smith" not in caplog.text


KILLED_WHILE_READING = """
import os, signal, threading
from classifier.radiology.labelling import batches
batches.cpu_count = lambda: 2
text = "The lungs are clear. There is a small left pleural effusion. " * 10
batches.read_all("[{}, {}]", [text] * 400)
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGKILL]).start()
batches.read_all("[{}, {}]", [text] * 5000)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not give an orphan a new parent.")
def test_child_processes_end_when_their_parent_is_killed():
    command = [sys.executable, "-c", KILLED_WHILE_READING]
    with subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0) as parent:
        try:
            # The children share the pipe, so it closes only when all of them have ended.
            parent.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            os.killpg(parent.pid, signal.SIGKILL)
            raise
    assert parent.returncode == -signal.SIGKILL
