"""Finds evidence in DICOM tags that an image is not a frontal chest X-ray of a human.

Only coded values count. Descriptions are free text in any language ("poumons face" is a frontal chest), so an
image without coded values is left for the gate network to judge from its pixels. The exception is the series
description of a derived image, because some devices identify a subtraction image nowhere else.
"""

import re
from dataclasses import replace

import numpy as np
from pydicom.dataset import Dataset

from classifier.imaging.dicom import tags
from classifier.imaging.dicom.facts import read_view
from classifier.imaging.radiograph import ImageKind, Radiograph
from classifier.imaging.tones import sample

RADIOGRAPHIC_MODALITIES = ("", "CR", "DX", "DR", "RG", "XR", "RX", "OT", "SC", "UNKNOWN")
_MODALITY_NAMES = {
    "CT": "a CT image",
    "MR": "an MR image",
    "US": "an ultrasound image",
    "MG": "a mammogram",
    "PT": "a PET image",
    "NM": "a nuclear medicine image",
    "XA": "an angiogram",
    "RF": "a fluoroscopy image",
}
RAW = 'This is the detector\'s raw image. Send the processed ("For Presentation") image instead.'
SUBTRACTION = "The DICOM tags say that this is a subtraction image, such as a soft-tissue or bone image."
_STORAGE = "1.2.840.10008.5.1.4.1.1."
_CLASS_MODALITIES = {"2": "CT", "2.1": "CT", "4": "MR", "4.1": "MR", "6.1": "US", "1.2": "MG", "128": "PT"}
_RAW_RADIOGRAPH_CLASS = _STORAGE + "1.1.1"

_CHEST = re.compile(r"CHEST|TH?ORAX|LUNG|\bCXR\b|\bRIBS?\b|HEART|PULMO")
_OTHER_PARTS = re.compile(
    r"\b(ABDOM\w*|KUB|PELVI\w*|HIP|SKULL|HEAD|BRAIN|FACE|JAW|MANDIBLE|SINUS\w*|ORBIT|NECK|\w*SPINE|SACRUM"
    r"|COCCYX|SHOULDER|CLAVICLE|SCAPULA|HUMERUS|ELBOW|(FORE|UPR|LOW)?ARM|WRIST|HAND|FINGER|THUMB|EXTREMITY"
    r"|\w*LIMB|FEMUR|THIGH|KNEE|PATELLA|TIBIA|FIBULA|LEG|CALF|ANKLE|FOOT|CALCANEUS|TOE|BREAST|TEETH|TOOTH)S?\b"
)
_NOT_FRONTAL = re.compile(
    r"\b(LL|RL|X?LAT|\w*LATERAL\w*|SEITLICH|PROFIL|[LR]LD|DECUB\w*|[LR][LAP]O|OBL|OBLIQ\w*|AXIAL)\b"
)
# These match the procedure names on a veterinary device, and the name of a veterinary clinic.
_ANIMAL_PROCEDURE = re.compile(r"(CANINE|FELINE|EQUINE)\b")
_ANIMAL_CLINIC = re.compile(r"\b(VETERINAR\w*|VETERINAIRE|ANIMAL|TIERKLINIK|TIERARZT\w*)\b")
_SUBTRACTED = re.compile(r"\b(SOFT ?TISSUE|BONES?|SUBTRACT\w*)\b")
_SUBTRACTED_NAME = re.compile(r"\b(SOFT.?TISSUE|BONE( IMAGE| ONLY| SUPPRESS\w*|$)|SUBTRACTED)")
# DICOM's derivation code for pixel by pixel subtraction.
_SUBTRACTION_CODE = "113062"
_WASHED_OUT = 0.15
_HUMAN = re.compile(r"HUMAN|HOMO|UNKNOWN|NONE")


def why_no_chest_radiograph(dataset: Dataset) -> str:
    """Return why the tags show that this is not a chest X-ray, or an empty string.

    A lateral view counts as a chest X-ray here. The message never quotes a tag, because that could identify
    the patient.
    """
    sop_class = tags.text(dataset, "SOPClassUID")
    modality = _CLASS_MODALITIES.get(sop_class.removeprefix(_STORAGE)) or _words(dataset, "Modality")
    if modality not in RADIOGRAPHIC_MODALITIES:
        kind = _MODALITY_NAMES.get(modality, "another kind of image")
        return f"The DICOM tags say that this is {kind}, not a radiograph."
    if re.search("LOCALIZER|SCOUT", _words(dataset, "ImageType")):
        return "The DICOM tags say that this is a scanner's scout view, not a radiograph."
    if _is_animal(dataset):
        return "The DICOM tags say that the patient is an animal."
    if _is_other_part(dataset):
        return "The DICOM tags name another body part, not the chest."
    return ""


def hold_reason_in_tags(dataset: Dataset) -> str:
    if reason := why_no_chest_radiograph(dataset):
        return reason
    sop_class = tags.text(dataset, "SOPClassUID")
    if _is_not_frontal(dataset):
        return "The DICOM tags say that this is a lateral, oblique or decubitus view, not a frontal one."
    if sop_class == _RAW_RADIOGRAPH_CLASS or _words(dataset, "PresentationIntentType") == "FOR PROCESSING":
        return RAW
    return SUBTRACTION if _is_subtraction(dataset) else ""


def image_kind(dataset: Dataset) -> ImageKind:
    is_capture = f"{tags.text(dataset, 'SOPClassUID')}.".startswith(f"{_STORAGE}7.")
    if _is_subtraction(dataset):
        return ImageKind.SUBTRACTION
    if is_capture and not _words(dataset, "PhotometricInterpretation").startswith("MONOCHROME"):
        return ImageKind.COLOUR_CAPTURE
    if hold_reason_in_tags(dataset):
        return ImageKind.OTHER
    return ImageKind.CAPTURE if is_capture else ImageKind.FRONTAL


def _is_subtraction(dataset: Dataset) -> bool:
    """Return whether this is a dual-energy or bone-suppressed image.

    The series description is considered only if the image type is DERIVED.
    """
    image_type = _words(dataset, "ImageType")
    described = _words(dataset, "SeriesDescription")
    codes = tags.values(tags.frame_group(dataset, "DerivationImageSequence"), "DerivationCodeSequence")
    return bool(
        _SUBTRACTED.search(image_type)
        or (image_type.startswith("DERIVED") and _SUBTRACTED_NAME.search(described))
        or any(
            isinstance(code, Dataset) and tags.text(code, "CodeValue") == _SUBTRACTION_CODE for code in codes
        )
    )


def looks_raw(dataset: Dataset, radiograph: Radiograph) -> bool:
    """Return whether an image seems to be unprocessed detector output.

    A linear (LIN) pixel intensity relationship is not enough, because some processed images declare it too.
    The body must also look almost white, as it does when values are proportional to exposure.
    """
    is_linear = _words(dataset, "PixelIntensityRelationship") == "LIN"
    if not is_linear or _words(dataset, "PresentationIntentType") == "FOR PRESENTATION":
        return False
    shown = replace(radiograph, pixels=np.ascontiguousarray(sample(radiograph.pixels))).display()
    darkest, middle, brightest = np.percentile(shown, [1, 50, 99])
    return bool(brightest - middle < _WASHED_OUT * (brightest - darkest))


def _words(holder: Dataset, *keywords: str) -> str:
    return " ".join(tags.text(holder, keyword) for keyword in keywords).upper().replace("_", " ").strip()


def _is_animal(dataset: Dataset) -> bool:
    species = _words(dataset, "PatientSpeciesDescription") or _words(
        tags.item(dataset, "PatientSpeciesCodeSequence"), "CodeMeaning"
    )
    if species:
        return not _HUMAN.search(species)
    has_breed = _words(dataset, "PatientBreedDescription") or tags.item(dataset, "PatientBreedCodeSequence")
    procedure = _ANIMAL_PROCEDURE.match(_words(dataset, "AcquisitionDeviceProcessingDescription"))
    return bool(has_breed or procedure or _ANIMAL_CLINIC.search(_words(dataset, "InstitutionName")))


def _is_other_part(dataset: Dataset) -> bool:
    anatomy = tags.item(tags.frame_group(dataset, "FrameAnatomySequence"), "AnatomicRegionSequence")
    part = _words(dataset, "BodyPartExamined") or _words(anatomy, "CodeMeaning")
    return bool(_OTHER_PARTS.search(part) and not _CHEST.search(part))


def _is_not_frontal(dataset: Dataset) -> bool:
    view = read_view(dataset).replace("_", " ") or _words(
        tags.item(dataset, "ViewCodeSequence"), "CodeMeaning"
    )
    rows_run_front_to_back = _words(dataset, "PatientOrientation").startswith(("A", "P"))
    return bool(_NOT_FRONTAL.search(view)) if view else rows_run_front_to_back
