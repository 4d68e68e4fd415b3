"""Measures the upload rate with no worker running, for different numbers of senders and web processes."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from benchmarks import common, throughput
from tests.support.running import Api
from tests.support.servers import until

IMAGES_A_SENDER = 100


def rate(site: Any, token: str, send: Any, shares: list[list[bytes]]) -> float:
    with ThreadPoolExecutor(len(shares)) as senders:
        seconds = common.timed(
            lambda: list(senders.map(lambda each: send(Api(site, token), each, "png"), shares))
        )
    return sum(map(len, shares)) / seconds


def measure(stack: str, processes: int, senders: int, supply: Any) -> None:
    with common.fresh_site(stack, CXRWEB_WEB_PROCESSES=str(processes)) as site:
        api = site.serve("--no-worker").api()
        until(lambda: site.query("print(Process.objects.filter(part='web').count())") == str(processes))
        for way, send in throughput.WAYS.items():
            rates = [
                rate(site, api.token, send, [list(islice(supply, IMAGES_A_SENDER)) for _ in range(senders)])
                for _ in range(3)
            ]
            print(
                f"{processes} processes, {senders} senders, {way}: {statistics.median(rates):.0f} per second"
            )
        assert api.count("queued") == 3 * len(throughput.WAYS) * senders * IMAGES_A_SENDER


def main() -> None:
    parser = common.arguments(__doc__, stacks=True)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--senders", type=int, default=4)
    options = parser.parse_args()
    for processes in options.processes:
        measure(options.stack, processes, options.senders, throughput.pngs(options.films))


if __name__ == "__main__":
    main()
