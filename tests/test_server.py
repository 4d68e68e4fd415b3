"""The web server's handling of long replies."""

import socket
import tracemalloc
from contextlib import closing, suppress

import pytest

from cxrweb import server

PIECE = bytes(100_000)
PIECES = 1000


@pytest.fixture
def connection():
    """Yield the server's channel to one client, and the client's socket."""
    serving = server.serving(server.bind("127.0.0.1", 0), are_shared=False)
    with closing(serving), socket.create_connection(serving.socket.getsockname()) as client:
        serving.handle_accept()
        (channel,) = serving.active_channels.values()
        client.setblocking(False)
        yield channel, client
        channel.handle_close()
    serving.task_dispatcher.shutdown()


@pytest.mark.parametrize("is_reading", [True, False])
def test_a_long_reply_is_not_kept_in_memory_and_does_not_wait_for_its_client(connection, is_reading):
    channel, client = connection
    tracemalloc.start()
    try:
        for _ in range(PIECES):
            channel.write_soon(PIECE)
            with suppress(BlockingIOError):
                while is_reading:
                    client.recv(len(PIECE))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < PIECES * len(PIECE) / 3
