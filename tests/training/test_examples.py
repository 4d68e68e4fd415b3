from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.imaging.limits import Limits
from classifier.labels import LABELS
from classifier.sheets.label_sheets import Choices
from classifier.training.corpus import Corpus
from classifier.training.examples import BadData, Example, assign_splits, read_examples
from tests.support.films import film, write_folder


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path, 2)


def manifest(folder, text, encoding="utf-8"):
    (folder / "manifest.csv").write_bytes(text.encode(encoding))
    return folder / "manifest.csv"


def test_a_manifest_saved_by_a_spreadsheet_reads_like_a_clean_one(folder):
    rows = [
        "File Name;LABEL;Split;Site",
        "covid19\\0.png; COVID-19 ;Validation;A",
        "normal/1.png;Normal;TRAIN;a",
    ]
    text = "\r\n".join([*rows, ";;;"])
    examples = read_examples(manifest(folder, text, "utf-8-sig"), Limits())
    assert [(each.label, each.split, each.source) for each in examples] == [
        ("covid19", "val", "a"),
        ("normal", "train", "a"),
    ]
    assert np.array_equal(examples[0].picture, film("covid19", 0))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,label\nnormal/0.png,2", "Row 2: '2' is a code"),
        ("file,label\nnormal/0.png,unreadable", "holds no labelled images"),
        (
            "file,label\nnormal/0.png,normal\nlost.png,normal",
            "Row 3 of manifest.csv, 'lost.png': No such file",
        ),
        ("file,label\nmanifest.csv,normal", "Row 2 of manifest.csv, 'manifest.csv': This is text"),
        ("file,label,split\nnormal/0.png,normal,", "Row 2: the split '' is none of"),
        ("file,result\nnormal/0.png,normal", "no column named 'label'"),
        ("file,label\n", "no rows"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_row_and_cause(folder, text, words):
    with pytest.raises(BadData, match=words):
        read_examples(manifest(folder, text), Limits())


def test_a_manifest_is_read_as_an_import_is(folder, capsys):
    text = "Image Index,Finding Labels,Patient ID\nnormal/0.png,No Finding,1\nnormal/1.png,Mass,2\n"
    path = manifest(folder, text + "pneumonia/0.png,Effusion|Pneumonia,3\nTotal,3,\n")
    words = {"label": {"Effusion|Pneumonia": "pneumonia", "mass": "other_finding"}}

    examples = read_examples(path, Limits(), choices=Choices(words=words))

    assert {each.patient: each.label for each in examples} == {
        "1": "normal",
        "2": "other_finding",
        "3": "pneumonia",
    }
    assert "left out: 5" in capsys.readouterr().err


def test_other_findings_may_have_a_folder_of_their_own(folder):
    (folder / "covid19").rename(folder / "Other finding")

    corpus = Corpus.read(folder, Limits())

    assert [each.label for each in corpus.other_diseases] == ["other_finding"] * 2
    assert {each.label for each in corpus.examples} == {"normal", "pneumonia"}


def with_other_findings(folder, table):
    rows = [
        f"{label}/{n}.png,{label},{split},{label}{n}"
        for label in LABELS
        for n, split in enumerate(("train", "val"))
    ]
    (folder / "other_findings.csv").write_text(table)
    return Corpus.read(manifest(folder, "\n".join(["file,label,split,patient", *rows])), Limits())


def test_other_findings_without_a_split_follow_their_patient_or_are_shared_out(folder):
    patients = ["normal0", "normal1", *range(30)]
    rows = "".join(f"normal/0.png,Other finding,{each}\n" for each in patients)

    corpus = with_other_findings(folder, f"file,label,patient\n{rows}")

    corpus.check_trainable()
    assert {each.label for each in corpus.other_diseases} == {"other_finding"}
    assert [each.split for each in corpus.other_diseases[:2]] == ["train", "val"]
    assert {each.split for each in corpus.other_diseases[2:]} == {"train", "val", "test"}


@pytest.mark.parametrize("row", ["train,normal1", "test,normal0"])
def test_a_patient_cannot_cross_splits_through_the_table_of_other_findings(folder, row):
    corpus = with_other_findings(folder, f"file,label,split,patient\nnormal/0.png,effusion,{row}\n")

    with pytest.raises(BadData, match="in 'train' and in another split"):
        corpus.check_trainable()


def test_only_the_split_asked_for_is_decoded(folder):
    path = manifest(folder, "file,label,split\nlost.png,normal,train\nnormal/0.png,normal,test")
    assert [each.name for each in read_examples(path, Limits(), "test")] == ["normal/0.png"]


def test_a_folders_names_are_its_labels_and_clutter_is_passed_over(folder):
    (folder / "covid19").rename(folder / "COVID-19")
    (folder / "normal" / "Thumbs.db").write_bytes(b"\0")
    (folder / ".cache").mkdir()
    assert Counter(each.label for each in read_examples(folder, Limits())) == dict.fromkeys(LABELS, 2)
    (folder / "tuberculosis").mkdir()
    with pytest.raises(BadData, match="The folder tuberculosis"):
        read_examples(folder, Limits())


def unsplit(pairs):
    return [Example(str(at), label, None, patient=str(patient)) for at, (label, patient) in enumerate(pairs)]


def test_splits_are_drawn_in_the_papers_proportions():
    examples = assign_splits(unsplit((LABELS[at % 3], at) for at in range(300)))
    for label in LABELS:
        assert Counter(each.split for each in examples if each.label == label) == {
            "test": 10,
            "val": 9,
            "train": 81,
        }


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(LABELS), st.integers(0, 40)), min_size=1, max_size=120))
def test_no_patient_crosses_splits_and_order_does_not_matter(pairs):
    drawn = {(each.patient, each.split) for each in assign_splits(unsplit(pairs))}
    assert len(drawn) == len(dict(drawn))
    assert drawn == {(each.patient, each.split) for each in assign_splits(unsplit(pairs[::-1]))}


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("", "none of: covid19"),
        ("covid19/0.png,covid19,train,3", "No images are left for validation"),
        (
            "covid19/0.png,covid19,train,3\ncovid19/1.png,covid19,val,3",
            "covid19/0.png is in 'train' and in another",
        ),
    ],
)
def test_data_that_cannot_give_an_honest_model_are_refused(folder, extra, words):
    text = (
        f"file,label,split,patient\nnormal/0.png,normal,train,1\npneumonia/0.png,pneumonia,train,2\n{extra}"
    )
    with pytest.raises(BadData, match=words):
        Corpus.read(manifest(folder, text), Limits()).check_trainable()
