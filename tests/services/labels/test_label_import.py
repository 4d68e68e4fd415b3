import io
import json
from datetime import date

import openpyxl
import pytest
from django.core.management import CommandError, call_command

from classifier.models import AuditEvent, Case, Reference
from tests.services.labels.sheets import apply, effects, form_of, imported, labels, preview
from tests.support import records


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_a_preview_writes_nothing_and_a_second_import_changes_nothing(reviewer):
    by_id, by_accession, by_name = (
        records.scored(),
        records.scored(accession="007"),
        records.scored(name="Röntgen.PNG"),
    )
    sheet = f"case_id,accession,file,label,pcr\n{by_id.uuid},,,covid,positive\n"
    sheet += ",007,,No Finding,\n,,röntgen,Viral Pneumonia,neg\n"

    assert effects(preview(reviewer, sheet)) == ["new"] * 3
    assert not Reference.objects.exists()
    assert not Case.objects.exclude(pcr="").exists()

    apply(reviewer, sheet)
    assert labels(by_id, by_accession, by_name) == ["covid19", "normal", "pneumonia"]
    assert list(Case.objects.order_by("pk").values_list("pcr", "confirmed_by")) == [
        ("positive", "import"),
        ("", "import"),
        ("negative", "import"),
    ]

    written = Reference.objects.count(), AuditEvent.objects.count()
    assert effects(apply(reviewer, sheet)) == ["same"] * 3
    assert (Reference.objects.count(), AuditEvent.objects.count()) == written


@pytest.mark.parametrize(
    "sheet",
    [
        "Labels, May\r\n\r\nAccession No.;Diagnosis\r\n\r\n007;COVID-19\r\n".encode("cp1252"),
        "Accession\tLabel\r\n007\tcovid\r\n".encode("utf-16"),
        workbook([["Our labels"], [], ["Accession", "Label"], ["007", "Covid 19"]]),
    ],
    ids=["semicolons", "utf-16", "xlsx"],
)
def test_sheets_as_people_save_them_keep_leading_zeros(reviewer, sheet):
    wanted, other = records.scored(accession="007"), records.scored(accession="7")

    apply(reviewer, sheet)

    assert labels(wanted, other) == ["covid19", ""]


def test_zeros_that_a_spreadsheet_dropped_are_named_and_not_guessed(reviewer):
    records.scored(accession="007")

    row = apply(reviewer, "accession,label\n7,covid\n")["rows"][0]

    assert row["effect"] == "unmatched"
    assert "leading zeros" in row["message"]


def test_an_accession_labels_all_its_scored_films(reviewer):
    study = {"accession": "A1", "patient_id": "P1"}
    films = [records.scored(**study), records.scored(**study), records.stopped("held", **study)]

    apply(reviewer, "accession,label\na1,pneumonia\n")

    assert labels(*films) == ["pneumonia", "pneumonia", ""]


def test_a_key_that_fits_two_patients_names_its_row_until_it_is_narrowed(reviewer):
    cases = [records.scored(accession="A1", patient_id=f"P{n}", name=f"cd/{n}/IM1") for n in (1, 2)]

    reply = apply(reviewer, "accession,file,label\nA1,,covid\n,IM1,covid\n")
    assert [(row["row"], row["effect"]) for row in reply["rows"]] == [(2, "problem"), (3, "problem")]
    assert labels(*cases) == ["", ""]

    apply(reviewer, "accession,file,patient id,label\nA1,,P1,covid\n,D:\\2\\IM1,,normal\n")
    assert labels(*cases) == ["covid19", "normal"]


@pytest.mark.parametrize("row", ["A1,,P2,covid", "A2,x/a.png,,covid", ",y/a.png,,covid", "A1,,,negative"])
def test_a_row_that_does_not_fit_its_film_writes_nothing(reviewer, row):
    case = records.scored(accession="A1", patient_id="P1", name="x/a.png")

    reply = apply(reviewer, f"accession,file,patient id,label\n{row}\n")

    assert labels(case) == [""]
    assert reply["rows"][0]["message"]


def test_an_import_replaces_an_import_but_never_a_reviewer(reviewer):
    earlier, read = records.scored(accession="A1", confirmed="normal"), records.scored(accession="A2")
    reviewer.read(read, "normal")

    assert effects(apply(reviewer, "accession,label\nA1,covid\nA2,covid\n")) == ["change", "new"]
    assert labels(earlier, read) == ["covid19", "normal"]


def test_rows_that_contradict_each_other_are_both_held_back(reviewer):
    case = records.scored(accession="A1", name="a.png")

    reply = apply(reviewer, "accession,file,label\nA1,,covid\n,a.png,normal\n")

    assert [row["message"][:5] for row in reply["rows"]] == ["Row 3", "Row 2"]
    assert labels(case) == [""]


def test_our_own_export_imports_without_taking_predictions_for_labels(reviewer):
    cases = [records.scored("covid19", by=reviewer), records.scored("covid19", "normal")]

    assert effects(apply(reviewer, reviewer.text("/api/v1/export/"))) == ["same", "same"]
    assert labels(*cases) == ["", "normal"]


def test_the_browser_previews_and_then_imports(reviewer):
    case = records.scored(accession="A1")
    assert "column" in reviewer.post("/labels/", {"file": records.file_of(b"a,b\n1,2\n")}, follow=True).text

    url = reviewer.post("/labels/", {"file": records.file_of(b"accession,label\nA1,covid\nA9,covid\n")}).url
    assert "Import 1 row" in reviewer.text(url)
    assert labels(case) == [""]

    assert "Rows imported: 1 of 2" in reviewer.post(url, follow=True).text
    assert labels(case) == ["covid19"]


def test_the_command_names_rows_that_need_attention_and_no_patient(site, tmp_path, capsys):
    case = records.scored(accession="A1")
    (sheet := tmp_path / "labels.csv").write_text("accession,label,pcr\nA1,covid,positive\nSECRET,covid,\n")

    for options, expected in ((["--preview"], ""), ([], "covid19")):
        with pytest.raises(CommandError, match="attention"):
            call_command("import_labels", sheet, *options)
        assert labels(case) == [expected]

    printed = capsys.readouterr().out
    assert "Row 3: No match" in printed
    assert "SECRET" not in printed


@pytest.mark.parametrize("key", ["accession,A1", "file,a.png"])
def test_a_row_for_one_hospital_does_not_label_anothers_patient(reviewer, key):
    case, (column, cell) = records.scored(accession="A1", name="a.png", site="North"), key.split(",")

    assert (
        "another site" in apply(reviewer, f"{column},site,label\n{cell},South,covid\n")["rows"][0]["message"]
    )
    assert labels(case) == [""]


def test_a_conflicting_label_does_not_drop_its_rows_pcr(reviewer):
    case = records.scored(accession="A1")

    assert (
        effects(apply(reviewer, "accession,label,pcr\nA1,covid,positive\nA1,normal,\n")) == ["conflict"] * 2
    )
    assert (labels(case), records.fresh(case).pcr) == ([""], "positive")


def test_an_import_neither_ends_a_dispute_nor_comes_between_two_readers(
    two_reads, reviewer, colleague, admin
):
    disputed, agreed = records.scored(accession="A1"), records.scored(accession="A2")
    for person, case, label in (
        (reviewer, disputed, "normal"),
        (colleague, disputed, "covid19"),
        (reviewer, agreed, "normal"),
    ):
        person.read(case, label)

    assert effects(apply(admin, "accession,label\nA1,covid\nA2,covid\n")) == ["new"] * 2
    assert [imported(case) for case in (disputed, agreed)] == [{None: "covid19"}] * 2
    colleague.read(agreed, "normal")

    assert [records.fresh(case).state for case in (disputed, agreed)] == ["disputed", "normal"]


def test_no_row_vanishes(reviewer):
    case = records.scored(accession="A1")
    records.scored(accession="A2")

    reply = apply(
        reviewer, "name,accession,label\nPage,A1,covid\nPage,A2,1\nPage 2,,\n,Total,2\nname,accession,label\n"
    )

    assert effects(reply) == ["new", "problem", "ignored", "ignored", "ignored"]
    assert labels(case) == ["covid19"]


def test_importing_pcr_is_recorded_as_an_import_and_ends_blindness(reviewer):
    case = records.scored(accession="A1")

    apply(reviewer, "accession,pcr\nA1,positive\n")

    assert set(AuditEvent.objects.filter(user=reviewer.user).values_list("action", flat=True)) == {"imported"}
    assert not reviewer.read(case, "covid19").json()["blind"]


def test_a_held_film_takes_a_label_unless_it_is_another_view(reviewer):
    held = records.stopped("held", accession="A1")

    apply(reviewer, "accession,label\nA1,covid\n")

    assert labels(held) == ["covid19"]


def test_a_laboratory_sheet_gives_each_film_its_nearest_test(reviewer):
    days = (1, 4, 10, 20)
    films = [records.scored(patient_id="P1", facts={"study_date": date(2021, 5, day)}) for day in days]
    sheet = (
        "MRN,Sample date,PCR\nP1,2021-05-02,neg\nP1,2021-05-05,pos\nP1,2021-05-07,neg\nP1,2021-07-01,pos\n"
    )

    assert effects(apply(reviewer, sheet, days=2)) == ["new", "new", "unmatched", "unmatched"]
    assert [records.fresh(film).pcr for film in films] == ["negative", "positive", "", ""]
    apply(reviewer, sheet)
    assert [records.fresh(film).pcr for film in films] == ["negative", "positive", "negative", ""]


def test_the_preview_names_columns_takes_choices_and_puts_problems_first(reviewer):
    cases = [records.scored(name=f"{n}.png") for n in range(2)]
    sheet = records.file_of(b"file,label,PCR (swab)\n0.png,normal,N\n1.png,Mass,Y\n")
    url = reviewer.post("/labels/", {"file": sheet}).url
    page = reviewer.get(url)
    assert "These columns are ignored: PCR (swab)" in page.text
    assert [row.row.number for row in page.context["page"]] == [3, 2]

    page = reviewer.post(url, form_of(page) | {"pcr": "PCR (swab)"}, follow=True)
    meanings = {"Mass": "other_finding", "N": "negative", "Y": "positive"}
    words = {
        field.name: meanings[field.label.split("”")[0][1:]] for field in page.context["form"].word_fields()
    }
    page = reviewer.post(url, form_of(page) | words | {"previewed": page.context["digest"]}, follow=True)
    assert ("nothing was imported yet" in page.text, labels(*cases)) == (True, ["", ""])
    reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]})

    assert [(records.fresh(case).state, records.fresh(case).pcr) for case in cases] == [
        ("normal", "negative"),
        ("other_finding", "positive"),
    ]


def test_an_import_writes_only_what_its_preview_showed(reviewer):
    first = records.scored(accession="A1")
    url = reviewer.post("/labels/", {"file": records.file_of(b"accession,label\nA1,covid\nA2,covid\n")}).url
    page, later = reviewer.get(url), records.scored(accession="A2")

    reply = reviewer.post(url, form_of(page) | {"previewed": page.context["digest"]}, follow=True)

    assert ("have changed" in reply.text, labels(first, later)) == (True, ["", ""])


def test_the_reported_sheets(reviewer, shared):
    cases = [records.scored(name=f"film_{letter}.png") for letter in "abc"]
    pcr, nih, cohen = (
        (shared / "reported" / f"{name}.csv").read_bytes()
        for name in ("pcr_column_ignored", "nih_style", "cohen_style")
    )

    assert preview(reviewer, pcr)["ignored_columns"] == ["RT_PCR_positive"]
    chosen = {"columns": '{"pcr": "RT_PCR_positive"}', "words": '{"pcr": {"Y": "positive", "N": "negative"}}'}
    assert [row["pcr"] for row in preview(reviewer, pcr, **chosen)["rows"]] == ["positive", "negative"]
    for sheet, expected in (
        (nih, ["normal", "pneumonia", "other_finding"]),
        (cohen, ["covid19", "pneumonia", "covid19"]),
    ):
        unknown = preview(reviewer, sheet)["unknown_words"]["label"]
        apply(reviewer, sheet, words=json.dumps({"label": dict(zip(unknown, expected[1:], strict=True))}))
        assert labels(*cases) == expected
