"""Loading of labelled images from a manifest or FOLDER/<label>/<image>, prepared as they are for scoring."""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from tqdm import tqdm

from classifier.imaging.decoding import decode
from classifier.imaging.limits import Limits
from classifier.imaging.preprocessing import shrink
from classifier.imaging.radiograph import Grey, Radiograph, Unreadable
from classifier.imaging.scoring_input import ScoringInput
from classifier.imaging.sources import walk
from classifier.labels import LABELS, TRAINING_LABELS
from classifier.sheets import label_sheets
from classifier.sheets.columns import UID_KEYS
from classifier.sheets.label_sheets import Choices, Sheet, SheetRow
from classifier.sheets.label_words import UnclearWord, parse_label
from classifier.sheets.tables import BadTable, squeeze

SPLITS = ("train", "val", "test", "external")
SPLIT_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}
AGE_SPELLINGS = {"adults": "adult", "children": "child", "paediatric": "child", "pediatric": "child"}
COLUMNS = {
    **label_sheets.COLUMNS,
    "label": [*label_sheets.COLUMNS["label"], "kind"],
    "patient_id": [*label_sheets.COLUMNS["patient_id"], "patient"],
    "site": [*label_sheets.COLUMNS["site"], "source"],
    "split": ["set", "subset", "partition"],
    "age_group": [],
    "lung_mask": ["mask"],
}
HELD_OUT_SHARE = 0.1
UNKNOWN = "unknown"


class BadData(Exception):
    """Raised when the data cannot be used. The message names the row or file, and the cause."""


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    label: str
    """One of `TRAINING_LABELS`, or the kind of image in a table beside the manifest."""
    picture: Grey
    split: str = ""
    patient: str = ""
    source: str = UNKNOWN
    age_group: str = UNKNOWN
    lung_mask: Grey | None = None
    hold_reason: str = ""
    """The decoder's reason why the image should not be scored, or an empty string."""
    fingerprint: str = ""

    def film(self, released: bool = False) -> ScoringInput:
        return ScoringInput(self.picture, self.hold_reason, released)


def in_split(examples: Sequence[Example], split: str) -> list[Example]:
    return [example for example in examples if example.split == split]


def read_examples(
    path: Path, limits: Limits, split: str | None = None, choices: Choices | None = None
) -> list[Example]:
    """Load all the labelled images, or those of one split. `assign_splits` assigns any missing splits."""
    if path.is_dir():
        examples = assign_splits(list(_read_folder(path, limits)))
    else:
        sheet = _read_sheet(path, choices)
        rows = [(row, row.label, _split(row, sheet)) for row in _labelled(sheet, path)]
        # Decoding is slow, so skip other splits' rows. This is not possible for "train", or for a "val" split
        # that is not named, because "val" may have to be drawn from "train".
        if any(named == split for _, _, named in rows) and split != "train":
            rows = [each for each in rows if each[2] == split]
        progress = tqdm(rows, desc="Reading images")
        examples = assign_splits(
            [_example(row, label, named, path, limits) for row, label, named in progress]
        )
    chosen = examples if split is None else in_split(examples, split)
    if not chosen:
        raise BadData(
            f"{path.name} holds no labelled images" + (f" in the '{split}' split." if split else ".")
        )
    return chosen


def names_splits(path: Path, choices: Choices | None = None) -> bool:
    return not path.is_dir() and "split" in _read_sheet(path, choices).columns


def read_beside(path: Path, name: str, limits: Limits, label: str = "") -> list[Example]:
    """Load the images of an optional table beside a manifest.

    Each image gets `label` or, if that is empty, the kind named in its row. Its split is empty if the table
    has no split column.
    """
    beside = path.parent / name
    if path.is_dir() or not beside.is_file():
        return []
    sheet = _read_sheet(beside, None)
    rows = tqdm([row for row in sheet.rows if not row.is_remark], desc=f"Reading {name}")
    return [
        _example(row, label or row.cells["label"].lower(), _split(row, sheet), beside, limits) for row in rows
    ]


def assign_splits(examples: Sequence[Example]) -> list[Example]:
    """Assign missing splits by patient, in the proportions of Heidari et al. 2020.

    If no split is named, a tenth of each class's patients go to "test". If there is no "val" split, a tenth
    of the remaining training patients go to it.
    """
    named = {example.split for example in examples}
    if named == {""}:
        examples = _hold_out([replace(example, split="train") for example in examples], "test", at_least=0)
    return list(examples) if "val" in named else _hold_out(examples, "val", at_least=1)


def _hold_out(examples: Sequence[Example], split: str, at_least: int) -> list[Example]:
    training = in_split(examples, "train")
    chosen: set[str] = set()
    for label in {each.label for each in training}:
        patients = sorted({each.patient for each in training if each.label == label}, key=_digest)
        count = min(max(at_least, round(HELD_OUT_SHARE * len(patients))), len(patients) - 1)
        chosen.update(patients[:count])
    return [replace(e, split=split) if e.split == "train" and e.patient in chosen else e for e in examples]


def _read_folder(folder: Path, limits: Limits) -> Iterator[Example]:
    classes = [each for each in sorted(folder.iterdir()) if each.is_dir() and each.name[0] not in "._"]
    if not classes:
        raise BadData(f"{folder.name} needs a folder of images for each label: {', '.join(LABELS)}.")
    for child, label in [(child, _class(child.name, f"The folder {child.name}")) for child in classes]:
        for entry in tqdm(walk(child, limits), desc=f"Reading {child.name}", unit=" images"):
            if entry.skipped:
                continue
            name = f"{child.name}/{entry.name}"
            if entry.refused:
                raise BadData(f"{name}: {entry.refused}")
            radiograph = _decode(entry.data, limits, name)
            film = ScoringInput.of(radiograph)
            yield Example(
                name,
                label,
                film.small,
                patient=_patient(radiograph),
                hold_reason=film.hold_reason,
                fingerprint=film.fingerprint,
            )


def _read_sheet(path: Path, choices: Choices | None) -> Sheet:
    # A manifest identifies images by file name only, so ignore its other identifier columns.
    unused = dict.fromkeys(("case_id", "accession", *UID_KEYS), "")
    choices = replace(choices or Choices(), columns=unused | (choices.columns if choices else {}))
    try:
        sheet = Sheet.read(path.read_bytes(), choices, COLUMNS)
    except OSError as error:
        raise BadData(f"{path} cannot be read: {error.strerror}.") from error
    except BadTable as error:
        raise BadData(f"{path.name}: {error}") from error
    if missing := {"file_name", "label"} - sheet.columns.keys():
        raise BadData(f"{path.name} has no column named '{min(missing)}'. {sheet.summary}")
    return sheet


def _labelled(sheet: Sheet, path: Path) -> list[SheetRow]:
    """Return the rows that have a training label, and print the numbers of the rest.

    Raise BadData if a row has an error.
    """
    for row in sheet.rows:
        names_no_file = row.is_remark and not os.path.isfile(_path_in(path, row.file_name))  # noqa: PTH113
        if row.problem and not names_no_file:
            raise BadData(f"Row {row.number}: {row.problem}")
    left_out = [str(row.number) for row in sheet.rows if row.label not in TRAINING_LABELS]
    tqdm.write(sheet.summary, sys.stderr)
    if left_out:
        tqdm.write(f"Rows without a usable label are left out: {', '.join(left_out)}.", sys.stderr)
    return [row for row in sheet.rows if row.label in TRAINING_LABELS]


def _path_in(table: Path, cell: str) -> Path:
    return table.parent / cell.replace("\\", "/")


def _example(row: SheetRow, label: str, split: str, table: Path, limits: Limits) -> Example:
    def read(column: str) -> Radiograph:
        where = f"Row {row.number} of {table.name}, '{row.cells[column]}'"
        try:
            return _decode(_path_in(table, row.cells[column]).read_bytes(), limits, where)
        except OSError as error:
            raise BadData(f"{where}: {error.strerror}. Paths are relative to the table's folder.") from error

    radiograph = read("file_name")
    film, mask = ScoringInput.of(radiograph), None
    if row.cells["lung_mask"]:
        height, width = radiograph.pixels.shape
        left, top, right, bottom = np.rint(np.multiply(film.frame, [width, height] * 2)).astype(int)
        whole = cast(Grey, cv2.resize(read("lung_mask").display(), (width, height)))
        mask = shrink(whole[top:bottom, left:right])
    age_group = row.cells["age_group"].lower()
    return Example(
        name=row.file_name,
        label=label,
        picture=film.small,
        split=split,
        patient=row.patient_id.casefold() or _patient(radiograph),
        source=row.site.lower() or UNKNOWN,
        age_group=AGE_SPELLINGS.get(age_group, age_group) or UNKNOWN,
        lung_mask=mask,
        hold_reason=film.hold_reason,
        fingerprint=film.fingerprint,
    )


def _decode(data: bytes, limits: Limits, where: str) -> Radiograph:
    try:
        return decode(data, limits)
    except Unreadable as error:
        raise BadData(f"{where}: {error}") from error


def _class(text: str, where: str) -> str:
    try:
        label = parse_label(text)
    except UnclearWord as error:
        raise BadData(f"{where}: {error}") from error
    if label not in TRAINING_LABELS:
        raise BadData(f"{where}: '{text}' is not a training label. Use one of {', '.join(TRAINING_LABELS)}.")
    return label


def _split(row: SheetRow, sheet: Sheet) -> str:
    split = SPLIT_SPELLINGS.get(squeeze(row.cells["split"]), squeeze(row.cells["split"]))
    if "split" in sheet.columns and split not in SPLITS:
        raise BadData(f"Row {row.number}: the split '{row.cells['split']}' is none of {', '.join(SPLITS)}.")
    return split


def _patient(radiograph: Radiograph) -> str:
    """Return the patient's id or else a hash of the pixels, so that copies of an image share a split."""
    if radiograph.facts.patient_id:
        return f"{radiograph.facts.site}/{radiograph.facts.patient_id}"
    return hashlib.sha256(radiograph.pixels.tobytes()).hexdigest()


def _digest(patient: str) -> bytes:
    return hashlib.sha256(patient.encode()).digest()
