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
# The first that a sender offers is taken. Lossy ones come last, so that none compresses a film for us.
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
# A result is sent in the first of these classes that the node takes. Radiologists' reports are read from all.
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
    StoreStatus.SUCCESS: "It is safely stored, or it is of no use here and was dropped",
    StoreStatus.OUT_OF_RESOURCES: "The database or the file store is down or full. Send it again",
    StoreStatus.CANNOT_UNDERSTAND: "It is cut short, no DICOM, or past the size limit",
}
