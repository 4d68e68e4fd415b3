"""A sheet of confirmed labels and PCR results, row by row. Matching the rows to cases is the caller's job."""

import contextlib
import re
from dataclasses import dataclass
from uuid import UUID

from classifier.identifiers import identifier
from classifier.sheets.label_words import UnclearWord, parse_label, parse_pcr
from classifier.sheets.tables import BadTable, Row, Table, read_table, squeeze

_NUMBER = ("", "number", "no", "nr", "num", "id")

# "ID", "Case" and "Result" are left out: in a clinic's sheet they can mean anything.
_COLUMNS = {
    "case_id": ["case uuid", "uuid"],
    "accession": [f"{word} {number}" for word in ("accession", "acc") for number in _NUMBER],
    "file_name": [
        "file",
        "file path",
        "path",
        "image",
        "image name",
        "image file",
        "image path",
        "image index",
    ],
    "patient_id": [
        "mrn",
        "pat id",
        "medical record number",
        *(f"patient {number}" for number in _NUMBER[1:]),
    ],
    "site": ["site name", "hospital", "institution", "institution name"],
    "confirmed_label": [
        *("confirmed", "confirmed diagnosis", "final label", "final diagnosis", "ground truth"),
        *("true label", "true class", "reference label", "reference standard", "radiologist label"),
    ],
    "label": ["labels", "class", "category", "diagnosis", "dx", "finding", "findings", "finding labels"],
    "pcr": [
        f"{virus} {test} {result}"
        for virus in ("", "covid", "covid 19", "sars cov 2")
        for test in ("pcr", "rt pcr")
        for result in ("", "result", "results", "test", "test result", "status")
    ],
    "p_covid19": [],
}
_KEYS = ("case_id", "accession", "file_name")
_ANSWERS = ("confirmed_label", "label", "pcr")
_KEY_NAMES = {"accession": "accession number", "file_name": "file name", "patient_id": "patient id"}

_NO_PCR = ("na", "nan", "null", "none", "notdone", "nottested", "notperformed", "unknown", "pending")
_MANGLED_NUMBER = re.compile(r"\d([.,]\d+E\+?|E\+)\d+|\d+[.,]0{1,2}|#(N/A|[A-Z/0]+[!?])|#{3,}", re.IGNORECASE)


@dataclass(frozen=True)
class SheetRow:
    number: int
    """The row's number in a spreadsheet."""
    case_id: str = ""
    accession: str = ""
    file_name: str = ""
    patient_id: str = ""
    site: str = ""
    label: str = ""
    pcr: str = ""
    problem: str = ""
    """Why the row must not be applied. A row with a problem has no label and no PCR result."""


def read_label_sheet(data: bytes) -> list[SheetRow]:
    """Raises BadTable for a fault of the whole sheet; a fault of one row is that row's `problem`."""
    table = read_table(data, _COLUMNS, required=[_KEYS, _ANSWERS])
    label_column = _label_column(table)
    if not table.rows:
        raise BadTable("The sheet has no rows below its header.")
    return [_sheet_row(row, label_column) for row in table.rows]


def _label_column(table: Table) -> str:
    if (
        "p_covid19" in table.columns
    ):  # Beside probabilities, as `predict` writes them, "label" is the model's.
        if not table.columns & {"confirmed_label", "pcr"}:
            raise BadTable("These labels are a model's predictions. Add a column named 'confirmed_label'.")
        return "confirmed_label"
    if {"confirmed_label", "label"} <= table.columns:
        raise BadTable(
            "Two columns could be the label. Name the right one 'confirmed_label' and remove the other."
        )
    return "label" if "label" in table.columns else "confirmed_label"


def _sheet_row(row: Row, label_column: str) -> SheetRow:
    keys = {name: row[name] for name in (*_KEYS, "patient_id", "site")}
    keys |= {name: identifier(keys[name]) for name in ("accession", "patient_id")}
    mangled = [name for name in _KEY_NAMES if _MANGLED_NUMBER.fullmatch(row[name])]
    with contextlib.suppress(ValueError):
        # A case id is enough, whatever a spreadsheet has done to the numbers beside it.
        keys |= {"case_id": str(UUID(row["case_id"])), **dict.fromkeys(mangled, "")}
        mangled = []

    if row.overflows:
        problem = (
            "The row has more cells than the header. Put quotation marks around a cell with a separator."
        )
    elif mangled:
        problem = (
            f"A spreadsheet has turned the {_KEY_NAMES[mangled[0]]} into '{row[mangled[0]][:40]}'. "
            "Format the column as text and enter it again."
        )
    elif row["accession"] and not any(keys[name] for name in _KEYS):
        problem = "The accession number is a placeholder, which could be anyone's."
    elif not any(keys[name] for name in _KEYS):
        problem = "The row has no case id, accession number or file name."
    else:
        try:
            label = parse_label(row[label_column]) if row[label_column] else ""
            pcr = parse_pcr(row["pcr"]) if row["pcr"] and squeeze(row["pcr"]) not in _NO_PCR else ""
            return SheetRow(row.number, **keys, label=label, pcr=pcr)
        except UnclearWord as unclear:
            problem = str(unclear)
    return SheetRow(row.number, **keys, problem=problem)
