"""The columns that a sheet can have, the headings by which they are recognised, and finding its header."""

from collections.abc import Mapping, Sequence
from functools import partial

from classifier.sheets.tables import Cells, Table, read_table, squeeze

Spellings = Mapping[str, Sequence[str]]
"""The other headings of each column, by the column's own name."""
FindingNames = Mapping[str, str]
"""The name of each finding, by its code."""

_NUMBER = ("number", "no", "nr", "num", "id")
CONFIRMED_HEADINGS = [
    *("confirmed label", "confirmed", "confirmed diagnosis", "final label", "final diagnosis"),
    *("ground truth", "true label", "true class", "reference label", "reference standard"),
    "radiologist label",
]
# "ID", "Case" and "Result" are left out, because in a clinic's sheet they can mean anything.
COLUMNS: Spellings = {
    "case_id": ["case uuid", "uuid"],
    "accession": [f"{word} {number}" for word in ("accession", "acc") for number in ("", *_NUMBER)],
    "file_name": [
        *("file", "file path", "path"),
        *("image", "image name", "image file", "image path", "image index"),
    ],
    "instance_uid": ["sop instance uid", "sop uid", "image uid"],
    "series_uid": ["series instance uid"],
    "study_uid": ["study instance uid"],
    "patient_id": ["mrn", "pat id", "medical record number", *(f"patient {number}" for number in _NUMBER)],
    "site": ["site name", "hospital", "institution", "institution name"],
    "date": [f"{what} date" for what in ("test", "sample", "specimen", "collection", "swab", "pcr")],
    "label": [
        *("labels", "class", "category", "diagnosis", "dx", "finding", "findings", "finding labels"),
        *CONFIRMED_HEADINGS,
    ],
    "pcr": [
        f"{virus} {test} {result}"
        for virus in ("", "covid", "covid 19", "sars cov 2")
        for test in ("pcr", "rt pcr")
        for result in ("", "result", "results", "test", "test result", "status")
    ],
}
COLUMN_NAMES = {
    "case_id": "case id",
    "accession": "accession number",
    "file_name": "file name",
    "instance_uid": "instance UID",
    "series_uid": "series UID",
    "study_uid": "study UID",
    "patient_id": "patient id",
    "site": "site",
    "date": "date of the test",
    "label": "label",
    "pcr": "PCR result",
    "score": "score",
    "p_normal": "probability of normal",
    "p_pneumonia": "probability of other pneumonia",
    "p_covid19": "probability of COVID-19",
}
SCORE_COLUMNS = ("score", "p_normal", "p_pneumonia", "p_covid19")
# The most specific comes first.
UID_KEYS = ("instance_uid", "series_uid", "study_uid")
IMAGE_KEYS = ("case_id", "accession", "file_name", *UID_KEYS)
IMAGE_KEYS_IN_WORDS = "'case_id', 'accession', 'file_name', 'instance_uid', 'series_uid' or 'study_uid'"


def by_heading(spellings: Spellings) -> dict[str, str]:
    """Return the column that each squeezed heading stands for."""
    return {squeeze(each): column for column, others in spellings.items() for each in (column, *others)}


def spellings_of(findings: FindingNames) -> Spellings:
    return {code: [name] for code, name in findings.items()}


def table_of(
    data: bytes, spellings: Spellings, of_findings: Spellings, *, percentages: bool = False
) -> Table:
    """Read a table, taking as its header the row that best fits these columns and findings' columns."""
    fit = partial(_fit, columns=by_heading(spellings), of_findings=set(by_heading(of_findings)))
    return read_table(data, fit, percentages=percentages)


def settle_columns(
    table: Table, fitting: Mapping[str, Sequence[str]], spellings: Spellings
) -> tuple[dict[str, str], str]:
    """Return the heading of each column that exactly one heading fits, and any doubt about the others."""
    columns = {
        column: names[0] for column, names in fitting.items() if len(names) == 1 and names[0] in table.names
    }
    for column, names in fitting.items():
        if column not in spellings:
            return {}, f"'{column}' is none of the columns that can be chosen: {', '.join(spellings)}."
        if len(names) > 1:
            return columns, f"The columns '{names[0]}' and '{names[1]}' could both be '{column}'. Choose one."
        if names and column not in columns:
            return columns, f"The table has no column named '{names[0]}'. It has {_listed(table.names)}."
    if len(set(columns.values())) < len(columns):
        return columns, "One of the table's columns has been chosen for two things."
    return columns, ""


def columns_in_words(columns: Mapping[str, str], ignored: Sequence[str]) -> str:
    used = ", ".join(f"'{name}' as {column}" for column, name in columns.items())
    return f"Columns used: {used}. Ignored: {_listed(ignored) or 'none'}."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name[:40]}'" for name in names)


def _fit(cells: Cells, columns: Mapping[str, str], of_findings: set[str]) -> float:
    headings = set(map(squeeze, cells))
    found = {columns.get(each) for each in headings - of_findings}
    has_key = found & set(IMAGE_KEYS) or {"patient_id", "date"} <= found
    # A finding's name counts only beside a key, because "pneumonia" is also a common cell below the header.
    has_answer = found & {"label", "pcr", *SCORE_COLUMNS} or (has_key and headings & of_findings)
    return (bool(has_key) + bool(has_answer)) / 2
