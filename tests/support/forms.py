"""One phantom in every form that must decode to the same picture. Each builder takes the 8-bit picture."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate

from tests.support.phantom import dataset, dicom, jpeg, png, saved, twelve_bits, written

NO_WINDOW = {"WindowCenter": None, "WindowWidth": None}
EIGHT_BITS = {"BitsAllocated": 8, "BitsStored": 8, **NO_WINDOW}
COLOUR = {**EIGHT_BITS, "SamplesPerPixel": 3, "PlanarConfiguration": 0, "PhotometricInterpretation": "RGB"}
YBR = COLOUR | {"PhotometricInterpretation": "YBR_FULL"}
MONOCHROME1 = {"PhotometricInterpretation": "MONOCHROME1"}
SHUFFLED = np.random.default_rng(0).permutation(256).astype(np.uint8)
"""SHUFFLED[grey] is that grey's index in the palette UNSHUFFLED."""
UNSHUFFLED = np.argsort(SHUFFLED).astype(np.uint8)


def item(**tags):
    made = Dataset()
    made.update(tags)
    return [made]


def lut(entries, first=0, bits=16, dtype="<u2"):
    (made,) = item()
    made.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 2**16, first, bits])
    made.add_new("LUTData", "OW", np.rint(entries).astype(dtype).tobytes())
    return [made]


def sixteen_bits(picture):
    return picture.astype(np.uint16) * 257


def signed(picture):
    return twelve_bits(picture).astype(np.int16) - 2048


def rgb(picture):
    return np.dstack([picture] * 3)


def ybr(picture):
    return np.dstack([picture, np.full_like(picture, 128), np.full_like(picture, 128)])


def opaque(channels):
    return np.dstack([channels, np.full(channels.shape[:2], np.iinfo(channels.dtype).max, channels.dtype)])


def squared(picture):
    """16-bit values that only a square root makes into the picture again."""
    return picture.astype(np.uint16) ** 2


def wrapped(picture, stream, syntax, fragments=1, **tags):
    return dicom(picture, TransferSyntaxUID=syntax, PixelData=encapsulate([bytes(stream)], fragments), **tags)


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def lossless_jpeg(array, bits=12, **options):
    return imagecodecs.jpeg8_encode(array, lossless=True, bitspersample=bits, **options)


def jpeg_12(picture):
    return imagecodecs.jpeg8_encode(twelve_bits(picture), level=95, bitspersample=12)


def jpeg_2000(array, **options):
    return imagecodecs.jpeg2k_encode(array, **{"codecformat": "j2k", "reversible": True} | options)


def run_length(picture, **tags):
    film = dataset(picture, **tags)
    film.compress(uid.RLELossless, encoding_plugin="pydicom")
    return written(film)


def big_endian(picture):
    file = io.BytesIO()
    film = dataset(twelve_bits(picture).astype(">u2"), TransferSyntaxUID=uid.ExplicitVRBigEndian)
    dcmwrite(file, film, enforce_file_format=True)
    return file.getvalue()


def bare(picture, implicit):
    film, file = dataset(picture), io.BytesIO()
    del film.file_meta
    dcmwrite(file, film, implicit_vr=implicit, little_endian=True)
    return file.getvalue()


def palette_dicom(picture):
    tags = {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = sixteen_bits(UNSHUFFLED).tobytes()
    return dicom(SHUFFLED[picture], **EIGHT_BITS, PhotometricInterpretation="PALETTE COLOR", **tags)


def paletted(picture):
    image = Image.fromarray(SHUFFLED[picture])
    image.putpalette(UNSHUFFLED.repeat(3).tobytes())
    return image


def enhanced(picture):
    groups = item(
        PixelValueTransformationSequence=item(RescaleSlope=-1, RescaleIntercept=4095),
        FrameVOILUTSequence=item(WindowCenter=2048, WindowWidth=4096),
    )
    return dicom(255 - picture, NumberOfFrames=1, SharedFunctionalGroupsSequence=groups, **NO_WINDOW)


def sigmoid(picture):
    brightness = np.clip(picture / 255, 0.001, 0.999)
    stored = np.rint(2048 + 1000 / 4 * np.log(brightness / (1 - brightness))).astype(np.uint16)
    return dicom(stored, WindowWidth=1000, VOILUTFunction="SIGMOID")


def with_garbage(picture):
    garbage = np.random.default_rng(0).integers(0, 16, picture.shape, dtype=np.uint16) << 12
    return dicom(twelve_bits(picture) | garbage)


def with_overlay(picture):
    stored = twelve_bits(picture)
    stored[10:60, 10:60] |= 0x8000
    return dicom(stored, **NO_WINDOW)


def tiff_with_thumbnail(picture):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(picture[::4, ::4], subfiletype=1)
        writer.write(picture)
    return file.getvalue()


def interlaced_png(picture):
    passes = [
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    ]
    rows = (row for top, down, left, across in passes for row in picture[top::down, left::across])
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *picture.shape[::-1], 8, 0, 0, 0, 1),
        b"gAMA": struct.pack(">I", 100000),
        b"IDAT": zlib.compress(b"".join(b"\x00" + row.tobytes() for row in rows)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks.items())


def with_decimal_commas(picture):
    data = dicom(255 - picture, RescaleSlope="-1.000", RescaleIntercept="4095.000")
    return data.replace(b"-1.000", b"-1,000").replace(b"4095.000", b"4095,000")


def float_dicom(picture):
    numbers = (picture / 255).astype(np.float32).tobytes()
    absent = dict.fromkeys(["PixelData", "BitsStored", "HighBit", "PixelRepresentation"])
    return dicom(picture, BitsAllocated=32, FloatPixelData=numbers, **absent, **NO_WINDOW)


def ybr_422(picture):
    pairs = picture.reshape(-1, 2)
    packed = np.hstack([pairs, np.full_like(pairs, 128)]).tobytes()
    return dicom(picture, **COLOUR | {"PhotometricInterpretation": "YBR_FULL_422"}, PixelData=packed)


ROOTS = np.sqrt(np.arange(2**16)).clip(0, 255) / 255
RAMP = np.linspace(0, 1, 4096)

EXACT_FORMS = {
    "plain DICOM": dicom,
    "implicit VR": lambda p: dicom(p, TransferSyntaxUID=uid.ImplicitVRLittleEndian),
    "deflated": lambda p: dicom(p, TransferSyntaxUID=uid.DeflatedExplicitVRLittleEndian),
    "big endian": big_endian,
    "no preamble": lambda p: dicom(p)[132:],
    "no preamble or meta, implicit": lambda p: bare(p, implicit=True),
    "no preamble or meta, explicit": lambda p: bare(p, implicit=False),
    "preamble that looks like a TIFF": lambda p: b"II*\x00" + dicom(p)[4:],
    "MONOCHROME1": lambda p: dicom(255 - p, **MONOCHROME1),
    "MONOCHROME1 and INVERSE": lambda p: dicom(255 - p, **MONOCHROME1, PresentationLUTShape="INVERSE"),
    "MONOCHROME1, no window": lambda p: dicom(255 - p, **MONOCHROME1, **NO_WINDOW),
    "MONOCHROME1, off-centre window": lambda p: dicom(
        (255 - p).astype(np.uint16) * 4 + 500, **MONOCHROME1, WindowCenter=1010.5, WindowWidth=1021
    ),
    "MONOCHROME1, signed": lambda p: dicom(
        signed(255 - p), **MONOCHROME1, PixelRepresentation=1, WindowCenter=0
    ),
    "MONOCHROME1, VOI LUT": lambda p: dicom(
        squared(255 - p), **MONOCHROME1, BitsStored=16, VOILUTSequence=lut(ROOTS * 65535)
    ),
    "two windows": lambda p: dicom(p, WindowCenter=[2048.0, 1500.5], WindowWidth=[4096.0, 2000.5]),
    "empty tags": lambda p: dicom(p, WindowCenter="", WindowWidth="", RescaleSlope="", RescaleIntercept=""),
    "window of no width": lambda p: dicom(p, WindowWidth=0),
    "8-bit window on 12 bits": lambda p: dicom(p, WindowCenter=128, WindowWidth=256),
    "16-bit window on 12 bits": lambda p: dicom(p, WindowCenter=32768, WindowWidth=65536),
    "12-bit VOI LUT on 16 bits": lambda p: dicom(
        sixteen_bits(p), BitsStored=16, VOILUTSequence=lut(RAMP * 4095)
    ),
    "LINEAR_EXACT": lambda p: dicom(
        p, RescaleSlope="0.0002442", WindowCenter=0.5, WindowWidth=1, VOILUTFunction="LINEAR_EXACT"
    ),
    "SIGMOID": sigmoid,
    "VOI LUT of 12 bits in 16, beside a window": lambda p: dicom(
        squared(p), BitsStored=16, VOILUTSequence=lut(ROOTS * 4095), WindowCenter=30000, WindowWidth=60000
    ),
    "VOI LUT of 8 bits": lambda p: dicom(squared(p), BitsStored=16, VOILUTSequence=lut(ROOTS * 255, bits=8)),
    "VOI LUT of packed bytes": lambda p: dicom(
        squared(p), BitsStored=16, VOILUTSequence=lut(ROOTS * 255, bits=8, dtype="u1")
    ),
    "VOI LUT from a negative input": lambda p: dicom(
        signed(255 - p), PixelRepresentation=1, VOILUTSequence=lut(RAMP[::-1] * 4095, first=2**16 - 2048)
    ),
    "modality LUT": lambda p: dicom(squared(p), BitsStored=16, ModalityLUTSequence=lut(ROOTS * 4095)),
    "rescaled": lambda p: dicom(
        p, RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=3096, WindowWidth=8191
    ),
    "negative slope": lambda p: dicom(255 - p, RescaleSlope=-1, RescaleIntercept=4095),
    "negative slope and MONOCHROME1": lambda p: dicom(
        p, RescaleSlope=-1, RescaleIntercept=4095, **MONOCHROME1
    ),
    "signed": lambda p: dicom(signed(p), PixelRepresentation=1, WindowCenter=0),
    "signed, not extended": lambda p: dicom(signed(p) & 0xFFF, PixelRepresentation=1, WindowCenter=0),
    "10 bits": lambda p: dicom(twelve_bits(p) >> 2, BitsStored=10, **NO_WINDOW),
    "14 bits called 16": lambda p: dicom(twelve_bits(p) << 2, BitsStored=16, **NO_WINDOW),
    "16 bits called 12": lambda p: dicom(sixteen_bits(p), **NO_WINDOW),
    "32 bits": lambda p: dicom(twelve_bits(p).astype(np.uint32), BitsAllocated=32, BitsStored=32),
    "high bit 15": lambda p: dicom(twelve_bits(p) << 4, HighBit=15),
    "high bit 15 in name only": lambda p: dicom(p, HighBit=15),
    "garbage in unused bits": with_garbage,
    "overlay in a high bit": with_overlay,
    "zero spacing": lambda p: dicom(p, PixelSpacing=[0, 0]),
    "enhanced object": enhanced,
    "secondary capture": lambda p: dicom(
        p, **EIGHT_BITS, Modality="OT", BodyPartExamined=None, ViewPosition=None
    ),
    "RGB": lambda p: dicom(rgb(p), **COLOUR),
    "RGB by plane": lambda p: dicom(p, **COLOUR | {"PlanarConfiguration": 1}, PixelData=p.tobytes() * 3),
    "YBR": lambda p: dicom(ybr(p), **YBR),
    "palette DICOM": palette_dicom,
    "RLE": run_length,
    "RLE, YBR": lambda p: run_length(ybr(p), **YBR),
    "JPEG lossless": lambda p: wrapped(p, lossless_jpeg(twelve_bits(p)), uid.JPEGLosslessSV1, fragments=3),
    "JPEG lossless, predictor 6": lambda p: wrapped(
        p, lossless_jpeg(twelve_bits(p), predictor=6), uid.JPEGLossless
    ),
    "JPEG lossless, RGB": lambda p: wrapped(p, lossless_jpeg(rgb(p), 8), uid.JPEGLosslessSV1, **COLOUR),
    "JPEG-LS": lambda p: wrapped(p, imagecodecs.jpegls_encode(twelve_bits(p)), uid.JPEGLSLossless),
    "JPEG-LS, signed": lambda p: wrapped(
        p,
        imagecodecs.jpegls_encode(signed(p).view("u2")),
        uid.JPEGLSLossless,
        PixelRepresentation=1,
        WindowCenter=0,
    ),
    "JPEG 2000": lambda p: wrapped(p, jpeg_2000(twelve_bits(p), bitspersample=12), uid.JPEG2000Lossless),
    "JPEG 2000, signed": lambda p: wrapped(
        p, jpeg_2000(signed(p)), uid.JPEG2000Lossless, PixelRepresentation=1, WindowCenter=0
    ),
    "JPEG 2000 in JP2": lambda p: wrapped(p, jpeg_2000(twelve_bits(p), codecformat="jp2"), uid.JPEG2000),
    "JPEG 2000 in tiles": lambda p: wrapped(
        p, saved(p, "JPEG2000", no_jp2=True, tile_size=(64, 64)), uid.JPEG2000Lossless, **EIGHT_BITS
    ),
    "JPEG 2000, RCT": lambda p: wrapped(
        p,
        jpeg_2000(rgb(p), mct=True),
        uid.JPEG2000Lossless,
        **COLOUR | {"PhotometricInterpretation": "YBR_RCT"},
    ),
    "HTJ2K": lambda p: wrapped(
        p, imagecodecs.htj2k_encode(twelve_bits(p), reversible=True), uid.HTJ2KLossless
    ),
    "decimal commas": with_decimal_commas,
    "float DICOM": float_dicom,
    "PNG": png,
    "interlaced PNG": interlaced_png,
    "palette PNG with transparency": lambda p: saved(paletted(p), "PNG", transparency=int(SHUFFLED[0])),
    "packed 12-bit TIFF": lambda p: tiff(twelve_bits(p), bitspersample=12),
    "16-bit PNG": lambda p: png(sixteen_bits(p)),
    "12 bits in a 16-bit PNG": lambda p: png(twelve_bits(p)),
    "16-bit RGB PNG": lambda p: bytes(imagecodecs.png_encode(rgb(twelve_bits(p)))),
    "16-bit grey and alpha PNG": lambda p: bytes(imagecodecs.png_encode(opaque(twelve_bits(p)))),
    "RGBA PNG": lambda p: png(opaque(rgb(p))),
    "palette PNG": lambda p: saved(paletted(p), "PNG"),
    "BMP": lambda p: saved(p, "BMP"),
    "palette BMP": lambda p: saved(paletted(p), "BMP"),
    "BMP with an unused fourth channel": lambda p: saved(np.dstack([rgb(p), np.zeros_like(p)]), "BMP"),
    "lossless WebP": lambda p: saved(p, "WEBP", lossless=True, method=0),
    "LZW TIFF": lambda p: saved(p, "TIFF", compression="tiff_lzw"),
    "WhiteIsZero TIFF": lambda p: tiff(255 - p, photometric="miniswhite"),
    "16-bit WhiteIsZero TIFF": lambda p: tiff(sixteen_bits(255 - p), photometric="miniswhite", byteorder=">"),
    "12 bits in a WhiteIsZero TIFF": lambda p: tiff(twelve_bits(255 - p), photometric="miniswhite"),
    "signed TIFF": lambda p: tiff(signed(p)),
    "float TIFF, 0 to 1": lambda p: tiff(p.astype(np.float32) / 255),
    "float TIFF, 0 to 255": lambda p: tiff(p.astype(np.float64)),
    "tiled BigTIFF": lambda p: tiff(twelve_bits(p), bigtiff=True, tile=(64, 64), compression="zlib"),
    "16-bit RGB TIFF by plane": lambda p: tiff(
        np.stack([twelve_bits(p)] * 3), photometric="rgb", planarconfig=2
    ),
    "palette TIFF": lambda p: saved(paletted(p), "TIFF"),
    "CMYK TIFF": lambda p: saved(Image.fromarray(p).convert("CMYK"), "TIFF"),
    "TIFF with a thumbnail": tiff_with_thumbnail,
}

LOSSY_FORMS = {
    "JPEG": jpeg,
    "colour JPEG": lambda p: jpeg(rgb(p)),
    "progressive JPEG": lambda p: saved(rgb(p), "JPEG", quality=95, progressive=True),
    "JPEG with restart markers": lambda p: saved(p, "JPEG", quality=95, restart_marker_rows=1),
    "JPEG without its end marker": lambda p: jpeg(p)[:-2],
    "JPEG with a video after it": lambda p: jpeg(p) + b"\x00\x00\x00\x18ftypmp42" + bytes(range(256)),
    "CMYK JPEG": lambda p: saved(Image.fromarray(p).convert("CMYK"), "JPEG", quality=95),
    "phone JPEG with a preview": lambda p: saved(
        rgb(p), "MPO", quality=95, save_all=True, append_images=[Image.fromarray(rgb(p[::2, ::2]))]
    ),
    "WebP": lambda p: saved(p, "WEBP", quality=95),
    "JPEG in TIFF": lambda p: tiff(rgb(p), compression="jpeg"),
    "baseline JPEG DICOM": lambda p: wrapped(p, jpeg(p), uid.JPEGBaseline8Bit, **EIGHT_BITS),
    "baseline JPEG DICOM, YBR": lambda p: wrapped(p, jpeg(rgb(p)), uid.JPEGBaseline8Bit, **YBR),
    "baseline JPEG DICOM called RGB": lambda p: wrapped(p, jpeg(rgb(p)), uid.JPEGBaseline8Bit, **COLOUR),
    "colour JPEG in a MONOCHROME1 DICOM": lambda p: wrapped(
        p, jpeg(rgb(255 - p)), uid.JPEGBaseline8Bit, **EIGHT_BITS, **MONOCHROME1
    ),
    "JPEG padded before its end marker": lambda p: jpeg(p)[:-2] + bytes(100) + b"\xff\xd9",
    "uncompressed YBR 4:2:2": ybr_422,
    "12-bit JPEG DICOM": lambda p: wrapped(p, jpeg_12(p), uid.JPEGExtended12Bit),
    "near-lossless JPEG-LS": lambda p: wrapped(
        p, imagecodecs.jpegls_encode(twelve_bits(p), level=2), uid.JPEGLSNearLossless
    ),
}

FORMS = EXACT_FORMS | LOSSY_FORMS
