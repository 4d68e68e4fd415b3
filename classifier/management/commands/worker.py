import os
import secrets
import socket
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection
from joblib import cpu_count

from classifier.management.site_command import SiteCommand
from classifier.models import Process
from classifier.network.engines import CPU_ENGINES, Device, EngineName, gpu_obstacle, may_use_keras
from classifier.network.imagenet import WeightsUnavailable, ensure_imagenet
from classifier.services.monitoring.processes import running
from classifier.services.shared import wakeups
from classifier.services.site import installation, sizing
from classifier.services.worker import heartbeat
from classifier.services.worker.process import WorkerOptions
from cxrweb.celery import app

BEHIND_THE_WEB_SERVER = 5


class Command(SiteCommand):
    help = "Runs a worker, which scores images and trains models. `serve` starts one, and you can start more."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
        parser.add_argument(
            "--engine", choices=[*CPU_ENGINES, "keras"], help="default: int8 on a CPU, keras on a GPU"
        )
        parser.add_argument(
            "--processes",
            type=int,
            help="default: one for each core that memory allows, or two with a GPU",
        )
        parser.add_argument(
            "--queue", choices=wakeups.QUEUES, help="take jobs from this queue only (default: both queues)"
        )

    def handle(
        self, *, device: Device, engine: EngineName | None, processes: int | None, queue: str | None, **_: Any
    ) -> None:
        if processes is None:
            processes = sizing.worker_processes(queue == wakeups.TRAINING or may_use_keras(device, engine))
        if processes < (1 if queue else sizing.FEWEST_PROCESSES):
            raise CommandError(
                "A worker needs two processes, so that training cannot delay scoring. "
                "Use --processes 2 or more, or use one process with --queue."
            )
        if device == "gpu" and (
            obstacle := f"The {engine} engine needs --device cpu."
            if engine in CPU_ENGINES
            else gpu_obstacle()
        ):
            raise CommandError(obstacle)
        installation.install_shipped_model()
        try:
            ensure_imagenet(settings.IMAGENET_CACHE_DIR, settings.IMAGENET_SOURCE_DIR)
        except WeightsUnavailable as error:
            self.stderr.write(f"{error} Cases stay queued until the weights are available.")
        node = f"{socket.gethostname()}/{secrets.token_hex(3)}"
        threads = max(1, cpu_count() // processes)
        chosen = WorkerOptions(node, device, engine, threads, scores=queue != wakeups.TRAINING)
        chosen.hand_to_pool()
        os.environ.update(
            OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS=str(threads), OPENCV_FOR_THREADS_NUM="1"
        )
        os.nice(BEHIND_THE_WEB_SERVER)
        connection.close()
        queues = [queue] if queue else wakeups.QUEUES
        options = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True, "quiet": True}
        worker = app.Worker(concurrency=processes, queues=queues, redirect_stdouts=False, **options)
        with running(Process.Part.WORKER):
            try:
                worker.start()
            finally:
                for lock in chosen.pool_locks:
                    lock.unlink(missing_ok=True)
                heartbeat.beat(node, live_pids=list)
            if worker.exitcode:
                raise CommandError("The worker stopped because of an error. See the log above for the cause.")
