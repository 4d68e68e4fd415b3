"""Builds DICOM objects that contain a case's result. They include the patient's name, so are never stored."""

import io
from dataclasses import dataclass

import numpy as np
from django.http import FileResponse
from django.utils import timezone
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from classifier.dicomnet.results import Result, why_no_result
from classifier.dicomnet.tables import CAPTURE_CLASSES, REPORT_CLASSES
from classifier.imaging import rendering
from classifier.imaging.headers import header_of, summary_of
from classifier.imaging.silence import silence
from classifier.models import Action, Case, Delivery, Original, Overlay, Upload, User
from classifier.services.cases import downloads, headers, owed_results, pictures
from classifier.services.cases.identity import Identity
from classifier.services.shared import audit, files
from classifier.services.shared.errors import Refusal

CLASSES = {Delivery.Kind.REPORT.value: REPORT_CLASSES, Delivery.Kind.CAPTURE.value: CAPTURE_CLASSES}
NO_STUDY = "The image is not stored here as DICOM, so there is no study to attach a DICOM result to."

REMOVED = "The original file has been removed, and a DICOM result needs its header. Send the image again."


@dataclass(frozen=True)
class Source:
    """The original DICOM file whose patient and study details are copied into a result."""

    original: Original
    header: Dataset
    stated: Upload
    """The details in the header, held in an unsaved `Upload`."""

    @classmethod
    def read(cls, original: Original) -> "Source":
        """Read an original file, or raise `Refusal` if a DICOM result cannot be built from it.

        The file's checksum is verified, because a corrupted id could put the result in the wrong record.
        """
        if original.original_removed:
            raise Refusal(REMOVED)
        try:
            data = files.read_original(original)
        except FileNotFoundError:
            raise Refusal(files.LOST) from None
        with silence:
            header = header_of(data)
            if reason := why_no_result(header) if header else NO_STUDY:
                raise Refusal(reason)
        # The header is parsed a second time, because reading a value from `header` would replace the raw
        # bytes that the result must copy.
        return cls(original, header, headers.record(Upload(sha256=original.sha256), summary_of(data)))


def heat_picture(case: Case) -> NDArray[np.uint8]:
    drawn = Overlay.objects.get(prediction=case.result_id)
    return rendering.with_heat_map(pictures.waited_for(case).display(), drawn.heat_map, drawn.heat_box)


def build(case: Case, source: Source, sop_class: str) -> Dataset:
    # Imported here because highdicom is slow to load and most sites never need it.
    from classifier.dicomnet import capture, report

    assert case.result
    said = case.result
    result = Result(
        case=case.uuid,
        original=source.original.uuid,
        label=said.label,
        wording=said.wording,
        probabilities=said.probabilities,
        explanation=said.explanation,
        doubt=said.doubt,
        model=said.version.name,
        model_checksum=said.version.checksum,
        scored_at=timezone.localtime(said.created_at),
    )
    picture = heat_picture(case) if sop_class in CAPTURE_CLASSES else None
    with silence:
        if picture is None:
            return report.structured_report(source.header, result, sop_class)
        return capture.secondary_capture(source.header, result, picture)


def _agreeing_source(user: User, case: Case) -> Source:
    """Return the user's highest-precedence original whose header agrees with the case, or raise `Refusal`."""
    identity, refusals = Identity.of(case), []
    precedence = {upload.sha256: at for at, upload in reversed(list(enumerate(identity.sources)))}
    originals = downloads.originals_for(user, case)
    for original in sorted(originals, key=lambda each: precedence.get(each.sha256, len(identity.uploads))):
        try:
            source = Source.read(original)
        except Refusal as refusal:
            refusals.append(str(refusal))
            continue
        if not (obstacle := owed_results.obstacle(case, identity, source.stated)):
            return source
        refusals.append(f"A DICOM result could be filed in the wrong record. {obstacle}")
    raise Refusal(next((each for each in refusals if each != NO_STUDY), NO_STUDY))


def is_downloadable(user: User, case: Case) -> bool:
    """Return whether the user has a stored DICOM file of this case whose header agrees with it."""
    stored = {each.sha256 for each in downloads.originals_for(user, case) if not each.original_removed}
    identity = Identity.of(case)
    theirs = (each for each in identity.uploads if each.sha256 in stored and each.study_uid)
    return any(not owed_results.obstacle(case, identity, each) for each in theirs)


def download(user: User, case: Case, kind: str) -> FileResponse:
    """Return the case's result as a DICOM file download.

    The result must already have been disclosed to the user, who must be allowed to download the original.
    """
    dataset, file = build(case, _agreeing_source(user, case), CLASSES[kind][0]), io.BytesIO()
    with silence:
        dataset.save_as(file, enforce_file_format=True)
    file.seek(0)
    audit.record(user, Action.DOWNLOADED, case, f"The result as a DICOM {kind}")
    return FileResponse(
        file, as_attachment=True, filename=f"case-{case}-{kind}.dcm", content_type="application/dicom"
    )
