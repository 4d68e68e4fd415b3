"""The child process in which `isolation.py` runs a model.

It sets its resource limits before it imports any large library.
"""

import ctypes
import os
import pickle
import re
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from classifier.network.packages import BadModel

PR_SET_PDEATHSIG = 1
# How ONNX Runtime and OpenCV report a failed allocation.
NO_MEMORY = re.compile("bad_alloc|failed to allocate", re.IGNORECASE)


class Reply(IntEnum):
    DONE = 0
    UNREADABLE = 1
    OUT_OF_MEMORY = 2
    FAILED = 3


def restrain(memory_bytes: int, idle_priority: bool) -> None:
    """Limit this process's memory and priority, so that it does not compete with the active model.

    On Linux it also becomes the first process to be killed if the machine runs out of memory.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Leave Ctrl-C for the parent process to handle.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold a patient's image.
    with suppress(ValueError):  # Raised if the system's limit is already lower.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    if idle_priority:
        os.nice(19)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        with suppress(OSError):
            if idle_priority:
                os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def serve(connection: Connection) -> None:
    """Load the model that the first request names, and score the image in each later one."""
    from classifier.imaging import picture
    from classifier.imaging.decoding import decode
    from classifier.imaging.radiograph import OutOfMemory, Unreadable

    def attempt(step: Callable[[Any], Any]) -> tuple[Reply, Any]:
        try:
            return Reply.DONE, step(pickle.loads(connection.recv_bytes()))
        except picture.DamagedPicture:
            return Reply.UNREADABLE, "The stored image is damaged."
        except Exception as error:
            if isinstance(error, MemoryError | OutOfMemory) or NO_MEMORY.search(str(error)):
                return Reply.OUT_OF_MEMORY, None
            if isinstance(error, Unreadable):
                return Reply.UNREADABLE, str(error)
            return Reply.FAILED, str(error) if isinstance(error, BadModel) else f"The model failed: {error}"

    def score(request: tuple[bytes, Any, bool]) -> Any:
        data, limits, is_stored_picture = request
        return predict(picture.unpack(data) if is_stored_picture else decode(data, limits))

    reply, predict = attempt(lambda loader: loader())
    connection.send((int(reply), None if reply == Reply.DONE else predict))
    while True:  # Sending fails once the parent has gone, which ends the process.
        reply, value = attempt(score)
        connection.send((int(reply), value))


if __name__ == "__main__":
    descriptor, parent, memory_bytes, idle_priority = map(int, sys.argv[1:])
    restrain(memory_bytes, bool(idle_priority))
    if os.getppid() == parent:
        serve(Connection(descriptor))
