"""A synthetic chest X-ray (the phantom) in several file formats, so that tests need no patient's image."""

import io
import zipfile

import cv2
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset


def chest(seed=0, size=(512, 448)):
    """Return an upright frontal chest X-ray of `size` (rows, columns), which differs for each seed."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[0:1:128j, -1:1:128j].astype(np.float32)
    x = x * random.uniform(0.95, 1.05) + random.uniform(-0.03, 0.03)
    y = y + random.uniform(-0.02, 0.02)

    def oval(centre_x, centre_y, half_width, half_height):
        distance = np.hypot((x - centre_x) / half_width, (y - centre_y) / half_height)
        return np.clip((1 - distance) * 6 + 0.5, 0, 1)

    body = np.maximum.reduce([oval(0, 0.7, 0.92, 0.75), oval(0, 0.22, 1.1, 0.16), oval(0, 0, 0.25, 0.3)])
    lungs = np.maximum(oval(-0.41, 0.52, 0.33, 0.39), oval(0.41, 0.54, 0.33, 0.41))
    heart = oval(0.13, 0.64, random.uniform(0.28, 0.36), 0.17)
    diaphragm = np.maximum(oval(-0.38, 0.98, 0.52, 0.25), oval(0.38, 1.02, 0.52, 0.25))
    lungs *= (1 - heart) * (1 - diaphragm)
    ribs = np.clip(np.sin((y - 0.22 * x**2) * 62 + random.uniform(0, 6)), 0, 1)
    spine = np.exp(-((x / 0.11) ** 2))
    markings = cv2.GaussianBlur(random.normal(0, 0.12, x.shape), (0, 0), 1.5)
    tissue = 0.52 + 0.2 * y + 0.18 * spine + 0.06 * heart + lungs * (0.12 * ribs + markings - 0.42)
    picture = cv2.resize(0.03 + body * tissue, size[::-1], interpolation=cv2.INTER_CUBIC)
    return np.clip(picture * 255 + random.integers(-2, 3, size), 0, 255).astype(np.uint8)


def marked(picture, number):
    """Return a copy with `number` written into four pixels, so that it looks the same but is no duplicate."""
    picture = picture.copy()
    picture[len(picture) // 2, 8:12] = np.frombuffer(number.to_bytes(4), np.uint8)
    return picture


def saved(array, kind, **options):
    """Return an array or a Pillow image as the bytes of a file, in any format that Pillow can write."""
    image = array if isinstance(array, Image.Image) else Image.fromarray(array)
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(array):
    return saved(array, "PNG", compress_level=1)


def film(seed=0):
    """Return a small synthetic chest X-ray as the bytes of a PNG file."""
    return png(chest(seed, (256, 224)))


def jpeg(array):
    return saved(array, "JPEG", quality=95)


def twelve_bits(array):
    return np.rint(array * (4095 / 255)).astype(np.uint16)


def dataset(array, **tags):
    """Return a 12-bit CR dataset. An 8-bit array is scaled to 12 bits, and a tag set to None is omitted."""
    stored = twelve_bits(array) if array.dtype == np.uint8 and "BitsAllocated" not in tags else array
    pixel_data = stored.tobytes()
    defaults = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.ComputedRadiographyImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[pixel_data[::49].hex(), repr(sorted(tags))]),
        "Modality": "CR",
        "BodyPartExamined": "CHEST",
        "ViewPosition": "PA",
        "Rows": stored.shape[0],
        "Columns": stored.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 12,
        "HighBit": (tags.get("BitsStored") or 12) - 1,
        "PixelRepresentation": 0,
        "WindowCenter": 2048,
        "WindowWidth": 4096,
        "PixelData": pixel_data,
    }
    film = Dataset()
    film.file_meta = FileMetaDataset()
    film.file_meta.TransferSyntaxUID = tags.pop("TransferSyntaxUID", uid.ExplicitVRLittleEndian)
    for keyword, value in (defaults | tags).items():
        if value is not None:
            setattr(film, keyword, value)
    return film


def written(film):
    file = io.BytesIO()
    film.save_as(file, enforce_file_format=True)
    return file.getvalue()


def dicom(array, **tags):
    return written(dataset(array, **tags))


def archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        for name, data in members.items():
            zipped.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()
