"""Tests for `label_reports`. The command must work without a site, so these tests use no database."""

import csv
import io

import pytest
from django.core.management import CommandError, call_command

CODES = "pneumonia,covid19,opacity,effusion,pneumothorax,nodule,cardiomegaly,edema,atelectasis,tuberculosis"
EFFUSION = "The lungs are clear. There is a small left pleural effusion."


@pytest.fixture
def label(tmp_path):
    def run(sheet, *options, output=None):
        (path := tmp_path / "reports.csv").write_text(sheet)
        output = output or io.StringIO()
        call_command("label_reports", path, *options, stdout=output, stderr=io.StringIO())
        assert output.getvalue().startswith(f"id,{CODES}\n")
        return list(csv.DictReader(io.StringIO(output.getvalue())))

    return run


def test_each_row_gets_its_labels_and_an_unreadable_text_gets_none(label):
    first, *others = label(f"id,report\nward one,{EFFUSION}\nb,Report to follow\nb,\nblank report,\n")

    assert [first[name] for name in ("id", "effusion", "nodule", "covid19")] == [
        *("ward one", "present", "absent", "")
    ]
    assert [set(row.values()) for row in others] == [{"b", ""}, {"b", ""}, {"blank report", ""}]


def test_ids_are_printed_as_given_unless_they_are_formulas(label):
    rows = label("id,report\n" + "".join(f"{each},{EFFUSION}\n" for each in ("007", "12", "=1+1", "1-2")))
    assert [row["id"] for row in rows] == ["007", "12", "'=1+1", "1-2"]


def test_a_ris_export_is_labelled_by_accession_with_its_sections_and_addendum(label):
    header = "Accession,Status,Findings,Impression,Addendum\n"
    (row,) = label(f"{header}A1,Odd,{EFFUSION},Cardiomegaly.,There is a small left pneumothorax.\n")

    assert [name for name, cell in row.items() if cell in ("A1", "present")] == [
        *("id", "effusion", "pneumothorax", "cardiomegaly")
    ]


def test_a_damaged_row_is_printed_without_labels_and_fails_the_command(label):
    output = io.StringIO()
    with pytest.raises(CommandError, match="need attention, listed above: 1"):
        label(f"id,report\na,No nodule, small effusion.\nb,{EFFUSION}\n", output=output)

    assert [row["effusion"] for row in csv.DictReader(io.StringIO(output.getvalue()))] == ["", "present"]


def test_a_missing_column_can_be_chosen(label):
    with pytest.raises(CommandError, match="no column named 'report'"):
        label(f"id,RPT\na,{EFFUSION}\n")
    assert label(f"id,RPT\na,{EFFUSION}\n", "--column", "report=RPT")[0]["effusion"] == "present"


def test_a_missing_file_is_one_line(tmp_path):
    with pytest.raises(CommandError, match="cannot be read: No such file"):
        call_command("label_reports", tmp_path / "absent.csv")
