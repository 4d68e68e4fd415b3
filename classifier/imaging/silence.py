import logging
import threading
import warnings
from contextlib import ExitStack


class _Silence:
    """A context manager that mutes the image libraries' warnings and logs, which can quote patient data.

    Warning filters and log levels are global, so all threads share one instance.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(warnings.catch_warnings(action="ignore"))
                for logger in map(logging.getLogger, ("pydicom", "PIL", "tifffile", "imagecodecs")):
                    self._undo.callback(logger.setLevel, logger.level)
                    logger.setLevel(logging.CRITICAL + 1)
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


silence = _Silence()
