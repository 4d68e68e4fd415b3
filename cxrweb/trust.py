"""Trust in the operating system's certificate authorities for outgoing HTTPS."""

import truststore
from urllib3.util import ssl_


def use_system_authorities() -> None:
    """Make `requests` and boto3 trust the system's certificate authorities as well as their bundled ones.

    Call this before importing botocore, which keeps its own reference to urllib3's `SSLContext` class. Only
    urllib3 is patched, because `truststore.inject_into_ssl()` would also affect DICOM over TLS, which must
    accept only the authority in CXRWEB_DICOM_TLS_CA.
    """
    ssl_.SSLContext = truststore.SSLContext  # type: ignore[assignment]
