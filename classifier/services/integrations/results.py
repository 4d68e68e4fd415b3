"""A case's result as DICOM objects. They hold the patient's name, so they are never stored."""

import io

import numpy as np
from django.http import FileResponse
from django.utils import timezone
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from classifier.dicomnet.results import Result, names_a_study
from classifier.imaging import rendering
from classifier.imaging.headers import header_of
from classifier.imaging.silence import silence
from classifier.models import Action, Case, Original, Overlay, User
from classifier.services.cases import downloads, pictures
from classifier.services.shared import audit, files
from classifier.services.shared.errors import Refusal

REPORT, CAPTURE = KINDS = ("report", "capture")
NO_STUDY = "The film is not here as DICOM with a study, so there is nowhere to put its result."


def header_for(*originals: Original) -> Dataset:
    """Of the first that names a study. Each is verified, since a damaged id could be another patient's."""
    for original in originals:
        if not original.original_removed:
            try:
                data = files.read_original(original)
            except FileNotFoundError:
                raise Refusal(files.LOST) from None
            with silence:
                if names_a_study(header := header_of(data)):
                    return header
    raise Refusal(NO_STUDY)


def heat_picture(case: Case) -> NDArray[np.uint8]:
    drawn = Overlay.objects.get(prediction=case.result_id)
    return rendering.with_heat_map(pictures.waited_for(case).display(), drawn.heat_map, drawn.heat_box)


def build(case: Case, header: Dataset, kind: str) -> Dataset:
    from classifier.dicomnet import capture, report  # highdicom is slow to load, and most sites never need it

    assert case.result
    said = case.result
    result = Result(
        case=case.uuid,
        label=said.label,
        wording=said.wording,
        probabilities=said.probabilities,
        doubt=said.doubt,
        model=said.version.name,
        model_checksum=said.version.checksum,
        scored_at=timezone.localtime(said.created_at),
    )
    picture = heat_picture(case) if kind == CAPTURE else None
    with silence:
        if picture is None:
            return report.structured_report(header, result)
        return capture.secondary_capture(header, result, picture)


def download(user: User, case: Case, kind: str) -> FileResponse:
    """For those who may have the original, and of a case with a disclosed result."""
    dataset, file = build(case, header_for(*downloads.originals_for(user, case)), kind), io.BytesIO()
    with silence:
        dataset.save_as(file, enforce_file_format=True)
    file.seek(0)
    audit.record(user, Action.DOWNLOADED, case, f"The result as a DICOM {kind}")
    return FileResponse(
        file, as_attachment=True, filename=f"case-{case}-{kind}.dcm", content_type="application/dicom"
    )
