"""Public sample X-rays with their published labels.

They are excluded from the site's metrics and training.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from django.conf import settings

from classifier.models import Batch, Case, Upload, User
from classifier.services.cases import erasure
from classifier.services.cases.intake import Sender, submit_film, turn_away
from classifier.services.reading import references

CATALOGUE = Path(__file__).with_name("samples.json")
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Sample:
    name: str
    label: str
    sha256: str
    url: str
    site: str
    credit: str


def catalogue(mirror: str = "") -> list[Sample]:
    """Return the list of samples. `mirror` is the URL of another folder to download the same files from."""
    return [
        Sample(
            name,
            each["label"],
            sha256,
            f"{mirror.rstrip('/') or each['folder']}/{name}",
            each["site"],
            each["credit"],
        )
        for each in json.loads(CATALOGUE.read_bytes())
        for name, sha256 in each["films"].items()
    ]


def load(samples: list[Sample]) -> Iterator[Upload]:
    """Download and import the samples that are not stored yet, and yield their uploads."""
    if missing := [sample for sample in samples if not Case.objects.with_file(sample.sha256).exists()]:
        batch = Batch.objects.create(of_samples=True, expected=len(missing))
        for sample in missing:
            yield _load(Sender(None, Upload.Route.COMMAND, batch, site=sample.site), sample)


def _load(sender: Sender, sample: Sample) -> Upload:
    try:
        with urlopen(sample.url, timeout=TIMEOUT_SECONDS) as response:
            data = response.read(settings.LIMITS.film_bytes)
    except (OSError, HTTPException) as error:
        return turn_away(sender, sample.name, Upload.Outcome.REFUSED, f"It could not be downloaded: {error}")
    if hashlib.sha256(data).hexdigest() != sample.sha256:
        return turn_away(
            sender, sample.name, Upload.Outcome.REFUSED, "The download does not match its checksum."
        )
    upload = submit_film(sender, sample.name, data)[0]
    if upload.case and upload.case.is_sample:
        Case.objects.filter(pk=upload.case.pk).update(credit=sample.credit)
        references.import_label(None, upload.case, sample.label)
    return upload


def remove(user: User | None) -> int:
    count = erasure.erase(user, Case.objects.filter(is_sample=True))
    Batch.objects.filter(of_samples=True).delete()
    return count
