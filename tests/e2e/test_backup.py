import hashlib
import json
import threading
import zipfile

import pytest

from tests.support.phantom import film
from tests.support.running import Api
from tests.support.servers import until

FINGERPRINT = """
from classifier.services.site.backup import kept_models
import hashlib, json
for model in kept_models():
    if model is not AuditEvent:
        fields = [each.attname for each in model._meta.concrete_fields if each.name != "restored_change"]
        rows = json.dumps(list(model.objects.order_by("pk").values(*fields)), default=str, sort_keys=True)
        print(model.__name__, hashlib.sha256(rows.encode()).hexdigest())
"""


def figures_of(api, path, batch):
    """Return the metrics, rounded because two databases may add up the same rows in different orders."""
    return json.loads(
        json.dumps(api.json(path, batch=batch)), parse_float=lambda text: round(float(text), 10)
    )


def files_of(api, cases):
    downloads = [api.get(f"cases/{case['id']}/original/") for case in cases]
    assert all(download.ok for download in downloads)
    return [hashlib.sha256(download.content).hexdigest() for download in downloads]


@pytest.mark.parametrize(("origin", "destination"), [("embedded", "hospital"), ("hospital", "embedded")])
def test_a_backup_taken_under_load_restores_on_the_other_stack(
    new_site, labelled_films, tmp_path, origin, destination
):
    site = new_site(origin).serve()
    api = site.api()
    batch = api.upload_batch({name: data for name, data, _ in labelled_films[::3]})
    for case, (_, _, label) in zip(api.scored(), labelled_films[::3], strict=True):
        api.post(f"cases/{case['id']}/reads/", json={"label": label, "note": "Röntgen"})
    api.post("reports/", json={"title": "Before the move"})
    stop, late = threading.Event(), []

    def keep_working():
        colleague = Api(site, api.token)
        while not stop.wait(0.25):
            late.append(colleague.upload(film(len(late))))
            colleague.post(f"cases/{late[-1]}/reads/", json={"label": "normal"})
            if len(late) % 3 == 0:
                colleague.delete(f"cases/{late[-2]}/")

    load = threading.Thread(target=keep_working)
    load.start()
    until(lambda: late)
    site.run("backup", tmp_path / "site.zip")
    stop.set()
    load.join()

    moved = new_site(destination, bare=True)
    moved.run("restore", tmp_path / "site.zip")
    moved.serve()
    there = Api(moved, api.token)
    there.wait()

    for path in ("cases/", "metrics/", "metrics/curves/", "metrics/breakdown/"):
        assert figures_of(there, path, batch) == figures_of(api, path, batch)
    assert there.json("reports/") == api.json("reports/")
    assert there.json("reports/")["count"] == 1
    assert there.json("metrics/", batch=batch)["n"] == 10
    assert (
        there.get("export/", params={"batch": batch}).text == api.get("export/", params={"batch": batch}).text
    )
    cases = there.cases()
    assert len(cases) > 10
    assert {case["status"] for case in cases} <= {"scored", "held"}
    assert set(files_of(there, cases)) == set(
        moved.query("print(*Case.objects.values_list('sha256', flat=True))").split()
    )
    there.upload(film(1000))
    assert len(there.scored()) == len(cases) + 1
    assert "has users or cases" in moved.run("restore", tmp_path / "site.zip", check=False).stderr


def test_every_row_comes_back_and_a_damaged_backup_restores_nothing(new_site, tmp_path):
    site = new_site().serve()
    api = site.api()
    api.upload(film(), "Müller.png", patient_id="007")
    api.post(f"cases/{api.scored()[0]['id']}/reads/", json={"label": "normal"})
    site.kill()
    site.run("backup", whole := tmp_path / "whole.zip")
    assert whole.stat().st_mode & 0o077 == 0
    assert "exists" in site.run("backup", whole, check=False).stderr
    with zipfile.ZipFile(whole) as archive:
        table = archive.getinfo("tables/classifier.read.jsonl")
    damaged = bytearray(whole.read_bytes())
    damaged[table.header_offset + 100] ^= 0xFF
    (tmp_path / "damaged.zip").write_bytes(damaged)

    fresh = new_site()  # Its database has been migrated, unlike those of the other restores.
    assert "not a whole CXRweb backup" in fresh.run("restore", tmp_path / "damaged.zip", check=False).stderr
    assert not [path for path in fresh.data.glob("files/**/*") if path.is_file()]
    fresh.run("restore", whole)

    assert fresh.query(FINGERPRINT) == site.query(FINGERPRINT)
