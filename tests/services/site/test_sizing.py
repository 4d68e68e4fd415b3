import pytest
from django.db import connection

from classifier.services.site import sizing

GB = 10**9


@pytest.mark.parametrize(
    ("cores", "gigabytes", "processes"), [(1, 1, 2), (2, 64, 2), (8, 64, 8), (8, 9, 4), (96, 512, 16)]
)
def test_a_worker_has_a_process_for_each_core_that_memory_allows(
    monkeypatch, settings, cores, gigabytes, processes
):
    monkeypatch.setattr(sizing, "cpu_count", lambda: cores)
    monkeypatch.setattr(sizing, "memory_bytes", lambda: gigabytes * GB)
    monkeypatch.setattr(sizing, "most_connections", lambda: 300)

    assert sizing.worker_processes(prefers_threads=False) == processes
    assert sizing.worker_processes(prefers_threads=True) == 2
    for chosen, expected in ((1, 2), (5, 5)):
        settings.WORKER_PROCESSES = chosen
        assert sizing.worker_processes(prefers_threads=False) == expected


@pytest.mark.parametrize(("limit", "is_limited"), [("max\n", False), ("1000000\n", True)])
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch, limit, is_limited):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(sizing, "CGROUP_LIMITS", [tmp_path / "memory.max", tmp_path / "absent"])

    assert (sizing.memory_bytes() == 1_000_000) == is_limited


@pytest.mark.parametrize(
    ("cores", "gigabytes", "processes"), [(2, 64, 1), (6, 64, 2), (16, 1, 1), (16, 64, 4), (96, 512, 4)]
)
def test_the_web_server_has_more_processes_on_a_larger_machine(
    monkeypatch, settings, cores, gigabytes, processes
):
    monkeypatch.setattr(sizing, "cpu_count", lambda: cores)
    monkeypatch.setattr(sizing, "memory_bytes", lambda: gigabytes * GB)
    monkeypatch.setattr(sizing, "most_connections", lambda: 300)

    assert sizing.web_processes() == processes
    settings.WEB_PROCESSES = 7
    assert sizing.web_processes() == 7


def test_a_stock_postgresql_server_limits_the_processes(db, monkeypatch):
    monkeypatch.setattr(sizing, "cpu_count", lambda: 64)
    monkeypatch.setattr(sizing, "memory_bytes", lambda: 512 * GB)

    chosen = sizing.worker_processes(prefers_threads=False), sizing.web_processes()

    assert chosen == {"sqlite": (16, 4), "postgresql": (10, 2)}[connection.vendor]
