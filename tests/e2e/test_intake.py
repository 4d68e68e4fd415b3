import csv
import sys

import pytest
from playwright.sync_api import expect

from tests.support import phantom
from tests.support.hostile import announce_upload, cap_memory, png_bomb, zip_bomb
from tests.support.phantom import film


def test_every_awkward_file_has_its_expected_outcome(new_site, shared):
    site = new_site().serve()
    api, folder = site.api(), shared / "intake"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))

    def send(rows):
        batches = {
            row["file"]: api.upload_batch({row["file"]: (folder / row["file"]).read_bytes()}) for row in rows
        }
        api.wait()
        return {name: api.json(f"batches/{batch}/files/")["results"] for name, batch in batches.items()}

    # These go first and are erased, since some have the reference's pixels and would join its case.
    for name, (file,) in send(row for row in rows if row["expect"] == "stopped").items():
        assert (file["state"] in ("held", "refused"), bool(file["reason"])) == (True, True), name
    for case in api.cases():
        assert case["prediction"] is None
        api.delete(f"cases/{case['id']}/").raise_for_status()
    reference = api.upload((folder / "reference.png").read_bytes())
    outcomes = send(others := [row for row in rows if row["expect"] != "stopped"])
    wanted = api.json(f"cases/{reference}/")["prediction"]

    wrong, other_labels = [], []
    for row in others:
        files = outcomes[row["file"]]
        states, first = [file["state"] for file in files], files[0]
        prediction = first["case"] and api.json(f"cases/{first['case']}/")["prediction"]
        # Lossless forms of the reference are copies of it.
        states = ["scored" if state == "duplicate" and prediction else state for state in states]
        same = states == ["scored"] and prediction["probabilities"] == pytest.approx(
            wanted["probabilities"], abs=0.1
        )
        stopped = first["state"] in ("held", "refused") and first["reason"] and not prediction
        right = {
            "same": same,
            "same_or_stopped": same or stopped,
            "scored": states == ["scored"],
            "archive": sum(bool(file["case"]) for file in files)
            == 3
            == len(states) - states.count("skipped"),
        }
        wrong += [] if right[row["expect"]] else [(row["file"], states, prediction)]
        if row["expect"].startswith("same") and same and prediction["label"] != wanted["label"]:
            other_labels.append(row["file"])
    assert (len(rows), wrong, other_labels) == (51, [], [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process's memory")
def test_bombs_and_oversized_uploads_are_refused_under_a_memory_cap(new_site):
    site = new_site().serve()
    api = site.api()
    api.upload(film())
    api.scored()
    cap_memory(site)
    processes = site.family()

    picture, archive = api.upload(png_bomb()), api.upload_batch({"bomb.zip": zip_bomb()})

    assert announce_upload(site, api, "cases/", 3 * 10**9) == (
        413,
        "The upload is too large: the limit is 200 MB.",
    )
    assert "200 MB" in api.post("cases/", files={"image": bytes(250 * 10**6)}).json()["detail"]
    assert announce_upload(site, api, "batches/", 21 * 10**9)[0] == 413
    assert [file["state"] for file in api.json(f"batches/{archive}/files/")["results"]] == ["refused"]
    api.upload(film(1))
    assert [case["status"] for case in api.scored()] == ["scored", "refused", "scored"]
    assert "megapixels" in api.json(f"cases/{picture}/")["reason"]
    assert site.family() == processes


def test_a_folder_goes_in_through_the_browser_across_a_lost_connection(new_site, visit, tmp_path):
    site = new_site(CXRWEB_MAX_FILM_MB="1").serve()
    site.add_person("cleo", "clinician")
    folder = tmp_path / "study"
    files = {f"{n % 2}/IM{n // 2}": film(n) for n in range(24)}
    files |= {
        "cd.zip": phantom.archive({"x.png": film(30), "y.png": film(0)}),
        "notes.txt": b"Hello",
        "huge.dcm": bytes(1_000_001),
    }
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    page = visit(site, "cleo")

    page.get_by_label("Patient id").fill("P1")
    page.set_input_files("#folder", folder)
    expect(page.get_by_role("alert")).to_contain_text("would be applied to all 27 files")
    page.get_by_label("Patient id").fill("")
    page.route("**/files/", lambda route: route.abort(), times=1)
    page.set_input_files("#folder", folder)

    expect(page.get_by_role("heading", name="Batch 1")).to_be_visible()
    expect(page.get_by_text("28 of 28")).to_be_visible()
    counts = dict(reversed(text.split()) for text in page.locator(".counts a").all_inner_texts())
    assert int(counts.pop("Scored")) + int(counts.pop("Held")) == 25
    assert counts == {"Refused": "1", "Failed": "0", "Duplicate": "1", "Skipped": "1", "Waiting": "0"}
    expect(page.get_by_role("row", name="study/huge.dcm")).to_contain_text("limit of 1 MB")
