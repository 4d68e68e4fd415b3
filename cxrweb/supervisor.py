"""Runs several commands as child processes, restarts any that exit, and stops them all together."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

logger = logging.getLogger(__name__)

RESTART_PAUSE_SECONDS = 2
GRACE_SECONDS = 10
PR_SET_PDEATHSIG = 1


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


class Child:
    def __init__(self, name: str, arguments: Sequence[str], inherited: Sequence[int]) -> None:
        self.name, self.arguments, self.inherited = name, arguments, inherited
        self.start()

    def start(self) -> None:
        self.started = time.monotonic()
        # A child gets its own process group, so that Ctrl-C reaches only the supervisor and killing the group
        # also kills the child's own children. A child that inherits listening sockets stays in the
        # supervisor's group instead, so that it cannot outlive the supervisor and keep the port open.
        self.process = subprocess.Popen(
            [sys.executable, sys.argv[0], *self.arguments],
            stdin=subprocess.DEVNULL,
            pass_fds=self.inherited,
            process_group=None if self.inherited else 0,
            preexec_fn=_die_with_parent,
        )

    def revive(self) -> None:
        if self.process.poll() is not None and time.monotonic() > self.started + RESTART_PAUSE_SECONDS:
            logger.warning(
                "Restarting a child", extra={"child": self.name, "status": self.process.returncode}
            )
            self.kill()
            self.start()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self.inherited:
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)


def stop_requested() -> threading.Event:
    """Install signal handlers, and return an event that is set on Ctrl-C, SIGTERM or a closed terminal."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(number, lambda *_: stop.set())
    return stop


def supervise(commands: Mapping[str, Sequence[str]], inherited: Sequence[int] = ()) -> None:
    """Run these commands until a stop is requested. Each of them gets the `inherited` file descriptors."""
    stop = stop_requested()
    children = [Child(name, arguments, inherited) for name, arguments in commands.items()]
    try:
        while not stop.wait(0.2):
            for child in children:
                child.revive()
    finally:
        for child in children:
            child.process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.kill()
