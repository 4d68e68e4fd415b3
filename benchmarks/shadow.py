"""Times a single upload with no shadow model, and with one that spins, sleeps or crashes.

The conditions take turns on one site, so that changes in load affect them all equally. The shadow model is a
real ONNX graph that loops endlessly on any X-ray. SIGSTOP makes it sleep, and SIGSEGV makes it crash.
"""

import signal
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from benchmarks import common
from tests.support import onnx_models, servers
from tests.support.onnx_models import model_processes

CONDITIONS = ("no shadow", "spinning", "sleeping", "crashing")
MOST_RISE = 0.2
# After this much CPU time, a model's process has loaded its graph and started to score an image.
BUSY_CPU_SECONDS = 2


def time_to_result(api: Any, image: bytes) -> float:
    started = time.perf_counter()
    case = api.post("cases/?wait=20", files={"image": ("image.png", image)}).json()
    elapsed = time.perf_counter() - started
    assert case.get("status") in ("scored", "held"), case
    return elapsed


def busy_models(site: Any) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [each for each in model_processes(site) if sum(each.cpu_times()[:2]) > BUSY_CPU_SECONDS]
    return []


@contextmanager
def crashing(site: Any, api: Any, scoring: str, crashes: list[int]) -> Iterator[None]:
    """Crash the shadow model whenever it is busy, and retry its jobs so that the site never pauses it."""
    done = threading.Event()

    def crash() -> None:
        while not done.wait(0.5):
            for process in busy_models(site):
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGSEGV)
                    crashes.append(process.pid)
                api.post(f"{scoring}retry/")

    thread = threading.Thread(target=crash)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def main() -> None:
    parser = common.arguments(__doc__, stacks=True)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--uploads", type=int, default=15, help="uploads per condition in each round")
    options = parser.parse_args()
    images = common.distinct(common.pictures(options.films, 1024))
    times: dict[str, list[float]] = {condition: [] for condition in CONDITIONS}
    crashes: list[int] = []
    with common.fresh_site(options.stack, CXRWEB_SHADOW_SECONDS="3600") as site:
        api, saboteur = site.api(), site.api("saboteur")
        site.run("install_model", onnx_models.write_misbehaving(site.folder / "model", "spins"))
        common.serve_warm(site)
        scoring = f"models/{api.json('models/')['results'][0]['id']}/scoring/"
        # Every condition gets the same X-rays, with a few pixels changed so that none is a duplicate.
        per_cycle = len(list(options.films.glob("*.png")))

        def measure(condition: str) -> None:
            batch = [next(images) for _ in range(per_cycle * -(-options.uploads // per_cycle))]
            for number, image in enumerate(batch[: options.uploads]):
                time.sleep(0.3 + number * 0.037 % 0.1)  # This keeps uploads out of step with any polling.
                times[condition].append(time_to_result(api, image))

        for _ in range(options.rounds):
            time_to_result(api, next(images))
            measure("no shadow")
            api.put(scoring, json={"shadow": True}).raise_for_status()
            while not api.json(scoring)["waiting"]:
                time_to_result(api, next(images))
            (model,) = servers.until(lambda: busy_models(site))
            measure("spinning")
            model.suspend()
            measure("sleeping")
            model.resume()
            with crashing(site, saboteur, scoring, crashes):
                measure("crashing")
            api.put(scoring, json={"shadow": False}).raise_for_status()
            while model_processes(site):
                for process in model_processes(site):
                    with suppress(psutil.Error):
                        process.kill()
                time.sleep(1)

    baseline = statistics.median(times["no shadow"])
    for condition, seconds in times.items():
        median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=10)[-1]
        print(
            f"{condition}: median {1000 * median:.0f} ms, 90th percentile {1000 * slow:.0f} ms, "
            f"ratio of medians {median / baseline:.2f}, {len(seconds)} uploads"
        )
    print(f"The shadow model crashed {len(set(crashes))} times.")
    if not crashes or max(map(statistics.median, times.values())) >= (1 + MOST_RISE) * baseline:
        raise SystemExit(f"The time to result rose by {MOST_RISE:.0%} or more, or the model never crashed.")


if __name__ == "__main__":
    main()
