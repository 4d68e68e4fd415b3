"""Supported SOP classes and transfer syntaxes, for both the receiver and the conformance statement."""

from enum import IntEnum

from pydicom import uid

from classifier.imaging.dicom.samples import ENCAPSULATED_UNCOMPRESSED

FILM_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
# In order of preference. Lossy syntaxes come last, so that a sender does not compress an image lossily just
# to send it to CXRweb.
FILM_SYNTAXES = (
    uid.JPEGLSLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.UID(ENCAPSULATED_UNCOMPRESSED),
    uid.ExplicitVRBigEndian,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGLSNearLossless,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
)
# A result is sent in the first of these classes that the node accepts. Radiologists' reports are read from
# any of them.
REPORT_CLASSES = (
    uid.Comprehensive3DSRStorage,
    uid.ComprehensiveSRStorage,
    uid.EnhancedSRStorage,
    uid.BasicTextSRStorage,
)
VENDOR_REPORT_CLASSES = (*REPORT_CLASSES, uid.ChestCADSRStorage, uid.ExtensibleSRStorage)
CAPTURE_CLASSES = (uid.SecondaryCaptureImageStorage,)
RESULT_CLASSES = (*REPORT_CLASSES, *CAPTURE_CLASSES)
RESULT_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)

MAKER = "CXRweb"
LARGEST_PDU = 1 << 20
MOST_ASSOCIATIONS = 16


class StoreStatus(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


STATUS_MEANINGS = {
    StoreStatus.SUCCESS: "The object was stored, or was dropped because CXRweb has no use for it",
    StoreStatus.OUT_OF_RESOURCES: "The database or the file store is down or full. Send the object again",
    StoreStatus.CANNOT_UNDERSTAND: "The object is truncated, is not DICOM, or exceeds the size limit",
}
