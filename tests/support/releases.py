"""The code of earlier releases, taken from this clone's history."""

import io
import subprocess
import sys
import tarfile

import pytest

from tests.support.servers import ROOT

# Each release's commit, and its launcher for tests.
RELEASES = {
    "0.1.0": ("5407d10", "tests/e2e/launcher.py"),
    "0.2.0": ("bcde8c8", "tests/support/launcher.py"),
}
AWAIT_BACKFILLS = """
import time
while Backfill.objects.exclude(status="failed").exists():
    time.sleep(0.2)
print(list(Backfill.objects.values_list("reason", flat=True)))
"""


def launcher_of(release, folder):
    """Unpack a release into the folder, and return the command that runs its own code."""
    commit, launcher = RELEASES[release]
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"commit {commit} is not in this clone")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return sys.executable, folder / launcher


def await_backfills(site):
    """Wait until the workers have finished all backfill jobs, and check that none failed."""
    code = f"from classifier.models import Backfill\n{AWAIT_BACKFILLS}"
    assert site.run("shell", "--no-imports", "-c", code, timeout=180).stdout.strip() == "[]"


def as_before(now, before):
    """Return the current release's response without the keys that the earlier release's did not have."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {key: as_before(now[key], before[key]) for key in before if key in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(as_before, now, before))
    return now
