"""Calls a DICOM node: echo, store, find and move. Error messages quote nothing that the node says."""

import socket
import ssl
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

QUERY_CLASSES = (StudyRootQueryRetrieveInformationModelFind, StudyRootQueryRetrieveInformationModelMove)
CONNECT_SECONDS = 5
BROKE_OFF = "The node ended the connection, or did not answer in time."


class Unreachable(Exception):
    """The other side is down or busy, so nothing else will get through for now."""


class Busy(Unreachable):
    """The other side has answered that it cannot take anything at present."""


class Rejected(Exception):
    """The other side has refused this one thing."""


@dataclass(frozen=True)
class Route:
    own_aet: str
    aet: str
    host: str
    port: int
    patience_seconds: float
    tls: ssl.SSLContext | None = None


class Link:
    """An established association."""

    def __init__(self, association: Any) -> None:
        self._association = association
        # pynetdicom's idle loop now and then takes a reply that is being waited for, and a match is lost.
        wait_for_reply = association.dimse.get_msg
        association.dimse.get_msg = lambda block=False: wait_for_reply(block) if block else (None, None)

    def accepted(self, *classes: Any) -> list[Any]:
        """Return those of these SOP classes that the node accepts. Raise Rejected if it accepts none."""
        if not self._association.is_established:
            raise Unreachable(BROKE_OFF)
        accepted = {context.abstract_syntax for context in self._association.accepted_contexts}
        if accepted.isdisjoint(classes):
            raise Rejected(f"The node does not accept {' or '.join(each.name for each in classes)}.")
        return [each for each in classes if each in accepted]

    def echo(self) -> None:
        self.accepted(Verification)
        _check(self._association.send_c_echo())

    def store(self, dataset: Dataset) -> None:
        self.accepted(dataset.SOPClassUID)
        _check(self._association.send_c_store(dataset))

    def find(self, level: str, **keys: object) -> list[Dataset]:
        self.accepted(QUERY_CLASSES[0])
        *matches, (last, _) = self._association.send_c_find(_query(level, keys), QUERY_CLASSES[0])
        _check(last)
        return [found for _, found in matches if found]

    def move(self, level: str, **keys: object) -> None:
        """To our own receiver."""
        self.accepted(QUERY_CLASSES[1])
        own_aet = self._association.ae.ae_title
        *_, (last, _) = self._association.send_c_move(_query(level, keys), own_aet, QUERY_CLASSES[1])
        if "Status" in last and last.Status:
            raise Rejected(
                f"The node could not send it all (status 0x{last.Status:04X}). "
                f"Check that it knows {own_aet} as a destination."
            )
        _check(last)


def _query(level: str, keys: dict[str, object]) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel = level
    if not str(keys).isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


def _check(reply: Dataset) -> None:
    if "Status" not in reply:
        raise Unreachable(BROKE_OFF)
    if reply.Status >> 8 == 0xA7:
        raise Busy("The node is out of resources.")
    if code_to_category(reply.Status) not in ("Success", "Warning"):
        raise Rejected(f"The node answered with the failure 0x{reply.Status:04X}.")


@contextmanager
def link(route: Route, classes: Sequence[Any] = (Verification,)) -> Iterator[Link]:
    entity = AE(route.own_aet)
    entity.connection_timeout = entity.acse_timeout = CONNECT_SECONDS
    entity.dimse_timeout = entity.network_timeout = route.patience_seconds
    for each in classes:
        entity.add_requested_context(each, list(RESULT_SYNTAXES))

    def on_open(event: Any) -> None:
        opened = event.assoc.dul.socket.socket
        opened.settimeout(route.patience_seconds)  # pynetdicom would wait for ever in the middle of a PDU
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
        raise Unreachable(
            f"The node rejected the connection. Check its AE title, and that it knows {route.own_aet}."
        )
    if association.rejected_contexts and not association.accepted_contexts:
        raise Unreachable(f"The node does not accept {' or '.join(each.name for each in classes)}.")
    if not association.is_established:
        raise Unreachable(
            f"Nothing answers as DICOM{' with TLS' * bool(route.tls)} at {route.host}:{route.port}."
        )
    try:
        with silence:
            yield Link(association)
    finally:
        association.release()
