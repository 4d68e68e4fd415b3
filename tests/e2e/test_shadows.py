"""Tests shadow models on a real site: when one hangs, when processes are killed, and in a backup."""

import os
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.support import onnx_models, phantom
from tests.support.browsing import serious_faults
from tests.support.onnx_models import model_processes
from tests.support.servers import until


def upload(api, count):
    for number in range(count):
        api.upload(phantom.png(phantom.chest(number)))
    api.scored()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_a_hanging_model_holds_up_nothing_and_dies_with_its_worker(new_site, tmp_path, stack):
    site = new_site(stack, CXRWEB_LEASE_SECONDS="6", CXRWEB_SHADOW_SECONDS="3600")
    api = site.api()
    site.run("install_model", onnx_models.write_misbehaving(tmp_path / "spins", "spins"), "--shadow")
    site.run("install_model", onnx_models.write(tmp_path / "works"), "--shadow")
    worker = site.serve("--no-worker").start_worker()
    works, spins = (f"models/{each['id']}/scoring/" for each in api.json("models/")["results"][:2])

    upload(api, 3)
    until(lambda: not api.json(works)["waiting"])

    assert (api.count("scored"), api.json(works)["unscored"], api.json(spins)["waiting"]) == (3, 0, 3)
    until(lambda: len(model_processes(site)) == 2 and "Shadow job finished" in site.log)
    for model in (models := model_processes(site)):
        until(lambda model=model: os.sched_getscheduler(model.pid) == os.SCHED_IDLE)
        assert Path(f"/proc/{model.pid}/oom_score_adj").read_text().strip() == "1000"

    # A clean stop gives the image back without counting the attempt.
    worker.terminate()
    worker.wait(60)
    assert all(map(has_ended, models))
    jobs = "print(set(ShadowJob.objects.values_list('status', 'attempts')))"
    assert site.query(jobs) == "{('queued', 0)}"

    worker = site.start_worker()
    (model,) = until(lambda: model_processes(site))
    until(lambda: sum(model.cpu_times()[:2]) > 3)
    pool = site.pool_processes()
    for process in (worker, *pool):
        process.kill()
    until(lambda: has_ended(model))
    until(lambda: "running" not in site.query(jobs))
    assert (api.json(spins)["waiting"], api.json(spins)["failed"]) == (3, 0)


def test_an_admin_runs_restored_models_over_past_cases_in_turns(new_site, visit, tmp_path):
    first = new_site()
    first.add_person("ada", "admin")
    first.run("install_model", onnx_models.write(tmp_path / "works"), "--shadow")
    first.run("install_model", onnx_models.write_misbehaving(tmp_path / "grows", "grows"))
    first.run("backup", tmp_path / "backup.zip")
    site = new_site(bare=True, CXRWEB_SHADOW_PROCESSES="1")
    site.run("restore", tmp_path / "backup.zip")
    api = site.serve().api()
    grows, works = (each["id"] for each in api.json("models/")["results"][:2])
    upload(api, 6)
    until(lambda: not api.json(f"models/{works}/scoring/")["unscored"])
    page = visit(site, "ada")

    page.goto(f"/models/{grows}/")
    page.get_by_role("button", name="Switch on").click()
    page.get_by_role("button", name="Score them in the background").click()

    expect(page.locator("#shadow .big")).to_have_text("Paused")
    expect(page.locator("#shadow-failures")).to_contain_text("more memory than the limit of 4 GB")
    expect(page.get_by_role("button", name="Resume and retry")).to_be_visible()
    assert serious_faults(page) == []
    page.goto(f"/models/{works}/")
    expect(page.locator("#shadow .big")).to_have_text("On")
    expect(page.locator("#shadow-failures")).to_be_hidden()
    assert site.query(f"print(Score.objects.filter(version={works}, answer='').count())") == "12"
