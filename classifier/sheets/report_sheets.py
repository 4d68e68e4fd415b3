"""Parsing of radiology reports from a RIS export. A row that could be misread is rejected with a reason."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations

from classifier.identifiers import identifier, same
from classifier.radiology.bodies import Body
from classifier.radiology.examinations import is_chest_xray
from classifier.radiology.incoming import IncomingReport, ReportStatus
from classifier.sheets import dates, report_cells
from classifier.sheets.columns import columns_in_words
from classifier.sheets.escaping import MANGLED_NUMBER
from classifier.sheets.label_sheets import NOTHING, Choices
from classifier.sheets.label_words import UnclearWord
from classifier.sheets.limits import MAX_REPORTS
from classifier.sheets.report_columns import NO_STATUS, STATUSES, find_columns, report_table
from classifier.sheets.report_rows import Record, records_of
from classifier.sheets.tables import BadTable, Table, squeeze

STATUS_MEANINGS = (*ReportStatus, NOTHING)
LONGEST_KEY = 64
MOST_VERSIONS = 50
# A database writes a missing date as a day in 1899, 1900 or 1970.
FIRST_YEAR = 1971

_IDENTIFIERS = {"accession": "accession number", "study_uid": "study UID", "patient_id": "patient id"}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.0+)?")
_SENTENCE = re.compile(r"\n|[^\W\d]{2}\s+[^\W\d]+\s+[^\W\d]{2}")
_ADDENDUM = re.compile(r"\W*addend", re.IGNORECASE)
_HALF_CONVERTED = (
    "A spreadsheet seems to have converted only some of the dates, and exchanged their day and month. "
    "Import the RIS's own file, or do not use the date column."
)


@dataclass(slots=True)
class ReportRow:
    """The reports in one row of a sheet, or the reason why it has none."""

    number: int
    """The row number that a spreadsheet program shows. For a report on several rows, it is the first."""
    key: str = ""
    """The id or accession number as written, or else the study UID."""
    reports: tuple[IncomingReport, ...] = ()
    """The report, followed by its addendum. A row with a problem or a note has neither."""
    problem: str = ""
    note: str = ""
    """Why the row is skipped although nothing is wrong with it, as for a total."""

    def refuse(self, problem: str) -> None:
        self.reports, self.problem = (), self.problem or problem


class ReportSheet:
    """The reports in a table, read with the user's choices of columns, status words and date order.

    If the sheet as a whole cannot be read, `obstacle` gives the reason and `rows` is empty. With
    `for_import=False`, only ids and texts are read, and rows about one examination are not compared.
    """

    def __init__(self, table: Table, choices: Choices | None = None, *, for_import: bool = True) -> None:
        self.table, self.choices = table, choices or Choices()
        self.columns, self.obstacle = find_columns(table, self.choices.columns, for_import)
        self.ignored = [name for name in table.names if name not in self.columns.values()]
        self.unclear = Counter[str]()
        """The unrecognised status words, and how often each occurs."""
        self._words = {word.casefold(): each for word, each in self.choices.words.get("status", {}).items()}
        self.date_order = self.choices.date_order
        self.rows: list[ReportRow] = []
        try:
            if not self.obstacle:
                self._read_rows(for_import)
        except BadTable as error:
            self.obstacle, self.rows = str(error), []

    @classmethod
    def read(cls, data: bytes, choices: Choices | None = None, *, for_import: bool = True) -> "ReportSheet":
        """Parse a file into a sheet of reports, and raise BadTable if the sheet as a whole cannot be used.

        An error in a single row is recorded in that row's `problem`.
        """
        sheet = cls(report_table(data), choices, for_import=for_import)
        if sheet.obstacle:
            raise BadTable(sheet.obstacle)
        return sheet

    @property
    def summary(self) -> str:
        return columns_in_words(self.columns, self.ignored)

    def _read_rows(self, for_import: bool) -> None:
        if not (records := records_of(self.table, self.columns)):
            raise BadTable("The sheet has no rows below its header.")
        if len(records) > MAX_REPORTS:
            raise BadTable(f"The sheet has more than the limit of {MAX_REPORTS:,} reports. Split it up.")
        if not for_import:
            self.rows = list(map(_row_to_label, records))
            return
        days = {each.cells[column] for each in records for column in ("date", "addendum_date")}
        if dates.is_half_converted(days):
            raise BadTable(_HALF_CONVERTED)
        self.date_order = self.date_order or dates.order_shown_by(days)
        self.rows = list(map(self._row_to_import, records))
        if all(row.note for row in self.rows) and not self._words:
            raise BadTable("No row has a report. Export the reports' text, or choose the column that has it.")
        by_study = defaultdict(list)
        for record, row in zip(records, self.rows, strict=True):
            if row.key and not row.note:
                by_study[record.key].append(row)
        for versions in by_study.values():
            if len(versions) > 1 and (problem := _fault_of_versions(versions)):
                for row in versions:
                    row.refuse(problem)

    def _row_to_import(self, record: Record) -> ReportRow:
        if record.note:
            return ReportRow(record.number, note=record.note)
        key = record.cells["accession"] or record.cells["study_uid"]
        row = ReportRow(record.number, "" if _is_text(key) else key, problem=record.problem)
        try:
            row.reports = () if row.problem else self._reports(record.cells)
        except UnclearWord as unclear:
            row.refuse(str(unclear))
        if not (row.reports or row.problem):
            row.note = "The row has no report, or a status that you chose to leave out."
        return row

    def _reports(self, cells: dict[str, str]) -> tuple[IncomingReport, ...]:
        body, addendum = report_cells.whole_report(cells), report_cells.addendum_of(cells["addendum"])
        meaning = self._chosen(cells["status"]) or STATUSES.get(squeeze(cells["status"]))
        # Skip an examination that has no report yet, so that it cannot replace a report received by another
        # route.
        if not (any(body) or any(addendum) or meaning == ReportStatus.WITHDRAWN):
            return ()
        if (status := self._status(cells["status"])) is None:
            return ()
        accessions, study_uids, patient_ids = (_identifiers(column, cells[column]) for column in _IDENTIFIERS)
        if not (accessions or study_uids):
            raise UnclearWord("The row has no accession number or study UID, or only a placeholder.")
        examination = " ".join(filter(None, (cells["modality"], cells["examination"])))

        def version(of: Body, status: ReportStatus, issued_at: datetime | None) -> IncomingReport:
            keys = (accessions, study_uids, patient_ids)
            return IncomingReport(of.text, status, *keys, examination, issued_at, unreadable=of.unreadable)

        signed = self._moment(cells["date"], cells["time"])
        if not any(addendum) or status in (ReportStatus.PRELIMINARY, ReportStatus.WITHDRAWN):
            return (version(body, status, signed),)
        added_at = self._moment(cells["addendum_date"])
        # An addendum cannot be older than its report. It can seem so, because a date without a time is read
        # as the end of that day.
        if added_at and signed and added_at.replace(tzinfo=None) < signed.replace(tzinfo=None):
            added_at = signed
        # A correction without a date is dated at import, so it would replace a dated addendum. Dropping the
        # addendum's date prevents this.
        if status == ReportStatus.CORRECTED and any(body) and not signed:
            added_at = None
        added = version(addendum, ReportStatus.ADDENDUM, added_at)
        added = added if added_at else replace(added, sent_at=signed)
        whole = ReportStatus.FINAL if status == ReportStatus.ADDENDUM else status
        return (version(body, whole, signed), added) if any(body) else (added,)

    def _chosen(self, word: str) -> str:
        return self._words.get((word or NO_STATUS).casefold(), "")

    def _status(self, word: str) -> ReportStatus | None:
        """Return what a status cell means, or None if the user chose to leave such rows out."""
        if "status" not in self.columns:
            return ReportStatus.FINAL
        known, chosen = STATUSES.get(squeeze(word)), self._chosen(word)
        if not known and len(word) > LONGEST_KEY:
            raise UnclearWord("The status cell holds a long text. Check which column is the status.")
        if not known:
            self.unclear[word or NO_STATUS] += 1
            if not chosen:
                raise UnclearWord(
                    f"The status '{word or NO_STATUS}' is not understood. Choose what it means."
                )
        return None if chosen == NOTHING else ReportStatus(chosen) if chosen else known

    def _moment(self, day: str, clock: str = "") -> datetime | None:
        if not day or report_cells.is_null(day) or day.startswith("0000"):
            return None
        if len(day) > LONGEST_KEY:
            raise UnclearWord("The date cell holds a long text. Check which column is the date.")
        moment = dates.parse_moment(day, self.date_order, "" if report_cells.is_null(clock) else clock)
        return moment if moment.year >= FIRST_YEAR else None


def _row_to_label(record: Record) -> ReportRow:
    row = ReportRow(record.number, record.cells["id"], problem=record.problem, note=record.note)
    if not (row.key or row.note):
        row.refuse("The row has no id.")
    if not (row.problem or row.note):
        parts = {
            ReportStatus.FINAL: report_cells.whole_report(record.cells),
            ReportStatus.ADDENDUM: report_cells.addendum_of(record.cells["addendum"]),
        }
        row.reports = tuple(
            IncomingReport(body.text, status, unreadable=body.unreadable)
            for status, body in parts.items()
            if any(body)
        )
    return row


def _is_text(cell: str) -> bool:
    return len(cell) > LONGEST_KEY or bool(_SENTENCE.search(cell))


def _identifiers(column: str, cell: str) -> tuple[str, ...]:
    if MANGLED_NUMBER.fullmatch(cell) or _THOUSANDS.fullmatch(cell):
        raise UnclearWord(
            f"A spreadsheet has rewritten the {_IDENTIFIERS[column]} as a number such as 1.23E+11, or as an "
            "error. Import the RIS's own file, or format the column as text before opening it."
        )
    if not (cell and identifier(cell)):
        return ()
    if _is_text(cell):
        raise UnclearWord(
            f"The cell for the {_IDENTIFIERS[column]} holds free text. Check the row's columns."
        )
    return (cell,)


def _fault_of_versions(rows: Sequence[ReportRow]) -> str:
    """Return why the rows about one examination cannot be imported, or an empty string if they can."""
    if faulty := next((row for row in rows if row.problem), None):
        return f"Row {faulty.number} is about the same examination and has a problem. Correct that row."
    numbers: dict[IncomingReport, int] = {}
    for row in rows:
        for report in row.reports:
            is_other = is_chest_xray(report.examination, report.text) is False
            if report.status != ReportStatus.PRELIMINARY and not is_other:
                numbers.setdefault(report, row.number)
    if len(numbers) > MOST_VERSIONS:
        return f"More than {MOST_VERSIONS} reports have this accession number. Check the sheet's columns."
    for (one, first), (other, second) in combinations(numbers.items(), 2):
        if first != second and not _can_be_ordered(one, other):
            return (
                f"Rows {first} and {second} have different reports for one examination, and nothing says "
                "which is later. Add the time of signing, or line numbers if they are parts of one report."
            )
    return ""


def _kind(report: IncomingReport) -> ReportStatus:
    is_addendum = report.status != ReportStatus.WITHDRAWN and _ADDENDUM.match(report.text)
    return ReportStatus.ADDENDUM if is_addendum else report.status


def _can_be_ordered(one: IncomingReport, other: IncomingReport) -> bool:
    """Return whether two reports of one examination give the same outcome in either order of import."""
    if (
        one.patient_ids
        and other.patient_ids
        and not same(*(each.patient_ids[0].lstrip("0") for each in (one, other)))
    ):
        return True  # They are for different patients, so they cannot match the same image.
    kinds = {_kind(one), _kind(other)}
    if len(kinds) == 1 and (one.text == other.text or ReportStatus.WITHDRAWN in kinds):
        return True
    if len(kinds) == 2 and ReportStatus.FINAL in kinds and ReportStatus.WITHDRAWN not in kinds:
        return True
    if not (one.issued_at and other.issued_at):
        return False
    if dates.END_OF_DAY in (one.issued_at.time(), other.issued_at.time()):
        return one.issued_at.date() != other.issued_at.date()
    return one.issued_at != other.issued_at
