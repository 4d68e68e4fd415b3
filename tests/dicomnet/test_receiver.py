"""Tests the receiver on a real socket, with a stub site that only records what it is given."""

import socket
import ssl
from contextlib import ExitStack

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from classifier.dicomnet import client
from classifier.dicomnet.conformance import statement
from classifier.dicomnet.tables import MOST_ASSOCIATIONS
from classifier.imaging.decoding import decode
from tests.support import phantom
from tests.support.pacs import CHEST, c_store, instance
from tests.support.servers import ROOT


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.ImplicitVRLittleEndian, None),
        (uid.DeflatedExplicitVRLittleEndian, None),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (
            uid.JPEG2000Lossless,
            lambda film: imagecodecs.jpeg2k_encode(film, codecformat="J2K", reversible=True),
        ),
        (uid.JPEGLosslessSV1, lambda film: imagecodecs.jpeg8_encode(film, lossless=True, bitspersample=12)),
    ],
)
def test_a_film_arrives_with_its_own_pixels_in_any_syntax(listen, syntax, encode):
    site, pixels = listen(), phantom.twelve_bits(CHEST)
    film = phantom.dataset(pixels, TransferSyntaxUID=syntax)
    if encode:
        film.PixelData = encapsulate([encode(pixels)])

    assert c_store(site.port, phantom.written(film)) == [0]
    assert np.array_equal(decode(site.kept[0][0]).pixels, pixels)


@pytest.mark.parametrize("aet", ["STRANGER", "BREAKS"])
def test_nobody_gets_in_without_the_sites_word(listen, aet):
    site = listen()
    assert (c_store(site.port, instance(1), aet=aet), site.kept) == (None, [])


def test_only_the_start_of_an_oversized_object_is_held_and_the_next_is_whole(listen):
    site = listen()
    assert c_store(site.port, phantom.dicom(np.zeros((2000, 2000), np.uint16)), instance(1)) == [0, 0]

    (start, size), (following, its_size) = site.kept
    assert len(start) < 250_000
    assert 8_000_000 < size < 8_001_000
    assert (len(following), decode(following).facts.accession) == (its_size, "ACC0001")


@pytest.mark.parametrize("with_tls", [False, True])
def test_idle_and_stalled_connections_block_nobody(listen, certificate, with_tls):
    ours, theirs = (
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
        ssl.create_default_context(cafile=certificate),
    )
    ours.load_cert_chain(certificate)
    site = listen(tls=ours if with_tls else None)
    with ExitStack() as idlers:
        for start in [b"", b"\x01\x00"] * (MOST_ASSOCIATIONS + 1):
            idlers.enter_context(socket.create_connection(("127.0.0.1", site.port))).sendall(start)

        assert c_store(site.port, instance(1), tls=theirs if with_tls else None) == [0]
        with client.link(
            client.Route("PACS", "CXRWEB", "localhost", site.port, 30, theirs if with_tls else None)
        ) as link:
            link.echo()


@pytest.mark.parametrize("start", [b"", b"\x01\x00\x00\x00\x01\x00", b"\x01\x00\xff\xff\xff\xff"])
def test_a_connection_that_says_nothing_or_promises_gigabytes_is_closed(listen, start):
    with socket.create_connection(("127.0.0.1", listen(idle=0.2).port), 60) as idler:
        idler.sendall(start)
        assert idler.recv(1) == b""


def test_the_conformance_statement_in_the_docs_is_the_codes():
    assert (ROOT / "docs" / "conformance.md").read_text() == statement()
