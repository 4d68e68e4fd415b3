"""DICOM networking, and the objects that carry a result."""

import logging
import warnings

from pynetdicom import _config

# Both libraries quote identifiers and data sets in their logs and warnings.
for library in ("pynetdicom", "pydicom"):
    logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module=library)
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False

# Real devices pad names with NUL and write UIDs that are too long. pynetdicom would abort the association.
_config.VALIDATORS["AE"] = _config.VALIDATORS["UI"] = lambda _: (True, "")
_config.CODECS = ("ascii", "latin-1")
