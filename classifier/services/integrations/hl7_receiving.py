"""Receives radiology reports that a RIS or an interface engine sends as HL7 messages."""

import logging
from contextlib import suppress

from django.conf import settings
from django.db import DatabaseError, InterfaceError, close_old_connections, connection

from classifier.models import ReportOutcome, ReportRoute, Traffic
from classifier.radiology import values
from classifier.radiology.hl7 import messages
from classifier.radiology.hl7.acknowledgements import Verdict
from classifier.radiology.hl7.framing import Frame
from classifier.radiology.hl7.senders import Senders
from classifier.radiology.hl7.server import Server
from classifier.radiology.incoming import BadMessage
from classifier.services.integrations import tls, traffic
from classifier.services.radiology import intake
from classifier.services.shared.errors import Refusal
from classifier.services.shared.locks import case_lock

logger = logging.getLogger(__name__)

NOT_STORED = "The message could not be stored. Send it again later."


def listen() -> Server:
    """Return an HL7 server configured from the settings, bound and ready for `serve_forever`."""
    files = settings.HL7_TLS_CERT, settings.HL7_TLS_KEY, settings.HL7_TLS_CA
    try:
        if any(files) and not settings.HL7_TLS_CERT:
            raise ValueError("TLS needs a certificate in CXRWEB_HL7_TLS_CERT.")
        senders, context = Senders(settings.HL7_SENDERS), tls.context(True, *files) if any(files) else None
        return Server((settings.HL7_HOST, settings.HL7_PORT), Hl7Site(), senders, context)
    except (OSError, ValueError, OverflowError) as error:
        raise Refusal(f"The HL7 receiver cannot start. Check the CXRWEB_HL7 variables. {error}") from error


def receive(address: str, frame: Frame) -> tuple[Verdict, str]:
    """Process one message, and return the verdict to acknowledge it with and the reason for any refusal.

    The message is accepted only after all of its reports have been committed.
    """
    if frame.is_too_large:
        return _refuse(address, ReportOutcome.TOO_LARGE, values.TOO_LARGE)
    try:
        reports = messages.read(frame.data)
    except BadMessage as error:
        return _refuse(address, ReportOutcome.MALFORMED, str(error))
    if reports:
        intake.receive(reports, ReportRoute.HL7)
    else:
        intake.count(ReportRoute.HL7, ReportOutcome.NOT_A_REPORT)
    return Verdict.ACCEPTED, ""


@case_lock()
def _refuse(address: str, outcome: ReportOutcome, reason: str) -> tuple[Verdict, str]:
    intake.count(ReportRoute.HL7, outcome)
    _note_refusal(address, reason)
    return Verdict.REFUSED, reason


def _note_refusal(address: str, reason: str) -> None:
    traffic.count(f"An HL7 sender at {address}", Traffic.Outcome.REFUSED, reason)


class Hl7Site:
    """The callbacks through which the HL7 server stores messages and records refusals.

    Each connection's thread has its own database connection.
    """

    def take(self, address: str, frame: Frame) -> tuple[Verdict, str]:
        try:
            close_old_connections()  # The database may have restarted since the last message.
            return receive(address, frame)
        except Exception:  # After any error, tell the sender to keep the message and send it again.
            logger.exception("An HL7 message could not be stored")
            self.disconnected()
            return Verdict.TRY_AGAIN, NOT_STORED

    def note_refusal(self, address: str, reason: str) -> None:
        with suppress(DatabaseError, InterfaceError):
            _note_refusal(address, reason)

    def disconnected(self) -> None:
        with suppress(DatabaseError, InterfaceError):
            connection.close()
