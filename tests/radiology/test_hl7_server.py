import random
import socket
import ssl
from contextlib import ExitStack
from itertools import pairwise

import pytest

from classifier.radiology.hl7 import server
from classifier.radiology.hl7.acknowledgements import Verdict
from classifier.radiology.hl7.framing import START, FrameReader, framed
from classifier.radiology.hl7.senders import Senders
from tests.support.authorities import Authority
from tests.support.report_messages import Sender, oru, serving
from tests.support.servers import until


class Recorder:
    def __init__(self):
        self.frames, self.refusals, self.ended = [], [], []

    def take(self, address, frame):
        self.frames.append(frame)
        return (Verdict.REFUSED, "Too large.") if frame.is_too_large else (Verdict.ACCEPTED, "")

    def note_refusal(self, address, reason):
        self.refusals.append(reason)

    def disconnected(self):
        self.ended.append(True)


@pytest.fixture
def recorder():
    return Recorder()


@pytest.fixture
def listen(recorder):
    with ExitStack() as servers:

        def start(senders=("127.0.0.1",), tls=None, **limits):
            made = server.Server(("127.0.0.1", 0), recorder, Senders(senders), tls, server.Limits(**limits))
            return servers.enter_context(serving(made))

        yield start


@pytest.mark.parametrize("seed", range(20))
def test_frames_are_found_however_the_stream_is_divided(seed):
    sent = [oru(1), oru(2, "a\x0bb\x1cc"), oru(3, "x" * 2000), oru(4)]
    stream = START + oru(9)[:50] + b"\r\n".join(map(framed, sent))
    cuts = [0, *sorted(random.Random(seed).sample(range(len(stream)), seed**2)), len(stream)]
    reader = FrameReader(1000)

    frames = [frame for start, end in pairwise(cuts) for frame in reader.feed(stream[start:end])]

    assert [each.is_too_large for each in frames] == [False, False, True, False]
    assert [each.data for each in frames if not each.is_too_large] == [*sent[:2], sent[3]]


def test_messages_that_are_sent_together_are_answered_in_order(listen):
    with Sender(listen()) as sender:
        sender.link.sendall(framed(oru(1)) + framed(oru(2, accept="NE", application="NE")) + framed(oru(3)))

        assert [sender.reply(), sender.reply()] == [["AA", "M1"], ["AA", "M3"]]


def test_an_oversized_message_is_refused_before_its_end_and_the_next_is_taken(listen):
    with Sender(listen(message_bytes=10_000)) as sender:
        sender.link.sendall(START + oru(1, "x" * 20_000))
        assert sender.reply() == ["AE", "M1", "Too large."]
        sender.link.sendall(b"x" * 1_000_000 + b"\x1c\r")

        assert sender.send(oru(2)) == ["AA", "M2"]


def test_an_unlisted_host_is_disconnected_but_a_health_check_is_not_counted(listen, recorder):
    port = listen(senders=["192.0.2.0/24"])
    socket.create_connection(("127.0.0.1", port)).close()
    until(lambda: recorder.ended)
    assert recorder.refusals == []

    with Sender(port) as sender:
        assert sender.send(oru()) is None

    assert (until(lambda: recorder.refusals), recorder.frames) == ([server.UNLISTED], [])


def test_senders_are_addresses_networks_or_names():
    senders = Senders(["192.0.2.1", " 198.51.100.0/24", "2001:db8::/32"])

    assert [each in senders for each in ("192.0.2.1", "192.0.2.2", "198.51.100.9", "2001:db8::1")] == [
        1,
        0,
        1,
        1,
    ]
    assert "127.0.0.1" in Senders(["localhost"])
    for wrong in ("*", "192.0.2.300", "192.0.2.0/40"):
        with pytest.raises(ValueError, match="is not an IP address"):
            Senders([wrong])


def test_a_connection_past_the_limit_is_told_to_try_again(listen):
    port = listen(connections=1)
    with Sender(port) as first:
        first.send(oru(1))
        with Sender(port) as second:
            assert second.send(oru(2)) == ["AR", "", server.BUSY]

        assert first.send(oru(3)) == ["AA", "M3"]


def test_a_connection_that_has_long_been_idle_gives_up_its_place(listen):
    port = listen(connections=1, message_seconds=0.3)

    def is_taken():
        with Sender(port) as sender:
            return sender.send(oru(2)) == ["AA", "M2"]

    with Sender(port) as forgotten:
        forgotten.send(oru(1))
        until(is_taken)

        assert forgotten.reply() is None


def test_a_stalled_message_ends_its_connection_but_an_idle_one_stays(listen, recorder):
    port = listen(message_seconds=0.3)
    with Sender(port) as idle, Sender(port) as stalled:
        idle.send(oru(1))
        stalled.link.sendall(START + oru(2))

        assert stalled.reply() is None
        assert idle.send(oru(3)) == ["AA", "M3"]
    assert (until(lambda: recorder.refusals), len(recorder.frames)) == ([server.STALLED], 2)


def test_half_a_message_is_never_taken(listen, recorder):
    with Sender(listen()) as sender:
        sender.link.sendall(START + oru())

    assert (until(lambda: recorder.refusals), recorder.frames) == ([server.INTERRUPTED], [])


def test_a_frame_inside_another_protocol_is_never_taken(listen, recorder):
    with Sender(listen()) as sender:
        sender.link.sendall(b"POST / HTTP/1.1\r\n\r\n" + framed(oru()))

        assert (sender.reply(), sender.reply()) == (["AE", "", server.NOT_MLLP], None)
    assert recorder.frames == []


def test_with_tls_nothing_else_is_accepted(listen, recorder, tmp_path):
    authority = Authority(tmp_path)
    port = listen(tls=authority.server_context)

    with Sender(port) as plain:
        assert plain.send(oru(1)) is None
    with Sender(port, ssl.create_default_context(cafile=authority.certificate)) as secure:
        assert secure.send(oru(2, "x" * 200_000)) == ["AA", "M2"]
    assert until(lambda: recorder.refusals) == [server.NO_TLS]
