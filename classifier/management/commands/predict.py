import csv
import re
from argparse import ArgumentParser
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from more_itertools import chunked
from PIL import Image
from tqdm import tqdm

from classifier.imaging.decoding import decode
from classifier.imaging.radiograph import Grey, Radiograph, Unreadable
from classifier.imaging.scoring_input import ScoringInput
from classifier.imaging.sources import Entry, walk
from classifier.labels import DISCLAIMER, LABELS
from classifier.management.commands._model import (
    ModelCommand,
    add_device_option,
    add_model_option,
    load_scorer,
)
from classifier.network.results import Held, Score
from classifier.network.scoring import Scorer
from classifier.sheets.escaping import as_text

COLUMNS = ["file", "status", "label", *(f"p_{label}" for label in LABELS), "uncertain", "reason"]


@dataclass
class File:
    name: str
    status: str = ""
    reason: str = ""
    display: Grey | None = None
    film: ScoringInput | None = None
    score: Score | None = None

    def row(self) -> list[str]:
        result = [""] * (len(LABELS) + 2)
        if score := self.score:
            result = [score.label, *(f"{p:.6f}" for p in score.probabilities), str(score.uncertain).lower()]
        return [as_text(self.name), self.status, *result, as_text(self.reason)]


class Decoder:
    """Decodes images in a child process, because a native decoder can crash the process that it runs in."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1, get_context("spawn"))

    def decode(self, data: bytes) -> Radiograph:
        try:
            return self._pool.submit(decode, data, settings.LIMITS).result()
        except BrokenProcessPool:
            self._pool = ProcessPoolExecutor(1, get_context("spawn"))
            raise Unreadable("The file is damaged: it stopped the decoder.") from None

    def close(self) -> None:
        self._pool.shutdown()


class Command(ModelCommand):
    help = "Scores image files, folders or ZIP files without a server, and prints CSV with one row per file."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
        parser.add_argument(
            "--save-images",
            type=Path,
            metavar="DIR",
            help="also save each decoded image and the network's input as PNG files in this folder",
        )
        add_model_option(parser)
        add_device_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if missing := [path for path in options["paths"] if not path.exists()]:
            raise CommandError(f"{missing[0]} does not exist.")
        scorer = load_scorer(options)
        self.stderr.write(f"Model {scorer.bundle.version}. {DISCLAIMER}", style_func=str)
        writer = csv.writer(self.stdout, lineterminator="\n")
        writer.writerow(COLUMNS)
        saved: set[str] = set()
        # Hide the progress bar when the rows go to a terminal, because it would be drawn over them.
        for file in tqdm(_scored(options["paths"], scorer), unit=" files", disable=self.stdout.isatty()):
            writer.writerow(file.row())
            if options["save_images"] and file.display is not None:
                self._save(file, options["save_images"], _safe_name(file.name, saved))

    def _save(self, file: File, folder: Path, name: str) -> None:
        pictures = {"display": file.display, "input": file.score.network_input if file.score else None}
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            for kind, picture in pictures.items():
                if picture is not None:
                    Image.fromarray(picture).save(folder / f"{name}.{kind}.png", compress_level=1)
        except OSError as error:
            self.stderr.write(f"The images for {file.name} were not saved: {error.strerror}.")


def _scored(paths: list[Path], scorer: Scorer) -> Iterator[File]:
    decoder = Decoder()
    files = (_read(entry, decoder) for path in paths for entry in walk(path, settings.LIMITS))
    try:
        for batch in chunked(files, scorer.batch_size):
            ready = [(file, file.film) for file in batch if file.film]
            for (file, _), result in zip(ready, scorer.score([film for _, film in ready]), strict=True):
                if isinstance(result, Held):
                    file.status, file.reason = "held", result.reason
                else:
                    file.status, file.reason, file.score = "scored", result.doubt, result
            yield from batch
    finally:
        decoder.close()


def _read(entry: Entry, decoder: Decoder) -> File:
    if entry.skipped or entry.refused:
        return File(entry.name, "skipped" if entry.skipped else "refused", entry.skipped or entry.refused)
    try:
        radiograph = decoder.decode(entry.data)
    except Unreadable as error:
        return File(entry.name, "refused", str(error))
    return File(entry.name, display=radiograph.display(), film=ScoringInput.of(radiograph))


def _safe_name(name: str, taken: set[str]) -> str:
    """Return a unique relative path for this name, and add it to `taken`.

    The path stays inside the output folder even if the name comes from a malicious archive.
    """
    parts = re.split(r"[/\\]", re.sub(r"(^|(?<=[/\\]))([A-Za-z]):", r"\2_", name))
    stem = "/".join(part for part in parts if part.strip(". ")) or "film"
    unique, copy = stem, 1
    while unique.casefold() in taken:
        copy += 1
        unique = f"{stem} ({copy})"
    taken.add(unique.casefold())
    return unique
