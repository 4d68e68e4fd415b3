"""DICOM networking, and the reading and writing of DICOM objects that hold results and reports."""

import logging
import warnings

from pynetdicom import _config

# Mute both libraries, because their logs and warnings can quote patient identifiers and datasets.
for library in ("pynetdicom", "pydicom"):
    logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module=library)
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False

# Relax validation, because real devices pad names with NUL and write UIDs that are too long, and pynetdicom
# would abort the association.
_config.VALIDATORS["AE"] = _config.VALIDATORS["UI"] = lambda _: (True, "")
_config.CODECS = ("ascii", "latin-1")
