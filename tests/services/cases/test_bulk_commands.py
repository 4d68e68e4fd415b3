import csv
import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.core.management import CommandError, call_command

from classifier.labels import LABELS
from classifier.models import Batch, Case, Priority, Reference
from classifier.services.cases import samples
from classifier.services.metrics import comparison
from tests.support import phantom, records


def write_films(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(phantom.film(seed))
    return folder


def labels():
    return dict(Case.objects.values_list("uploads__path", "confirmed_label"))


def test_class_folders_give_labels_once_and_only_when_asked(site, tmp_path):
    folder = write_films(tmp_path / "in", ["train/COVID-19/a.png", "No Finding/a.png", "negative/b.png"])

    call_command("import_images", folder)
    assert not Reference.objects.exists()
    for _ in range(2):
        call_command("import_images", folder, "--labels-from-folders")

    assert labels() == {"train/COVID-19/a.png": "covid19", "No Finding/a.png": "normal", "negative/b.png": ""}
    assert Reference.objects.count() == 2
    assert set(Case.objects.values_list("priority", flat=True)) == {Priority.BULK}


def test_the_same_film_in_two_class_folders_gets_no_label(site, tmp_path, capsys):
    for label in ("covid19", "normal"):
        write_films(tmp_path / "in", [f"{label}/a.png"])

    call_command("import_images", tmp_path / "in", "--labels-from-folders")

    assert Case.objects.get().confirmed_label == ""
    assert "Conflict" in capsys.readouterr().out


def test_a_manifest_gives_labels_and_patients_to_this_batch_alone(clinician, tmp_path):
    earlier = records.scored(name="b.png")
    folder = write_films(tmp_path / "in", ["x/a.png", "b.png"])
    (manifest := tmp_path / "manifest.csv").write_text(
        "file,label,patient id\nx/a.png,covid,007\nb.png,normal,007\n"
    )

    call_command("import_images", folder, "--manifest", manifest, "--user", "clinician")

    own = clinician.json("cases/")["results"]
    assert {(case["confirmed_label"], case["patient_id"]) for case in own} == {
        ("covid19", "007"),
        ("normal", "007"),
    }
    assert records.fresh(earlier).confirmed_label == ""


@pytest.fixture
def serve_folder():
    running = []

    def serve(folder):
        running.append(
            ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
        )
        threading.Thread(target=running[-1].serve_forever, args=[0.01]).start()
        return f"http://127.0.0.1:{running[-1].server_port}/"

    yield serve
    for server in running:
        server.shutdown()
        server.server_close()


@pytest.fixture
def published(tmp_path, serve_folder, monkeypatch):
    """Serve three synthetic X-rays from localhost in place of the public samples."""
    folder = write_films(tmp_path / "public", [f"{label}.png" for label in LABELS])
    url, sets = serve_folder(folder).rstrip("/"), []
    for label in LABELS:
        films = {f"{label}.png": hashlib.sha256((folder / f"{label}.png").read_bytes()).hexdigest()}
        sets.append(
            {"label": label, "site": "Public", "credit": "By its authors.", "folder": url, "films": films}
        )
    (tmp_path / "samples.json").write_text(json.dumps(sets))
    monkeypatch.setattr(samples, "CATALOGUE", tmp_path / "samples.json")
    return folder


def test_samples_have_their_own_dashboard_and_go_in_one_step(published, worker, admin, tmp_path):
    own = records.scored(confirmed="normal")
    for _ in range(2):
        call_command("load_samples")
    records.work(worker)

    assert [sum(row) for row in admin.json("metrics/", samples="true")["confusion_matrix"]] == [1, 1, 1]
    assert admin.json("metrics/")["n"] == 1
    assert list(comparison.labelled()) == [own]
    assert "By its authors." in admin.text(Case.objects.last().get_absolute_url())

    admin.post("/samples/remove/")
    assert (list(Case.objects.all()), Batch.objects.count()) == ([own], 0)
    assert len(list((tmp_path / "files").glob("cases/*/*"))) == 1


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda file: file.write_bytes(b"other"), "checksum"), (lambda file: file.unlink(), "404")],
)
def test_a_sample_that_is_wrong_or_gone_is_named_and_the_rest_load(site, published, damage, cause):
    damage(published / "normal.png")

    with pytest.raises(CommandError, match=cause):
        call_command("load_samples")

    assert labels() == {"pneumonia.png": "pneumonia", "covid19.png": "covid19"}


def test_the_catalogue_is_the_published_films(site, shared, serve_folder):
    folder = shared / "data" / "full_size"
    rows = list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))

    call_command("load_samples", "--mirror", serve_folder(folder))

    assert labels() == {row["file"]: row["label"] for row in rows}
    assert {sample.url for sample in samples.catalogue()} == {row["url"] for row in rows}
