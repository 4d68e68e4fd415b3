"""Tests of importing labels for cases that have been read, and of what their previews reveal."""

import pytest
from django.core.management import call_command

from classifier.models import Case, Exposure
from classifier.services import blinding
from classifier.services.reading import references
from tests.services.labels.sheets import apply, effects, imported, labels, preview
from tests.support import records
from tests.support.validations import call, started


def test_a_validation_against_imports_counts_images_that_were_read_first(
    two_reads, admin, reviewer, colleague, tmp_path, capsys
):
    cases = agreed, half_read, disputed = [records.scored("covid19", accession=each) for each in "ABC"]
    for case in cases:
        reviewer.read(case, "normal")
    colleague.read(agreed, "normal")
    colleague.read(disputed, "pneumonia")
    states = [records.fresh(case).state for case in cases]
    (sheet := tmp_path / "labels.csv").write_text("accession,label\nA,covid\nB,covid\nC,covid\n")

    call_command("import_labels", sheet)
    assert capsys.readouterr().out.count("beside the readers' label and does not replace it") == 3
    call_command("import_labels", sheet)
    assert "0 change, 0 new, 3 same" in capsys.readouterr().out

    assert [records.fresh(case).state for case in cases] == states
    assert labels(agreed, half_read, disputed) == ["normal", "", ""]
    report = call(admin, started(admin, reference="import", targets=["covid19"]), "freeze")
    sensitivity = report["figures"]["models"][0]["detection"]["sensitivity"]
    assert (sensitivity["value"], sensitivity["n"]) == (1, 3)


def test_a_row_is_compared_with_the_earlier_import_and_not_with_the_readers(reviewer):
    reviewer.read(case := records.scored(accession="A"), "normal")
    references.import_label(None, case, "covid19")

    replies = [preview(reviewer, f"accession,label\nA,{label}\n") for label in ("covid", "normal")]

    assert [effects(reply) for reply in replies] == [["same"], ["change"]]


@pytest.mark.parametrize("sheet", ["accession,label\nA,covid\n", "accession,pneumonia\nA,yes\n"])
def test_a_preview_is_the_same_whatever_a_closed_case_holds(two_reads, reviewer, colleague, sheet):
    colleague.read(case := records.scored(accession="A"), "normal")

    rows = [preview(reviewer, sheet)["rows"]]
    for label in ("covid19", "normal"):
        references.import_label(None, case, label)
        rows.append(preview(reviewer, sheet)["rows"])

    assert rows[0] == rows[1] == rows[2]
    assert blinding.would_read_blind(reviewer.user, records.fresh(case))


def test_importing_a_closed_cases_label_ends_blindness_even_if_it_was_there(two_reads, reviewer, colleague):
    colleague.read(case := records.scored(accession="A"), "normal")
    references.import_label(None, case, "covid19")

    apply(reviewer, "accession,label\nA,covid\n")

    assert case.references.filter(source="import").count() == 1
    assert not reviewer.read(case, "normal").json()["blind"]


def test_a_comparison_that_is_shown_is_recorded_as_seen(two_reads, reviewer, colleague):
    colleague.read(case := records.scored(accession="A"), "normal")
    references.import_label(None, case, "covid19")
    blinding.set_reads_blind(reviewer.user, False)

    assert effects(preview(reviewer, "accession,label\nA,normal\n")) == ["change"]
    assert Exposure.objects.filter(user=reviewer.user, case=case).exists()


def test_a_preview_counts_as_seeing_the_findings_that_it_compares(reviewer):
    case = records.scored(accession="A")
    for code in ("effusion", "nodule"):
        references.import_reference(None, case, "import", "present", code)

    assert effects(preview(reviewer, "accession,effusion\nA,no\n")) == ["change"]

    seen = [blinding.seen_among(Case.objects.all(), reviewer.user, [code]) for code in ("effusion", "nodule")]
    assert [list(cases) for cases in seen] == [[case], []]


def test_a_row_for_a_hidden_case_says_why_it_is_not_imported(admin, reviewer):
    case = records.scored(accession="A", name="a.png")
    started(admin, [reviewer])
    keys = f"case_id,accession,file,{{}}\n{case.uuid},,,1\n,A,,1\n,,a.png,1\n"
    model = {"name": "Other", "target": "effusion", "threshold": 0.5}

    for path, column, given in (("label-imports", "effusion", {}), ("score-imports", "score", model)):
        file = records.file_of(keys.format(column).encode())
        sheet = reviewer.post(f"/api/v1/{path}/", {"file": file, **given}).json()
        rows = reviewer.post(f"/api/v1/{path}/{sheet['id']}/apply/").json()["rows"]
        assert [(row["effect"], row["message"]) for row in rows] == [("unmatched", blinding.HIDDEN_CASE)] * 3

    assert (imported(case), case.scores.count()) == ({}, 0)


def test_a_name_shared_with_a_hidden_case_does_not_label_the_other(admin, reviewer):
    records.scored(name="IM1")
    started(admin, [reviewer])
    other = records.scored(name="IM1")

    assert effects(apply(reviewer, "file,label\nIM1,covid\n")) == ["problem"]
    assert imported(other) == {}


def test_a_study_that_is_partly_hidden_says_so(admin, reviewer):
    hidden = records.scored(accession="A", patient_id="P")
    started(admin, [reviewer])
    later = records.scored(accession="A", patient_id="P")

    (row,) = apply(reviewer, "accession,label\nA,covid\n")["rows"]

    assert "That case is left out" in row["message"]
    assert labels(hidden, later) == ["", "covid19"]
