"""Tests that a RIS export is read as complete reports, or is refused with a message that says why."""

import csv
import io
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.radiology.incoming import Unreadable
from classifier.sheets import report_sheets, tables
from classifier.sheets.label_sheets import Choices
from classifier.sheets.report_sheets import ReportSheet
from classifier.sheets.tables import BadTable
from tests.sheets.test_tables import workbook
from tests.support.servers import ROOT

TEXT = 'No pneumothorax, and no\neffusion. A "boot" heart; 38.5 °C.'


def as_csv(*rows, separator=",", encoding="utf-8"):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue().encode(encoding)


def read(sheet, **choices):
    return ReportSheet.read(sheet.encode() if isinstance(sheet, str) else sheet, Choices(**choices))


def reports(sheet, **choices):
    rows = read(sheet, **choices).rows
    assert [row.problem for row in rows if row.problem] == []
    return [report for row in rows for report in row.reports]


def texts(sheet, **choices):
    return [(*each.accessions, each.text) for each in reports(sheet, **choices)]


def problems(sheet, **choices):
    rows = read(sheet, **choices).rows
    assert not any(row.reports for row in rows if row.problem)
    return [row.problem for row in rows]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_report_keeps_its_line_breaks_and_quotation_marks(separator, encoding):
    rows = [["RIS export, March"], [], ["accession", "report"], ["007", TEXT.replace("\n", "\r\n")]]
    assert texts(as_csv(*rows, separator=separator, encoding=encoding)) == [("007", TEXT)]


def test_the_headings_of_a_ris_are_recognised():
    header = "Accession #,MRN,Exam Date,Modality,Exam Code,Exam Description,Status,Report Status,"
    header += "Reported Date,Verified Date,Verified Time,StudyInstanceUID,Report Text\n"
    sheet = (
        header + "A1,P1,2026-03-01,CR,XCHES,XR Chest,Done,Verified,2026-03-02,2026-03-03,09:15,1.2.3,Clear."
    )
    (report,) = reports(sheet)

    assert (report.accessions, report.patient_ids, report.study_uids) == (("A1",), ("P1",), ("1.2.3",))
    assert (report.status, report.examination, report.text) == ("final", "CR XR Chest", "Clear.")
    assert report.issued_at.isoformat() == "2026-03-03T09:15:00"
    assert read(sheet).ignored == ["Exam Date", "Exam Code", "Status", "Reported Date"]


def test_the_date_of_the_examination_is_not_taken_for_that_of_the_report():
    assert reports("accession,Date,Study date,report\nA1,2026-03-01,2026-03-01,Clear.")[0].issued_at is None


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("No_x000D_\neffusion.", "No\neffusion."),
        ("No_x000D__x000A_effusion.", "No\neffusion."),
        ("No\\.br\\effusion.", "No\neffusion."),
        ("No\\r\\neffusion.", "No\neffusion."),
        ("No<br>effusion.", "No\neffusion."),
        ("{\\rtf1\\ansi No\\par effusion.}", "No\neffusion."),
    ],
)
def test_escapes_and_markup_become_plain_text(cell, text):
    rows = [["accession", "report"], ["A1", cell]]
    assert texts(as_csv(*rows)) == texts(workbook(rows)) == [("A1", text)]


def test_a_sheet_copied_from_a_terminal_or_a_document_is_read():
    sheet = "```csv\naccession,report\nA1,\x1b[32mNo effusion.\x1b[0m\n```\n"

    assert texts(sheet) == [("A1", "No effusion.")]
    assert [bool(row.note) for row in ReportSheet.read(sheet.encode(), for_import=False).rows] == [
        False,
        True,
    ]


def test_sections_are_joined_and_not_repeated():
    sheet = as_csv(
        ["accession", "Impression", "Narrative"],
        ["A1", "Small effusion.", "Blunted angle."],
        ["A2", "Normal chest.", "Clear lungs.\nIMPRESSION: Normal\nchest."],
        ["A3", "Normal chest.", "NULL"],
    )
    assert texts(sheet) == [
        ("A1", "Blunted angle.\n\nIMPRESSION:\nSmall effusion."),
        ("A2", "Clear lungs.\nIMPRESSION: Normal\nchest."),
        ("A3", "IMPRESSION:\nNormal chest."),
    ]


def test_an_addendum_is_a_version_of_its_own_and_is_not_dated_before_its_report():
    sheet = "accession,report,Signed date,Addendum,Addendum date\n"
    sheet += "A1,Clear.,2026-03-02,Small nodule.,\nA2,Clear.,2026-03-02,No,\n"
    sheet += "A3,Clear.,2026-03-02,Small nodule.,2026-03-02 10:00"

    assert [(each.status, each.text, str(each.issued_at)) for each in reports(sheet)] == [
        ("final", "Clear.", "2026-03-02 23:59:59"),
        ("addendum", "Small nodule.", "None"),
        ("final", "Clear.", "2026-03-02 23:59:59"),
        ("final", "Clear.", "2026-03-02 23:59:59"),
        ("addendum", "Small nodule.", "2026-03-02 23:59:59"),
    ]


def test_lines_are_joined_in_the_order_of_their_numbers():
    lines = [f"A1,{number},{'P1' * (number == 1)},Line {number}." for number in (10, *range(9, 0, -1))]
    sheet = "\n".join(["accession,Line,MRN,Note text", "A2,2,,effusion.", *lines, "A2,1,,No", "A2,1,,No"])

    assert texts(sheet) == [("A2", "No\neffusion."), ("A1", "\n".join(f"Line {n}." for n in range(1, 11)))]
    assert reports(sheet)[1].patient_ids == ("P1",)


def test_the_lines_of_two_versions_are_kept_apart():
    sheet = "accession,line,status,report\nA1,1,F,No\nA1,1,C,Small\nA1,2,F,effusion.\nA1,2,C,effusion."
    assert [(each.status, each.text) for each in reports(sheet)] == [
        ("final", "No\neffusion."),
        ("corrected", "Small\neffusion."),
    ]


def test_a_column_that_only_counts_rows_is_not_taken_for_line_numbers():
    assert texts("Line,accession,report\n1,A1,One.\n2,A2,Two.") == [("A1", "One."), ("A2", "Two.")]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("A1,1,No\nA1,3,effusion.", "Line 2 of this report is missing"),
        ("A1,2,No\nA1,3,effusion.", "Line 1 of this report is missing"),
        ("A1,1,No\nA1,1,effusion.", "Rows 2 and 3 are both line 1"),
        ("A1,1,No\nA1,,effusion.", "line number in row 3 is missing or is not a whole"),
        ("A1,1,No\nA1,2,effusion, or nodule.", "Row 3: The row has more cells"),
    ],
)
def test_a_report_with_doubtful_lines_is_left_out(lines, cause):
    (problem,) = problems(f"accession,line,report\n{lines}")
    assert cause in problem


@pytest.mark.parametrize(
    ("first", "second", "is_ordered"),
    [
        ("Final,,Clear.", "Final,,Effusion.", False),
        ("Final,2026-03-02,Clear.", "Final,2026-03-02,Effusion.", False),
        ("Final,2026-03-02,Clear.", "Final,2026-03-02 10:00,Effusion.", False),
        ("Final,,Clear.", "Cancelled,,", False),
        ("Amended,,Clear.", "Addendum,,Effusion.", False),
        ("Final,2026-03-02 11:00,Clear.", "Final,2026-03-02 10:00,Effusion.", True),
        ("Final,2026-03-02,Clear.", "Cancelled,2026-03-03,", True),
        ("Final,,Clear.", "Final,,Clear.", True),
        ("Amended,,Clear.", "Final,,Effusion.", True),
        ("Final,,Clear.", "Final,,Addendum: effusion.", True),
        ("Final,,Clear.", "Draft,,Effusion.", True),
    ],
)
def test_two_rows_for_one_examination_need_an_order(first, second, is_ordered):
    found = problems(f"accession,status,report date,report\nA1,{first}\nA2,Final,,Clear.\na1,{second}")
    assert ["nothing says which is later" in each for each in found] == [
        not is_ordered,
        False,
        not is_ordered,
    ]


def test_a_report_is_held_back_if_its_correction_cannot_be_read():
    first, second = problems("accession,status,report\nA1,Final,Clear.\nA1,Edited,Effusion.")
    assert "Row 3 is about the same examination" in first
    assert "The status 'Edited' is not understood" in second


def test_an_unknown_status_waits_for_a_meaning():
    sheet = "accession,status,report\nA1,Complete,One.\nA2,,Two.\nA3,Booked,\nA4,Outside,Four."
    words = {"status": {"complete": "final", "(empty)": "corrected", "Outside": "nothing"}}

    assert read(sheet).unclear == {"Complete": 1, "(empty)": 1, "Outside": 1}
    assert [bool(each) for each in problems(sheet)] == [True, True, False, True]
    assert [each.status for each in reports(sheet, words=words)] == ["final", "corrected"]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2026-03-02", "2026-03-02T23:59:59"),
        ("2026-03-02 00:00:00.000", "2026-03-02T23:59:59"),
        ("2026-03-02T14:30:05.123Z", "2026-03-02T14:30:05+00:00"),
        ("2026-03-02 14:30:05 -05:00", "2026-03-02T14:30:05-05:00"),
        ("20260302143005+0100", "2026-03-02T14:30:05+01:00"),
        ("3/25/2026 2:30 PM", "2026-03-25T14:30:00"),
        ("25/03/26 12:30 am", "2026-03-25T00:30:00"),
        ("02.03.2026 14:30", "2026-03-02T14:30:00"),
        ("Mar  2 2026  2:30PM", "2026-03-02T14:30:00"),
        ("02-MAR-26", "2026-03-02T23:59:59"),
        ("1900-01-01", None),
        ("NULL", None),
    ],
)
def test_a_date_is_the_latest_moment_that_it_can_mean(cell, moment):
    (report,) = reports(as_csv(["accession", "Signed date", "report"], ["A1", cell, "Clear."]))
    assert (report.issued_at and report.issued_at.isoformat()) == moment


def test_a_workbooks_dates_and_padded_numbers_are_read_as_shown():
    def pad(book):
        book.worksheets[0]["A2"].number_format = "000000"

    signed = datetime.fromisoformat("2026-03-02T14:30")
    (report,) = reports(workbook([["accession", "Report time", "report"], [4211, signed, TEXT]], edit=pad))
    assert (report.accessions, report.issued_at, report.text) == (("004211",), signed, TEXT)


def test_the_order_of_a_date_is_chosen_or_shown_by_another_row():
    sheet = "accession,report date,report\nA1,03/04/2026,Clear.\n"

    assert "day or the month first" in problems(sheet)[0]
    assert reports(sheet, date_order="month_first")[0].issued_at.month == 3
    assert reports(sheet + "A2,25/04/2026,Clear.")[0].issued_at.month == 4


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["1.23E+11", "P1", "", "Clear."], "rewritten the accession number"),
        (["1,234,567", "P1", "", "Clear."], "rewritten the accession number"),
        (["A1", "123.0", "", "Clear."], "rewritten the patient id"),
        (["", "P1", "", "Clear."], "no accession number"),
        (["NULL", "P1", "", "Clear."], "no accession number"),
        (["The lungs are clear.", "P1", "", "A1"], "holds free text"),
        (["A1", "P1", "46129.47", "Clear."], "turned the date into '46129.47'"),
        (["A1", "P1", "2026-03-02 14:30 EST", "Clear."], "not a time of day"),
        (["A1", "P1", "", "x" * 32_767], "cut at Excel's limit of 32,767"),
        (["A1", "P1", "", ("Clear.\r\n" * 5000)[:32_767]], "cut at Excel's limit of 32,767"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_row_names_its_cause(row, cause):
    assert cause in problems(as_csv(["accession", "patient_id", "report date", "report"], row))[0]


def test_texts_that_a_database_tool_has_cut_are_left_out():
    rows = [["A1", "a" * 255], ["A2", "b" * 255], ["A3", "Clear."]]
    found = problems(as_csv(["accession", "report"], *rows))
    assert ["cut at 255 characters" in each for each in found] == [True, True, False]


def test_a_long_report_is_whole_up_to_the_limit():
    long, too_long = reports(as_csv(["accession", "report"], ["A1", "x" * 150_000], ["A2", "x" * 200_001]))
    assert (len(long.text), too_long.unreadable) == (150_000, Unreadable.TOO_LONG)


def test_notes_and_examinations_without_a_report_are_ignored():
    sheet = "accession,report\n---,---\nA1,Clear.\nPage 1 of 2\naccession,report\nA2,\nA3,NULL\nA4,Normal.\n"
    sheet += "Total,2\nExported on 1 May\n\nConfidential patient data"

    assert texts(sheet) == [("A1", "Clear."), ("A4", "Normal.")]
    assert [row.number for row in read(sheet).rows if row.note] == [2, 4, 5, 6, 7, 9, 10, 12]


FIXED_WIDTH = "".join(f"A{n},1,On day {n} there is no left pneumo\nA{n},2,thorax.\n" for n in range(5))


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        (
            "accession,report\nA1,Clear lungs.\nSmall effusion.\nA2,Normal.",
            "Row 3 seems to continue .* row 2",
        ),
        ("accession,report\nA1,Clear lungs.\nTotal collapse on the left.", "Row 3 seems to continue"),
        ("accession,report,mrn\nA1,Clear.\n- Small effusion.,P1\nA2,Normal.,P2", "Row 3 seems to continue"),
        ('accession,report\nA1,"Clear.\nA2,"Effusion."', "Row 2 opens a quotation mark"),
        ('accession,report\nA1,"A "boot" heart."', "must be written twice"),
        ("accession,impression\nA1,Normal.", "findings could be missed"),
        ("accession,Report text,Report text 2\nA1,No,effusion.", "'Report text 2' seems to hold a part"),
        ("accession,report,Narrative\nA1,One.,Two.", "could both be 'report'"),
        ("accession,report\nA1,\nA2,", "No row has a report"),
        ("accession,report\n", "no rows below its header"),
        ("mrn,report\nP1,Clear.", "no column named 'accession'"),
        ("accession,report date,report\nA1,2026-04-03,a\nA2,25/03/2026,b", "exchanged their day and month"),
        (f"accession,line,report\n{FIXED_WIDTH}", "cut every 32 characters"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_sheet_that_could_be_misread_is_refused(sheet, cause):
    with pytest.raises(BadTable, match=cause):
        read(sheet)


def test_a_chosen_column_settles_a_doubt():
    assert texts("Ref,impression\nA1,Normal.", columns={"accession": "Ref", "report": "impression"}) == [
        ("A1", "Normal.")
    ]


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (tables, "MAX_REPORT_BYTES", "larger than the limit"),
        (tables, "MAX_REPORT_ROWS", "limit of 2 rows"),
        (report_sheets, "MAX_REPORTS", "limit of 2 reports"),
    ],
)
def test_a_sheet_beyond_a_limit_is_refused(monkeypatch, module, limit, cause):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(BadTable, match=cause):
        read("accession,report\nA1,One.\nA2,Two.\nA3,Three.")


def test_a_sheet_of_reports_may_be_larger_than_other_tables(monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 2)
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    rows = [["accession", "report"], ["A1", "Clear."]]
    assert texts(as_csv(*rows)) == texts(workbook(rows)) == [("A1", "Clear.")]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.binary(max_size=12) | st.text('aA1:/-,;"\r\n\0 ').map(str.encode), st.integers(0, 130))
def test_damaged_text_gives_rows_or_a_message(damage, position):
    clean = (
        b'accession,line,status,report date,report\nA1,1,F,2026-03-02 10:00,"No\nnodule."\nA1,2,F,,Clear.\n'
    )
    try:
        rows = read(clean[:position] + damage + clean[position:]).rows
    except BadTable as error:
        rows, explained = [], bool(str(error))
    else:
        explained = bool(rows)
    assert explained
    assert all(row.reports or row.problem or row.note for row in rows)


def test_the_guides_example_is_read_with_its_dates():
    example = (
        (ROOT / "docs" / "radiology-reports.md").read_text().partition("```csv\n")[2].partition("```")[0]
    )

    assert [each.issued_at.hour for each in reports(example.encode())] == [9, 10]


def test_two_patients_rows_under_one_accession_number_need_no_order():
    sheet = b"accession,patient_id,report\nA1,P1,Clear lungs.\nA1,P2,Left effusion.\n"

    assert [each.patient_ids for each in reports(sheet)] == [("P1",), ("P2",)]
