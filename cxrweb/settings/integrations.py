"""Connections to other hospital systems: DICOM, HL7 and email."""

from datetime import timedelta
from urllib.parse import urlsplit

from cxrweb.settings.base import env
from cxrweb.settings.security import PUBLIC_URL
from cxrweb.settings.workers import LEASE

# DICOM

DICOM_PORT = int(env.str("CXRWEB_DICOM_PORT", "") or 0)
DICOM_AET = env.str("CXRWEB_DICOM_AET", "").strip() or "CXRWEB"
DICOM_HOST = env.str("CXRWEB_DICOM_HOST", "") or "127.0.0.1"
DICOM_TLS_CERT, DICOM_TLS_KEY, DICOM_TLS_CA = (
    env.str(f"CXRWEB_DICOM_TLS_{n}", "") for n in ("CERT", "KEY", "CA")
)
# How long a DICOM association may be idle before it is closed.
DICOM_IDLE = 2 * LEASE
# How long to wait for a PACS to respond to a C-MOVE request.
MOVE_TIME_LIMIT = max(20 * LEASE, timedelta(minutes=10))
# The pause before each retrieval from a PACS, which limits the load on the PACS.
PULL_PAUSE = timedelta(seconds=env.float("CXRWEB_PULL_PAUSE_SECONDS", 0.5))

# HL7

HL7_PORT = int(env.str("CXRWEB_HL7_PORT", "") or 0)
HL7_HOST = env.str("CXRWEB_HL7_HOST", "") or "127.0.0.1"
HL7_SENDERS = env.str("CXRWEB_HL7_SENDERS", "").replace(",", " ").split() or ["127.0.0.0/8", "::1"]
HL7_TLS_CERT, HL7_TLS_KEY, HL7_TLS_CA = (env.str(f"CXRWEB_HL7_TLS_{n}", "") for n in ("CERT", "KEY", "CA"))

# Alerts by email

SMTP_URL = env.str("CXRWEB_SMTP_URL", "")
ALERT_EMAILS = [address.strip() for address in env.list("CXRWEB_ALERT_EMAILS", default=[])]
DEFAULT_FROM_EMAIL = (
    env.str("CXRWEB_EMAIL_FROM", "") or f"cxrweb@{urlsplit(PUBLIC_URL).hostname or 'localhost'}"
)
EMAIL_TIMEOUT = 10
if SMTP_URL:
    vars().update(env.email_url_config(SMTP_URL))
