"""Imports a local folder or ZIP archive of images, with labels if it has any."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from classifier.imaging import sources
from classifier.models import Batch, Upload
from classifier.services.cases import batches, entries
from classifier.services.cases.intake import FEW_FILMS, Sender, match_name
from classifier.sheets.label_sheets import SheetRow
from classifier.sheets.label_words import UnclearWord, parse_label


def import_folder(batch: Batch, folder: Path, manifest: Sequence[SheetRow] = ()) -> Iterator[Upload]:
    """Import the files in a folder, and yield each file's upload.

    An image that is listed in the manifest gets the patient id and accession number given there.
    """
    # This value is not saved. It gives the images bulk priority without counting the folder's files first.
    batch.expected = FEW_FILMS + 1
    named: defaultdict[str, list[SheetRow]] = defaultdict(list)
    for row in manifest:
        named[match_name(row.file_name)].append(row)

    def sender_of(entry: sources.Entry) -> Sender:
        rows = [row for row in named.get(match_name(entry.name), []) if _same_path(row.file_name, entry.name)]
        ids = {(row.patient_id, row.accession) for row in rows}
        patient_id, accession = ids.pop() if len(ids) == 1 else ("", "")
        return batches.sender_of(batch, Upload.Route.COMMAND, patient_id=patient_id, accession=accession)

    return entries.add((sender_of(entry), entry) for entry in sources.walk(folder, settings.LIMITS))


def _same_path(listed: str, found: str) -> bool:
    """Return whether a path in the manifest refers to a file that was found in the folder.

    Either path may have extra leading folders. A manifest entry without a folder matches only a file at the
    top level, because the same name could occur in any subfolder.
    """
    first, second = (path.replace("\\", "/").casefold().removeprefix("./") for path in (listed, found))
    return (
        first == second
        or ("/" in first and f"/{second}".endswith(f"/{first}"))
        or first.endswith(f"/{second}")
    )


def folder_labels(uploads: Iterable[Upload]) -> list[SheetRow]:
    """Return label sheet rows that label each image by the name of a folder in its path."""
    rows = []
    for number, upload in enumerate(uploads, start=1):
        labels = set()
        for folder in upload.path.split("/")[:-1]:
            with suppress(UnclearWord):
                labels.add(parse_label(folder))
        if upload.case and len(labels) == 1:
            rows.append(SheetRow(number, str(upload.case.uuid), label=labels.pop()))
        elif upload.case:
            problem = (
                "Its folders name more than one class." if labels else "None of its folders names a class."
            )
            rows.append(SheetRow(number, problem=problem))
    return rows
