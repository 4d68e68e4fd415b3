"""The TLS settings of DICOM and HL7 connections."""

import ssl


def context(as_server: bool, certificate: str, key: str, authority: str) -> ssl.SSLContext:
    """Build a TLS context from PEM files. If `authority` is given, a server requires client certificates."""
    purpose = ssl.Purpose.CLIENT_AUTH if as_server else ssl.Purpose.SERVER_AUTH
    made = ssl.create_default_context(purpose, cafile=authority or None)
    # Python 3.13 would otherwise reject a CA certificate that was made with a plain `openssl req -x509`.
    made.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if authority:
        made.verify_mode = ssl.CERT_REQUIRED
    if certificate:
        made.load_cert_chain(certificate, key or None)
    return made
