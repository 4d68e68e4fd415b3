"""Tests that slightly non-conformant DICOM nodes still work, and that every failure reports its cause."""

import socket
import ssl
import struct
import threading
from contextlib import contextmanager

import pytest
from pydicom import uid
from pynetdicom import AE

from classifier.dicomnet import client, receiver
from tests.support.pacs import c_store, instance
from tests.support.servers import free_port, until

ACCEPTED, REJECTED = b"\x02", b"\x03"


def item(kind, body):
    return struct.pack(">BxH", kind, len(body)) + body


def association_pdu(kind, titles, context, version=b"DEVICE_1"):
    about = item(0x51, struct.pack(">I", 16384)) + item(0x52, b"2.25.1") + item(0x55, version)
    body = (
        b"\0\x01\0\0"
        + titles
        + bytes(32)
        + item(0x10, b"1.2.840.10008.3.1.1.1")
        + context
        + item(0x50, about)
    )
    return struct.pack(">BxI", kind, len(body)) + body


def request(calling=b"PACS", padding=b" ", **options):
    echo = item(0x20, b"\x01\0\0\0" + item(0x30, b"1.2.840.10008.1.1") + item(0x40, b"1.2.840.10008.1.2"))
    return association_pdu(1, b"CXRWEB".ljust(16, padding) + calling.ljust(16, padding), echo, **options)


def answer_to(port, data):
    with socket.create_connection(("127.0.0.1", port), 60) as link:
        link.sendall(data)
        return link.recv(1)


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (request(padding=b"\0"), ACCEPTED),
        (request(version=b"DEVICE_1\0"), ACCEPTED),
        (request(version="GERÄT".encode("latin-1")), ACCEPTED),
        (request(b""), REJECTED),
        (request("RÖNTGEN".encode("latin-1")), REJECTED),
    ],
    ids=["NUL in titles", "NUL in version", "Latin-1 version", "blank title", "Latin-1 title"],
)
def test_an_odd_request_is_answered_and_not_aborted(listen, sent, answer):
    assert answer_to(listen().port, sent) == answer


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "tags",
    [{"SOPInstanceUID": "2.25." + "7" * 66}, {"SOPClassUID": "1.2.392.200036.9125.1.1.2"}],
    ids=["long UID", "private class"],
)
def test_an_odd_object_reaches_the_site_and_so_does_the_next(listen, tags):
    site = listen()
    assert (c_store(site.port, instance(1, **tags), instance(2)), len(site.kept), site.refusals) == (
        [0, 0],
        2,
        [],
    )


def test_connections_that_can_store_nothing_are_reported(listen, certificate):
    ours = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ours.load_cert_chain(certificate)
    plain, secure = listen(), listen(tls=ours)

    answer_to(plain.port, b"GET / HTTP/1.1\r\n\r\n")
    until(lambda: plain.refusals)
    (entity := AE("PACS")).add_requested_context(client.FIND)
    entity.associate("127.0.0.1", plain.port, ae_title="CXRWEB")
    assert c_store(secure.port, instance(1)) is None

    assert plain.refusals == [receiver.UNREADABLE, receiver.NO_SERVICE]
    assert until(lambda: secure.refusals) == [receiver.NO_TLS]


def test_an_unreadable_syntax_is_accepted_only_if_there_is_no_other(listen):
    def accepted(*syntaxes):
        entity = AE("PACS")
        for each in syntaxes:
            entity.add_requested_context(uid.ComputedRadiographyImageStorage, each)
        association = entity.associate("127.0.0.1", listen().port, ae_title="CXRWEB")
        association.release()
        return [context.transfer_syntax[0] for context in association.accepted_contexts]

    assert accepted(uid.MPEG2MPML, uid.ImplicitVRLittleEndian) == [uid.ImplicitVRLittleEndian]
    assert accepted(uid.MPEG2MPML) == [uid.MPEG2MPML]


@contextmanager
def archive_that(act):
    with socket.create_server(("127.0.0.1", 0)) as door:

        def serve():
            with door.accept()[0] as caller:
                caller.recv(65536)
                act(caller)

        threading.Thread(target=serve, daemon=True).start()
        yield door.getsockname()[1]


def why_not(port, patience=30, tls=None):
    with (
        pytest.raises(client.Unreachable) as failure,
        client.link(client.Route("PACS", "CXRWEB", "localhost", port, patience, tls)),
    ):
        pass
    return str(failure.value)


def test_an_archive_whose_acceptance_is_padded_with_nul_is_reached():
    context = item(0x21, b"\x01\0\0\0" + item(0x40, uid.ImplicitVRLittleEndian.encode()))
    acceptance = association_pdu(2, bytes(32), context, version=b"ARCHIVE_1\0")
    with (
        archive_that(lambda caller: (caller.sendall(acceptance), caller.recv(10))) as port,
        client.link(client.Route("CXRWEB", "PACS", "127.0.0.1", port, 30)) as link,
    ):
        assert link.accepted("1.2.840.10008.1.1")


def test_each_failure_to_connect_has_its_own_message(listen, certificate):
    ours = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ours.load_cert_chain(certificate)
    secure, trusting = listen(tls=ours).port, ssl.create_default_context(cafile=certificate)

    assert "Nothing answers" in why_not(free_port())
    assert "is not trusted: self-signed certificate" in why_not(secure, tls=ssl.create_default_context())
    assert "does not require TLS" in why_not(secure)
    assert "Check that it uses TLS" in why_not(listen().port, tls=trusting)
    with archive_that(lambda caller: caller.recv(10)) as port:
        assert "accepted the connection, but was silent" in why_not(port, patience=0.3)
