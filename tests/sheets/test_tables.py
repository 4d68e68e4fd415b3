import contextlib
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.sheets import tables, workbooks
from classifier.sheets.label_sheets import Sheet
from classifier.sheets.tables import BadTable
from tests.support.phantom import archive

CLEAN = "file,label\n007,normal\nFeë Tâsî.png,covid\n"
RECORDS = [("007", "normal"), ("Feë Tâsî.png", "covid")]
SHEET = [("file", "label"), *RECORDS]


def table(data):
    return Sheet.read(data)


def records(data):
    return [(row.file_name, row.cells["label"]) for row in table(data).rows if not row.is_remark]


def workbook(*sheets, edit=lambda book: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_encodings_and_separators(encoding, separator):
    assert records(CLEAN.replace(",", separator).encode(encoding)) == RECORDS


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Labels; May, 2021\n\n" + CLEAN,
        CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace(",", " ,, ").replace(" T", "\xa0T"),
        CLEAN.replace("file,label", '"File Name", LABEL:'),
        CLEAN.replace("007", '="007"'),
        CLEAN.replace("007", '"=""007"""'),
        CLEAN.replace("007", "'007"),
        CLEAN + "file,label\nTotal,2\n(2 rows)\nExported on 1 May\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(text):
    assert records(text.encode()) == RECORDS


def test_a_record_that_starts_like_a_footer_is_kept():
    assert records(b"file,label\n#12,normal\nTotal 1.png,covid\n") == [
        ("#12", "normal"),
        ("Total 1.png", "covid"),
    ]


def test_rows_keep_their_spreadsheet_numbers():
    text = b'Title\n\nfile,label,note\na,normal,"two\nlines"\n\nb,covid\n'
    cells = [["Title"], [], ["file", "label"], ["a", "normal"], [], ["b", "covid"]]
    for read in (table(text), table(workbook(cells))):
        assert [row.number for row in read.rows] == [4, 6]
        assert read.columns == {"file_name": "file", "label": "label"}


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (7, "000000", "000007"),
        (1234567, "000", "1234567"),
        (42, '"A"000\\-00', "A000-42"),
        (1234, "#,##0.00", "1234"),
        (202105060001, "0.00E+00", "202105060001"),
        (12345678901234567, "0", "1.23456789012346E+16"),
        ("=A1", "General", "=A1"),
    ],
)
def test_a_workbooks_cell_reads_as_an_identifier(value, number_format, shown):
    def edit(book):
        book.worksheets[0]["A2"].number_format = number_format

    assert records(workbook([SHEET[0], (value, "normal")], edit=edit)) == [(shown, "normal")]


def test_the_visible_sheet_with_the_columns_is_read():
    def hide(book):
        book.worksheets[2].sheet_state = "hidden"

    assert records(workbook([["Read me"]], SHEET, SHEET[:2], edit=hide)) == RECORDS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"file,grade\na,b\n", "no column named 'label'"),
        (b"file,File name,label\n", "'file' and 'File name'"),
        (b'file,label\na,normal\nb,"covid\nc,normal\n', "Row 3 opens a quotation"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (archive({"content.xml": b""}), "not an .xlsx"),
        (workbook(SHEET)[:-99], "damaged"),
        (workbook(SHEET, SHEET), "both have"),
        (archive({"xl/workbook.xml": bytes(51 * 10**6)}), "50 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_names_its_cause(data, cause):
    with pytest.raises(BadTable, match=cause):
        table(data)


def test_row_and_cell_limits(monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 3)
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_CELLS", 5)
    assert records((CLEAN + ",\n" * 9).encode()) == RECORDS
    with pytest.raises(BadTable, match="3 rows"):
        table((CLEAN + "a,b").encode())
    with pytest.raises(BadTable, match="cells"):
        table(workbook(SHEET))


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.binary(max_size=20) | st.text('ab,;"\r\n\0 ').map(str.encode), st.integers(0, 30))
def test_damaged_text_gives_rows_or_a_message(damage, position):
    with contextlib.suppress(BadTable):
        rows = table(CLEAN.encode()[:position] + damage + CLEAN.encode()[position:]).rows
        assert all(row.file_name or row.problem for row in rows)
