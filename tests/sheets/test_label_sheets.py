from datetime import date

import pytest

from classifier.sheets.label_sheets import Choices, Sheet, SheetRow
from classifier.sheets.tables import BadTable

CASE = "0b0e7a52-6c1e-4a52-9f6b-3d1c2e4f5a6b"


def read(*lines, **choices):
    return Sheet.read("\n".join(lines).encode(), Choices(**choices)).rows


def test_a_clinics_sheet():
    assert read(
        "Validation, May",
        "Accession No.;MRN;Hospital;Diagnosis;RT-PCR result;Name",
        "00123;0045;North;COVID-19;Detected;A",
        "A7;;;No Finding;not done;B",
        "A8;;;;negative;C",
    ) == [
        SheetRow(3, accession="00123", patient_id="0045", site="North", label="covid19", pcr="positive"),
        SheetRow(4, accession="A7", label="normal"),
        SheetRow(5, accession="A8", pcr="negative"),
    ]


def test_an_export_imports_again_without_its_predictions():
    assert read(
        "case_id,accession,confirmed_label,pcr,predicted_label,p_covid19",
        f"{CASE.upper()},1.23E+11,normal,positive,covid19,0.9",
        f"{CASE},,,,covid19,0.9",
    ) == [SheetRow(2, CASE, label="normal", pcr="positive"), SheetRow(3, CASE, is_remark=True)]


def test_a_confirmed_column_added_to_predictions_is_the_label():
    rows = read("file,label,p_covid19,Ground truth", "a.png,covid19,0.9,normal")
    assert rows == [SheetRow(2, file_name="a.png", label="normal")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("A1,negative,", "'negative'"),
        ("A1,normal,maybe", "'maybe'"),
        ("1.23E+11,normal,", "1.23E+11"),
        ("123.0,normal,", "123.0"),
        ("#N/A,normal,", "#N/A"),
        (",normal,", "no case id"),
        ("A1,normal,negative,covid", "more cells"),
    ],
)
def test_a_bad_row_has_a_problem_and_harms_no_other(line, cause):
    bad, good = read("accession,label,pcr", line, "12E4,covid,")
    assert cause in bad.problem
    assert (bad.number, bad.label, bad.pcr) == (2, "", "")
    assert good == SheetRow(3, accession="12E4", label="covid19")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["patient id,label", "1,normal"], "'accession'"),
        (["file,predicted_label", "a,normal"], "'label'"),
        (["file,status,label,p_normal,p_pneumonia,p_covid19", "a,scored,normal,1,0,0"], "predictions"),
        (["file,diagnosis,finding", "a,normal,covid"], "'diagnosis' and 'finding'"),
        (["file,label,ground truth", "a,normal,covid"], "could both be"),
        (["file,label"], "no rows"),
    ],
)
def test_missing_or_ambiguous_columns_stop_the_sheet(lines, cause):
    with pytest.raises(BadTable, match=cause):
        read(*lines)


@pytest.mark.parametrize(
    "dates",
    [
        ["2021-05-06", "2021-05-20 08:15"],
        ["20210506", "20.5.2021"],
        ["6/5/2021", "20/05/21"],
        ["5/6/2021", "5/20/2021 8:15 AM"],
        ["6 May 2021", "20-May-21"],
    ],
)
def test_dates_as_laboratories_write_them(dates):
    rows = read("MRN;Test date;PCR", *(f"P1;{each};pos" for each in dates))
    assert [row.tested_on for row in rows] == [date(2021, 5, 6), date(2021, 5, 20)]


def test_a_date_that_reads_two_ways_is_not_guessed():
    lines = "MRN,Date,PCR", "P1,6/5/2021,pos"
    assert "order of dates" in read(*lines)[0].problem
    assert read(*lines, date_order="month_first")[0].tested_on == date(2021, 6, 5)
