import secrets
from pathlib import Path

from filelock import FileLock


def stored_secret(path: Path) -> str:
    """Return the secret that is stored in this file, generating it first if the file is empty or missing."""
    with FileLock(path.with_suffix(".lock")):
        path.touch(mode=0o600)
        if not path.stat().st_size:
            path.write_text(secrets.token_urlsafe(50))
        return path.read_text().strip()
