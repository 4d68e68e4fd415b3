"""Creates cases with chosen results, so that tests do not have to run the model."""

import io
import itertools
import json
import secrets

from classifier.imaging import picture, rendering
from classifier.imaging.lungs import WHOLE_FILM
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Radiograph
from classifier.labels import LABELS
from classifier.models import (
    Backfill,
    CachedPicture,
    Case,
    ModelVersion,
    Overlay,
    Patient,
    Prediction,
    Status,
    Upload,
)
from classifier.network.bundle import DEFAULT_BUNDLE, MANIFEST
from classifier.services.cases import intake, pictures
from classifier.services.reading import references
from classifier.services.shared import files
from classifier.services.worker import scoring_loop
from tests.support import phantom

NUMBERS = itertools.count()
SMALL_FILM = phantom.chest(size=(64, 56))


def file_of(data, name="film.png"):
    file = io.BytesIO(data)
    file.name = name
    return file


def version(name="first"):
    active = not ModelVersion.objects.exists()
    known = ModelVersion.objects.filter(name=name).defer("manifest").first()
    return known or ModelVersion.objects.create(
        name=name,
        checksum=secrets.token_hex(32),
        manifest=json.loads((DEFAULT_BUNDLE / MANIFEST).read_bytes()),
        file_names=[],
        origin="installed",
        active=active,
    )


def predict(case, label, confidence=0.8, by=None, **details):
    probabilities = {f"p_{each}": confidence if each == label else (1 - confidence) / 2 for each in LABELS}
    details = {"uncertain": False, "engine": "int8", **probabilities, **details}
    return Prediction.objects.create(case=case, version=by or version(), label=label, **details)


def vendor(name="Vendor", **thresholds):
    """Return an imported model that gives a score for each of these findings."""
    fields = {"checksum": secrets.token_hex(32), "manifest": {}, "file_names": [], "origin": "imported"}
    fields |= {"thresholds": thresholds, "kind_code": "imported_scores" if thresholds else "imported_classes"}
    return ModelVersion.objects.get_or_create(name=name, defaults=fields)[0]


def score(case, by, **values):
    for code, value in values.items():
        case.scores.create(version=by, finding_id=code, value=value, positive=value >= by.thresholds[code])


def answer(case, by, **answers):
    """Store a model's answer for each finding, for a model that gives words instead of scores."""
    calls = {"present": True, "suspected": True, "absent": False}
    for code, said in answers.items():
        case.scores.create(version=by, finding_id=code, answer=said, positive=calls.get(said))


def import_findings(case, **present):
    for code, is_present in present.items():
        references.import_reference(None, case, "import", "present" if is_present else "absent", code)


def queued(by=None, name="film.png", batch=None, blind=False, data=None, **typed):
    sender = intake.Sender(by and by.user, Upload.Route.API, batch, blind, **typed)
    return intake.submit_film(sender, name, data or phantom.png(phantom.marked(SMALL_FILM, next(NUMBERS))))[
        0
    ].case


def scored(label="normal", confirmed="", confidence=0.8, facts=None, uncertain=False, case=None, **upload):
    case = case or queued(**upload)
    files.write(case.picture_key, picture.pack(Radiograph(SMALL_FILM, (0, 255))))
    files.write(case.small_key, rendering.to_png(shrink(SMALL_FILM)))
    result = predict(case, label, confidence, uncertain=uncertain)
    lung = [[0.2, 0.2], [0.45, 0.2], [0.45, 0.8], [0.2, 0.8]]
    Overlay.objects.create(
        prediction=result, heat_map=[[0, confidence]], heat_box=[0, 0, 1, 1], outline=[lung]
    )
    facts = dict(facts or {})
    if "patient_key" in facts:
        give_key(case, facts.pop("patient_key"))
    if "pcr" in facts:
        references.import_reference(None, case, "pcr", facts.pop("pcr"))
    Case.objects.filter(pk=case.pk).update(
        status=Status.SCORED, result=result, width=56, height=64, frame=WHOLE_FILM, **facts
    )
    if confirmed:
        references.import_label(None, case, confirmed)
    return fresh(case)


def give_key(case, key):
    Case.objects.filter(pk=case.pk).update(patient=Patient.objects.get_or_create(key=key)[0])


def upload(by, data, name="film.dcm", **fields):
    """Upload a file through the API, and return the case id from the response."""
    reply = by.post("/api/v1/cases/", {"image": file_of(data, name), **fields})
    assert reply.status_code in (200, 202), reply.text
    return reply.json()["id"]


def stopped(status, **upload):
    case = queued(**upload)
    Case.objects.filter(pk=case.pk).update(status=status, reason="A reason.")
    return fresh(case)


def fresh(case):
    return Case.objects.get(pk=case.pk)


def work(worker):
    """Release and score every waiting case. The gate could otherwise hold a synthetic image."""
    Case.objects.waiting().update(released=True)
    work_with_gate(worker)


def show_pictures(worker):
    """Create every case's display image, which a request for a heat map would otherwise wait for."""
    for case in Case.objects.exclude(width=None):
        pictures.request(case)
    work_with_gate(worker)


def work_with_gate(worker):
    while any(
        kind.objects.filter(status="queued", not_before=None).exists()
        for kind in (Case, CachedPicture, Backfill)
    ):
        assert worker.active_model()
        scoring_loop.score_for_a_turn(worker)
