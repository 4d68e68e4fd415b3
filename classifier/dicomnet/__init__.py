"""DICOM on the wire, and the objects that carry a result."""

import logging

from pynetdicom import _config

# Its logs quote identifiers and data sets.
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL + 1)
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
