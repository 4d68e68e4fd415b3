"""On a large machine, several web processes share one port."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support import phantom
from tests.support.running import Api
from tests.support.servers import listens, until

PROCESSES, SENDERS, IMAGES = 2, 4, 45


def serving_pids(site):
    """Return the web processes that report a heartbeat and are still there."""
    pids = site.query("print(*Process.objects.filter(part='web').values_list('pid', flat=True))").split()
    return {int(pid) for pid in pids} & {each.pid for each in site.child("web").children()}


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_they_take_uploads_together_are_replaced_and_stop_together(new_site, stack):
    site = new_site(stack, CXRWEB_WEB_PROCESSES=str(PROCESSES)).serve("--no-worker")
    until(lambda: len(serving_pids(site)) == PROCESSES)
    assert site.log.count("Open this link") == 1
    api, first = site.api(), serving_pids(site)
    images = {f"{n}.png": phantom.film(n) for n in range(IMAGES)}

    def send(_):
        own = Api(site, api.token)
        return own.json(f"batches/{own.upload_batch(images)}/")["counts"]

    with ThreadPoolExecutor(SENDERS) as senders:
        counts = list(senders.map(send, range(SENDERS)))
    assert sum(each["waiting"] for each in counts) == IMAGES
    assert sum(each["duplicate"] for each in counts) == (SENDERS - 1) * IMAGES

    for pid in first:  # Each answers on its own.
        others = [psutil.Process(other) for other in first - {pid}]
        for other in others:
            other.suspend()
        assert site.answers("/healthz")
        for other in others:
            other.resume()

    psutil.Process(killed := min(first)).kill()
    assert Api(site, api.token).count("queued") == IMAGES
    until(lambda: len(serving_pids(site) - {killed}) == PROCESSES)

    if stack == "embedded":  # Even one that hangs must not keep the port.
        psutil.Process(max(first)).suspend()
    site.server.send_signal(signal.SIGINT)
    assert site.server.wait(60) == 0
    until(lambda: not listens(site.port), 10)
