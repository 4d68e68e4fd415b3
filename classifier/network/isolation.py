"""Runs a model in a child process, so that a hang, crash or memory leak cannot affect the worker.

The child receives bytes and returns scores. It does not load Django, and has no database connection and none
of the site's environment variables. The child's code is in `isolated_child.py`.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from classifier.imaging.limits import Limits, describe_bytes
from classifier.imaging.radiograph import Unreadable
from classifier.network import isolated_child
from classifier.network.isolated_child import Reply
from classifier.network.results import Outcome, Predictor

INHERITED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "PYTHONHOME")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
SHORTEST_LOADING_SECONDS = 120
WATCH_SECONDS = 0.1
LONGEST_REASON = 600


class ModelFailed(Exception):
    """The model could not be loaded, or gave no result for an image. The message names the cause."""


class ModelDied(ModelFailed):
    """The model's process ended unexpectedly, perhaps because something else killed it."""


@dataclass(frozen=True)
class Allowance:
    seconds: float
    """The time limit for one image."""
    memory_bytes: int
    idle_priority: bool = True


class IsolatedModel:
    """A model that runs in a child process. On Linux, the child dies when the thread that created it ends."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._connection, theirs = Pipe()
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        arguments = (theirs.fileno(), os.getpid(), allowance.memory_bytes, int(allowance.idle_priority))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", isolated_child.__name__, *map(str, arguments)],
                env=inherited | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def load(self, loader: Callable[[], Predictor]) -> None:
        """Have the child call `loader`, which must be picklable."""
        self._ask(loader, max(SHORTEST_LOADING_SECONDS, self._allowance.seconds))

    def score(self, data: bytes, limits: Limits, is_stored_picture: bool = False) -> Outcome:
        """Decode and score an image. Raise `Unreadable` if the file cannot be decoded."""
        return self._ask((data, limits, is_stored_picture), self._allowance.seconds)

    def kill(self) -> None:
        """End the process. Any thread may call this."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()

    def _ask(self, request: object, seconds: float) -> Any:
        answered, too_slow = threading.Event(), threading.Event()

        def watch() -> None:
            deadline = self._clock() + seconds
            while not answered.wait(WATCH_SECONDS):
                if self._clock() > deadline:
                    too_slow.set()
                    self.kill()
                    return

        threading.Thread(target=watch, daemon=True).start()
        try:
            self._connection.send(request)
            reply, value = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            if too_slow.is_set():
                raise ModelFailed(f"The model took longer than the limit of {seconds:g} seconds.") from None
            raise ModelDied(f"The model's process {_ending(self._process.returncode)}.") from None
        finally:
            answered.set()
        if reply == Reply.UNREADABLE:
            raise Unreadable(value)
        if reply == Reply.OUT_OF_MEMORY:
            self.close()
            limit = describe_bytes(self._allowance.memory_bytes)
            raise ModelFailed(f"The model needed more memory than the limit of {limit}.")
        if reply == Reply.FAILED:
            # The message may quote names from the graph, so remove characters that a database would reject.
            raise ModelFailed("".join(c if c.isprintable() else " " for c in value[:LONGEST_REASON]).strip())
        return value

    def _clock(self) -> float:
        """Return a monotonic time that excludes the time the child has spent waiting for a CPU core.

        This keeps a model from timing out only because the machine is busy.
        """
        with suppress(OSError):
            waited_ns = Path(f"/proc/{self._process.pid}/schedstat").read_text().split()[1]
            return time.monotonic() - int(waited_ns) / 1e9
        return time.monotonic()


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed, perhaps because the machine ran out of memory"
    return f"crashed ({signal.strsignal(-status)})"
