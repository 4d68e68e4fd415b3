"""Trust in the operating system's certificate authorities for outgoing HTTPS."""

import truststore
from urllib3.util import ssl_


def use_system_authorities() -> None:
    """Make `requests` and boto3 accept the system's authorities as well as those that they bundle.

    Call this before importing botocore, which keeps its own reference to the class. It patches urllib3
    alone because `truststore.inject_into_ssl()` would also affect DICOM over TLS, which must accept only
    the authority in CXRWEB_DICOM_TLS_CA.
    """
    ssl_.SSLContext = truststore.SSLContext  # type: ignore[assignment]
