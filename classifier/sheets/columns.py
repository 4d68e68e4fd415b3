"""The columns that a spreadsheet can have, the headings that identify them, and header row detection."""

from collections.abc import Mapping, Sequence
from functools import partial

from classifier.sheets.tables import Cells, Table, read_table, squeeze

Spellings = Mapping[str, Sequence[str]]
"""The alternative headings that are accepted for each column, keyed by the column's standard name."""
FindingNames = Mapping[str, str]
"""The name of each finding, by its code."""

_NUMBER = ("number", "no", "nr", "num", "id")
CONFIRMED_HEADINGS = [
    *("confirmed label", "confirmed", "confirmed diagnosis", "final label", "final diagnosis"),
    *("ground truth", "true label", "true class", "reference label", "reference standard"),
    "radiologist label",
]
# "ID", "Case" and "Result" are not accepted as headings, because their meaning varies between clinics.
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
# The UID columns, from the most specific to the least.
UID_KEYS = ("instance_uid", "series_uid", "study_uid")
IMAGE_KEYS = ("case_id", "accession", "file_name", *UID_KEYS)
IMAGE_KEYS_IN_WORDS = "'case_id', 'accession', 'file_name', 'instance_uid', 'series_uid' or 'study_uid'"


def by_heading(spellings: Spellings) -> dict[str, str]:
    """Return a mapping from each accepted heading, normalised with `squeeze`, to its column."""
    return {squeeze(each): column for column, others in spellings.items() for each in (column, *others)}


def spellings_of(findings: FindingNames) -> Spellings:
    return {code: [name] for code, name in findings.items()}


def table_of(
    data: bytes, spellings: Spellings, of_findings: Spellings, *, percentages: bool = False
) -> Table:
    """Read a table, using the row that best matches the given column and finding headings as its header."""
    fit = partial(_fit, columns=by_heading(spellings), of_findings=set(by_heading(of_findings)))
    return read_table(data, fit, percentages=percentages)


def settle_columns(
    table: Table, fitting: Mapping[str, Sequence[str]], spellings: Spellings
) -> tuple[dict[str, str], str]:
    """Assign a heading to each column that matches exactly one heading.

    Return the assignments and an error message. The message is empty unless a column is unknown, ambiguous or
    missing, or one heading is assigned twice.
    """
    columns = {
        column: names[0] for column, names in fitting.items() if len(names) == 1 and names[0] in table.names
    }
    for column, names in fitting.items():
        if column not in spellings:
            return {}, f"'{column}' is not a column that can be chosen. Use one of: {', '.join(spellings)}."
        if len(names) > 1:
            return columns, f"The columns '{names[0]}' and '{names[1]}' could both be '{column}'. Choose one."
        if names and column not in columns:
            return columns, f"The table has no column named '{names[0]}'. It has {_listed(table.names)}."
    if len(set(columns.values())) < len(columns):
        return (
            columns,
            "One of the table's columns has been chosen for two things. Choose each column only once.",
        )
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
    # A finding's name counts as a heading only if the row also has an identifier heading, because "pneumonia"
    # is also a common value in the data rows.
    has_answer = found & {"label", "pcr", *SCORE_COLUMNS} or (has_key and headings & of_findings)
    return (bool(has_key) + bool(has_answer)) / 2
