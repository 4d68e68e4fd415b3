"""A DICOM client for C-ECHO, C-STORE, C-FIND and C-MOVE.

Error messages never quote text from the remote node.
"""

import socket
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydicom.dataset import Dataset
from pynetdicom import AE, evt
from pynetdicom.sop_class import (  # type: ignore[attr-defined]
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelMove,
    Verification,
)
from pynetdicom.status import code_to_category

from classifier.dicomnet.tables import LARGEST_PDU, RESULT_SYNTAXES
from classifier.imaging.silence import silence

QUERY_CLASSES = FIND, MOVE = (
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelMove,
)
CONNECT_SECONDS = 5
BROKE_OFF = "The node ended the connection before it answered."
UNKNOWN_DESTINATION = 0xA801
# "Unable to perform sub-operations", and "complete with one or more failures".
NOT_ALL_SENT = (0xA702, 0xB000)


class Unreachable(Exception):
    """The DICOM node is down or busy, so other requests to it will also fail for the time being."""


class Busy(Unreachable):
    """The DICOM node has answered that it is temporarily unable to accept requests."""


class NotOffered(Unreachable):
    """The DICOM node accepts none of the proposed SOP classes."""


class TimedOut(Unreachable):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The node did not answer within {seconds:.0f} seconds.")


class Rejected(Exception):
    """The DICOM node has refused this particular request. Other requests may still succeed."""


@dataclass(frozen=True)
class Route:
    own_aet: str
    aet: str
    host: str
    port: int
    patience_seconds: float
    tls: ssl.SSLContext | None = None


@dataclass(frozen=True)
class Matches:
    found: list[Dataset]
    is_cut_short: bool
    """Whether the node reported that it stopped early. Some nodes stop at a limit without reporting it."""


class Link:
    """An established association."""

    def __init__(self, association: Any) -> None:
        self._association = association
        # Disable non-blocking reads. pynetdicom's idle loop uses them, and occasionally consumes a reply that
        # another thread is waiting for, which loses a query result.
        wait_for_reply = association.dimse.get_msg
        association.dimse.get_msg = lambda block=False: wait_for_reply(block) if block else (None, None)

    def accepted(self, *classes: Any) -> list[Any]:
        """Return those of these SOP classes that the node accepts. Raise Rejected if it accepts none."""
        if not self._association.is_established:
            raise Unreachable(BROKE_OFF)
        accepted = {context.abstract_syntax for context in self._association.accepted_contexts}
        if accepted.isdisjoint(classes):
            raise Rejected(_not_accepted(classes))
        return [each for each in classes if each in accepted]

    def echo(self) -> None:
        self.accepted(Verification)
        since = time.monotonic()
        self._check(self._association.send_c_echo(), since)

    def store(self, dataset: Dataset) -> None:
        self.accepted(dataset.SOPClassUID)
        since = time.monotonic()
        self._check(self._association.send_c_store(dataset), since)

    def find(self, level: str, **keys: object) -> Matches:
        self.accepted(FIND)
        since = time.monotonic()
        *matches, (last, _) = self._association.send_c_find(_query(level, keys), FIND)
        is_cut_short = "Status" in last and code_to_category(last.Status) in ("Cancel", "Warning")
        if not is_cut_short:
            self._check(last, since)
        return Matches([found for _, found in matches if found], is_cut_short)

    def move(self, level: str, patience_seconds: float, **keys: object) -> None:
        """Ask the node to send objects to CXRweb's receiver. Success does not guarantee that any arrived."""
        self.accepted(MOVE)
        association, since = self._association, time.monotonic()
        own_aet, usual = association.ae.ae_title, association.dimse_timeout
        # An archive that reads from tape can be silent for minutes.
        association.dimse_timeout = association.network_timeout = patience_seconds
        try:
            for last, _ in association.send_c_move(_query(level, keys), own_aet, MOVE):
                if last.get("Status") == 0xFF00 and time.monotonic() - since > patience_seconds:
                    association.abort()
                    raise TimedOut(patience_seconds)
            if last.get("Status") == UNKNOWN_DESTINATION:
                raise Rejected(f"The node does not know {own_aet} as a destination. Add it there.")
            if last.get("Status") not in NOT_ALL_SENT:
                self._check(last, since)
            if last.Status in NOT_ALL_SENT or last.get("NumberOfFailedSuboperations"):
                raise Rejected(
                    f"The node could not send all of it (status 0x{last.Status:04X}). Check the address that "
                    f"it has for {own_aet}, and look under Connections for a refused sender."
                )
        finally:
            association.dimse_timeout = association.network_timeout = usual

    def _check(self, reply: Dataset, since: float) -> None:
        if "Status" not in reply:
            patience = self._association.dimse_timeout
            raise TimedOut(patience) if time.monotonic() - since >= patience else Unreachable(BROKE_OFF)
        if reply.Status >> 8 == 0xA7:
            raise Busy(f"The node is busy or out of resources (status 0x{reply.Status:04X}).")
        if code_to_category(reply.Status) not in ("Success", "Warning"):
            raise Rejected(f"The node answered with the failure 0x{reply.Status:04X}.")


def _not_accepted(classes: Sequence[Any]) -> str:
    return f"The node does not accept {' or '.join(each.name for each in classes)}."


def _query(level: str, keys: dict[str, object]) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel = level
    if not str(keys).isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


@contextmanager
def link(route: Route, classes: Sequence[Any] = (Verification,)) -> Iterator[Link]:
    """Open an association, or raise Unreachable with the cause."""
    entity = AE(route.own_aet)
    entity.connection_timeout = CONNECT_SECONDS
    entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = route.patience_seconds
    for each in classes:
        entity.add_requested_context(each, list(RESULT_SYNTAXES))
    opened_at: list[float] = []

    def on_open(event: Any) -> None:
        opened_at.append(time.monotonic())
        opened = event.assoc.dul.socket.socket
        # Without a socket timeout, pynetdicom would wait for ever for the rest of an incomplete PDU.
        opened.settimeout(route.patience_seconds)
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    try:
        association = entity.associate(
            route.host,
            route.port,
            ae_title=route.aet,
            max_pdu=LARGEST_PDU,
            tls_args=(route.tls, route.host) if route.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, on_open)],
        )
    except (OSError, ValueError) as error:
        raise Unreachable(f"The host {route.host} is not known.") from error
    if association.is_rejected:
        raise Unreachable(_why_rejected(route, association.acceptor.primitive))
    if association.rejected_contexts and not association.accepted_contexts:
        raise NotOffered(_not_accepted(classes))
    if not association.is_established:
        raise Unreachable(
            _why_no_association(route, opened_at[0]) if opened_at else _why_no_connection(route)
        )
    try:
        with silence:
            yield Link(association)
    finally:
        association.acse_timeout = CONNECT_SECONDS
        association.release()


def _why_rejected(route: Route, answer: Any) -> str:
    if answer.result == 2:  # "Rejected (transient)"
        return "The node is too busy to accept another connection."
    return f"The node rejected the connection. Check its AE title, and that it knows {route.own_aet}."


def _why_no_association(route: Route, opened_at: float) -> str:
    where = f"{route.host}:{route.port}"
    if time.monotonic() - opened_at >= route.patience_seconds:
        return f"{where} accepted the connection, but was silent for {route.patience_seconds:.0f} seconds."
    advice = "it accepts our TLS certificate" if route.tls else "it does not require TLS"
    return f"{where} closed the connection without a DICOM answer. Check the port, and that {advice}."


def _why_no_connection(route: Route) -> str:
    """Return why the connection failed. pynetdicom hides the error, so this connects again without it."""
    where = f"{route.host}:{route.port}"
    try:
        plain = socket.create_connection((route.host, route.port), CONNECT_SECONDS)
    except OSError as error:
        return f"Nothing answers at {where} ({error.strerror or 'timed out'})."
    try:
        with route.tls.wrap_socket(plain, server_hostname=route.host) if route.tls else plain:
            return f"The connection to {where} failed, but it now answers."
    except ssl.SSLCertVerificationError as error:
        return f"The TLS certificate of {where} is not trusted: {error.verify_message.rstrip('.')}."
    except OSError:
        return f"The TLS handshake with {where} failed. Check that it uses TLS and accepts our certificate."
