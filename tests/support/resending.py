"""One image in the forms in which a PACS, a router or a person sends it again."""

import imagecodecs
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.support import phantom

FORMS = ("first", "router's tag", "site added", "new UIDs", "JPEG 2000", "implicit", "anonymised", "PNG")


def tags_of(number, **changes):
    return {
        "PatientID": f"MRN{number // 2:04}",
        "PatientName": f"PERSON{number // 2}^GIVEN",
        "PatientBirthDate": f"19{50 + number // 2}0304",
        "AccessionNumber": f"ACC{number}",
        "StudyDate": f"202105{1 + number:02}",
        "StudyInstanceUID": f"2.25.1{number}",
        "SOPInstanceUID": f"2.25.2{number}",
        "SeriesInstanceUID": f"2.25.5{number}",
    } | changes


def image(number, form="first", **changes):
    """Return a file of this image in this form. Images 0 and 1 share a patient, as do 2 and 3, and so on."""
    pixels = phantom.twelve_bits(phantom.chest(number, (160, 144)))
    if form == "PNG":
        return phantom.png(pixels)
    tags = (
        tags_of(number)
        | {
            "first": {},
            "router's tag": {"StationName": "ROUTER"},
            "site added": {"InstitutionName": "St. Mary ICU"},
            "new UIDs": {"SOPInstanceUID": f"2.25.3{number}", "StudyInstanceUID": f"2.25.4{number}"},
            "JPEG 2000": {"TransferSyntaxUID": uid.JPEG2000Lossless},
            "implicit": {"TransferSyntaxUID": uid.ImplicitVRLittleEndian},
            "anonymised": {
                **dict.fromkeys(["PatientID", "PatientName", "AccessionNumber"], "Anonymous"),
                **{"PatientBirthDate": "19000101", "SOPInstanceUID": "2.25.9", "StudyInstanceUID": None},
            },
        }[form]
    )
    dataset = phantom.dataset(pixels, **tags | changes)
    if form == "JPEG 2000":
        dataset.PixelData = encapsulate(
            [imagecodecs.jpeg2k_encode(pixels, codecformat="J2K", reversible=True)]
        )
    return phantom.written(dataset)
