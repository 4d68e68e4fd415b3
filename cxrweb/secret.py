import secrets
from pathlib import Path

from filelock import FileLock


def stored_secret(path: Path) -> str:
    """The secret in this file, which the first process to ask for it generates."""
    with FileLock(path.with_suffix(".lock")):
        path.touch(mode=0o600)
        if not path.stat().st_size:
            path.write_text(secrets.token_urlsafe(50))
        return path.read_text().strip()
