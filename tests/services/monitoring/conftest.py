from types import SimpleNamespace

import pytest

from classifier.services.monitoring import disk


@pytest.fixture(autouse=True)
def _ample_disk(monkeypatch):
    """Keep the free space of the machine that runs the tests from raising an alert."""
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: SimpleNamespace(free=1e12, total=2e12))
