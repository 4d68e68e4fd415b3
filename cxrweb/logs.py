"""A log formatter that writes one JSON object per line."""

import json
import logging
import traceback
from datetime import UTC, datetime

FIELDS = ("case", "model", "engine", "status", "status_code", "count", "child")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in FIELDS if hasattr(record, name)},
        }
        if record.exc_info and record.exc_info[0]:
            # Leave out the exception's message, because a database or decoder error can contain patient data.
            kind, error, trace = record.exc_info
            line["error"] = f"{kind.__module__}.{kind.__qualname__}"
            if isinstance(error, OSError) and error.strerror:
                line["cause"] = error.strerror
            line["trace"] = [f"{at.filename}:{at.lineno} {at.name}" for at in traceback.extract_tb(trace)]
        return json.dumps(line, default=str)
