"""Bytes to a radiograph."""

import io

import numpy as np
import pydicom
from PIL import Image, ImageOps

from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Facts, Radiograph, Unreadable


def decode(data: bytes, limits: Limits = Limits()) -> Radiograph:  # noqa: B008
    limits.check_film_bytes(len(data))
    try:
        if data[128:132] == b"DICM":
            film = pydicom.dcmread(io.BytesIO(data))
            pixels = film.pixel_array.astype(np.uint16)
            if film.PhotometricInterpretation == "MONOCHROME1":
                pixels = pixels.max() - pixels
            facts = Facts(
                patient_id=film.get("PatientID", ""),
                accession=film.get("AccessionNumber", ""),
                site=film.get("InstitutionName", ""),
                view=film.get("ViewPosition", ""),
            )
            return Radiograph(pixels, (float(pixels.min()), float(pixels.max())), facts)
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        return Radiograph(np.asarray(image.convert("L")), (0, 255))
    except Exception:
        raise Unreadable("The file is damaged or is not a picture.") from None
