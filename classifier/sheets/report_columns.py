"""The columns and status words of a RIS export, and the headings by which the columns are recognised."""

import re
from collections.abc import Mapping
from functools import partial

from classifier.radiology.incoming import ReportStatus
from classifier.sheets.columns import COLUMNS, Spellings, by_heading, settle_columns
from classifier.sheets.tables import Cells, Table, read_table, squeeze

TEXTS = ("report", "findings", "impression", "addendum")
KEYS = ("id", "accession", "study_uid")
# The word that stands for an empty cell in the status column.
NO_STATUS = "(empty)"


def _dated(*events: str) -> list[str]:
    forms = ("{} date", "{} date time", "{} date and time", "{} dttm", "{} dt", "{} at", "{} on", "date {}")
    return [form.format(event) for event in events for form in (*forms, "date time {}", "{} timestamp")]


def _texts(*names: str) -> list[str]:
    return [f"{name} {suffix}" for name in names for suffix in ("", "text", "txt")]


_SIGNING = [
    f"{subject} {event}"
    for subject in ("", "report")
    for event in (
        *("signed", "sign", "signed off", "sign off", "verified", "verification", "approved", "issued"),
        *("authorised", "authorized", "finalised", "finalized", "final", "validated", "validation"),
    )
]
_REPORTING = ("report", "reported", "result", "resulted")

# Examination and dictation dates are not accepted as the report's date, because it is signed later.
_USUAL: Spellings = {
    "accession": [*COLUMNS["accession"], "accn", "accn no", "accession nbr", "exam accession"],
    "study_uid": [*COLUMNS["study_uid"], "study iuid", "suid"],
    "patient_id": [*COLUMNS["patient_id"], "patient mrn", "pat mrn id", "hospital number", "hospital no"],
    "report": [
        *_texts("report", "radiology report", "full report", "final report", "narrative", "rad report"),
        *("report body", "report content", "result text", "note text", "report narrative"),
    ],
    "findings": _texts("findings", "finding", "report findings"),
    "impression": _texts("impression", "impressions", "conclusion", "conclusions", "opinion")
    + _texts("report impression", "report conclusion"),
    "addendum": _texts("addendum", "addenda", "report addendum"),
    "line": [
        f"{name} {number}"
        for name in ("line", "report line", "text line", "seq", "sequence", "line seq")
        for number in ("", "number", "no", "nr", "num", "nbr")
    ],
    "status": ["report status", "result status", "report state", "rpt status"],
    "date": _dated(*_SIGNING),
    "time": [form.format(event) for event in _SIGNING for form in ("{} time", "time {}")],
    "addendum_date": _dated("addendum", "addended"),
    "examination": [
        f"{name} {suffix}"
        for name in ("examination", "exam", "procedure", "proc", "study")
        for suffix in ("name", "description", "desc")
    ],
    "modality": ["modality code", "modalities", "modalities in study"],
}
# These are used only if no column has one of the headings above.
_VAGUE: Spellings = {
    "patient_id": ["pid"],
    "report": ["text", "body", "result", "interpretation"],
    "status": ["status"],
    "date": [*_dated(*_REPORTING), "date of report"],
    "time": [form.format(event) for event in _REPORTING for form in ("{} time", "time {}")],
    "examination": ["examination", "exam", "procedure", "exam type", "examination type"],
}
_CODES: Spellings = {"examination": ["exam code", "examination code", "procedure code"]}
# A bare "Date" or "Time" is usually that of the examination.
_NOT_BY_OWN_NAME = ("date", "time", "status", "examination")
_TIERS = [
    {heading: column for heading, column in by_heading(_USUAL).items() if heading not in _NOT_BY_OWN_NAME},
    *({squeeze(each): column for column in tier for each in tier[column]} for tier in (_VAGUE, _CODES)),
]
_ID_TIERS = [{"id": "id"}, {"reportid": "id"}]

IMPORT_COLUMNS = {
    "accession": "Accession number",
    "report": "Report",
    "patient_id": "Patient id",
    "status": "Status",
    "date": "Date signed",
    "examination": "Examination",
    "study_uid": "Study UID",
    "findings": "Findings",
    "impression": "Impression",
    "addendum": "Addendum",
    "addendum_date": "Date of the addendum",
    "time": "Time signed",
    "modality": "Modality",
    "line": "Line number",
}
"""The display name of each column that an import reads."""
LABELLING_COLUMNS = ("id", *TEXTS, "line")

_STATUS_WORDS = {
    ReportStatus.FINAL: (
        "f, finalised, finalized, final result, signed, signed off, verified, approved, authorised, "
        "authorized, validated, electronically signed"
    ),
    ReportStatus.PRELIMINARY: (
        "p, prelim, preliminary result, provisional, draft, dictated, transcribed, typed, unverified, "
        "unsigned, unauthorised, unauthorized, not verified, partial, pending, in progress"
    ),
    ReportStatus.CORRECTED: "c, correction, amended, addended, appended, revised, edited result final",
    ReportStatus.ADDENDUM: "addendum final, final addendum",
    ReportStatus.WITHDRAWN: "x, cancelled, canceled, deleted, retracted, entered in error, void, voided",
}
STATUSES = {
    squeeze(word): status
    for status, words in _STATUS_WORDS.items()
    for word in (status, f"{status} report", *words.split(","))
}
"""The status for each normalised word. "Complete" and "Reported" are omitted, as their meanings vary."""

_CONTINUATION = re.compile(r"(.+?)(?:(?:part|line|pt)?\d{1,2}|cont|contd|continued|continuation|overflow)")


def report_table(data: bytes) -> Table:
    """Read a table, using the row that best matches the headings of a report export as its header."""
    return read_table(data, partial(_fit, tiers=[*_ID_TIERS, *_TIERS]), of_reports=True)


def _fit(cells: Cells, tiers: list[dict[str, str]]) -> float:
    headings = {squeeze(cell) for cell in cells if len(cell) < 100}
    found = {tier.get(heading) for tier in tiers for heading in headings}
    return (bool(found & set(KEYS)) + bool(found & set(TEXTS))) / 2


def find_columns(table: Table, chosen: Mapping[str, str], for_import: bool) -> tuple[dict[str, str], str]:
    """Return the heading of each column, and the reason why the sheet cannot be read with them, if any."""
    wanted, tiers = (IMPORT_COLUMNS, _TIERS) if for_import else (LABELLING_COLUMNS, [*_ID_TIERS, *_TIERS])
    squeezed = dict(zip(table.names, map(squeeze, table.header), strict=True))
    free = [name for name in squeezed if name not in chosen.values()]

    def headings_of(column: str) -> list[str]:
        by_tier = ([name for name in free if tier.get(squeezed[name]) == column] for tier in tiers)
        return next(filter(None, by_tier), [])

    fitting = {column: headings_of(column) for column in wanted}
    if not for_import:
        fitting["id"] = fitting["id"] or headings_of("accession")
    elif not fitting["date"] and "date" not in chosen:
        fitting["date"], fitting["time"] = fitting["time"], []  # "Report time" often holds the date too.
    elif len({squeezed[name] in _TIERS[0] for name in (*fitting["date"], *fitting["time"])}) > 1:
        fitting["time"] = []  # Do not combine a reporting time with a signing date, or the reverse.
    fitting |= {column: [name] if name else [] for column, name in chosen.items()}
    columns, doubt = settle_columns(table, fitting, dict.fromkeys(wanted, ()))
    if not doubt and "report" not in chosen:
        doubt = _continuation({name: squeezed[name] for name in free if name not in columns.values()})
    return columns, doubt or _what_is_missing(columns, "accession" if for_import else "id")


def _continuation(unused: Mapping[str, str]) -> str:
    for name, heading in unused.items():
        found = _CONTINUATION.fullmatch(heading)
        if found and {tier.get(found[1]) for tier in _TIERS} & set(TEXTS):
            return (
                f"The column '{name}' seems to hold a part of the report. Join the parts into one column, "
                "or choose the report's column to read it without this one."
            )
    return ""


def _what_is_missing(columns: Mapping[str, str], key: str) -> str:
    if not columns.keys() & KEYS:
        return f"The table has no column named '{key}'. Rename a column, or choose one."
    if columns.keys() & {"report", "findings"}:
        return ""
    if "impression" in columns:
        return (
            f"The table has '{columns['impression']}' but no column named 'report' or 'findings', so "
            "findings could be missed. Export the whole report, or choose that column as the report."
        )
    return "The table has no column named 'report'. Rename a column, or choose one."
