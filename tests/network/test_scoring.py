import copy
import csv
import subprocess
import sys

import cv2
import numpy as np
import pytest

from classifier.imaging import lungs
from classifier.imaging.decoding import decode
from classifier.imaging.radiograph import Radiograph
from classifier.imaging.scoring_input import ScoringInput
from classifier.imaging.steps import preprocessing_steps
from classifier.network import scoring
from classifier.network.bundle import Bundle
from classifier.network.head import UNSURE_IF_ABNORMAL, UNSURE_OF_KIND, Calibration
from classifier.network.results import Held, Score
from classifier.network.scoring import Scorer
from classifier.training import synthetic_negatives
from tests.support.phantom import chest

NOISE = np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8)


def films_of(pictures, released):
    return [ScoringInput(picture, released=flag) for picture, flag in zip(pictures, released, strict=True)]


def released(scorer, film):
    return scorer.score([ScoringInput(film, released=True)])[0]


def test_a_score_is_consistent_with_itself_and_with_the_case_page(shipped_scorer):
    film = chest()
    score = released(shipped_scorer, film)
    assert sum(score.probabilities) == pytest.approx(1)
    calibration = Calibration(**shipped_scorer.bundle.manifest["calibration"])
    assert score.label == calibration.label(score.probabilities)
    assert score.heat_map.min() == score.heat_map[0, 0] == score.heat_map[0, -1] == 0  # Outside the lungs.
    assert score.heat_map.max() <= calibration.evidence(score.probabilities) + 1e-6
    points = np.concatenate(score.outline)
    assert score.heat_box == pytest.approx((*points.min(axis=0), *points.max(axis=0)))
    assert np.array_equal(preprocessing_steps(film, "lungs", score.outline)[-1].picture, score.network_input)


def test_margins_change_no_result_and_the_overlay_stays_on_the_lungs(shipped_scorer):
    framed = np.pad(chest(), [(0, 0), (112, 0)], constant_values=255)
    plain, score = shipped_scorer.score(
        [ScoringInput.of(Radiograph(each, (0, 255)), True) for each in (chest(), framed)]
    )
    assert score.probabilities == plain.probabilities
    left, top, right, bottom = score.heat_box
    assert ((left - 0.2) / 0.8, top, (right - 0.2) / 0.8, bottom) == pytest.approx(plain.heat_box)
    assert np.concatenate(score.outline)[:, 0] == pytest.approx(
        0.2 + 0.8 * np.concatenate(plain.outline)[:, 0]
    )


def test_the_reported_pictures_get_the_references_result(shipped_scorer, shared):
    def result(path):
        return shipped_scorer.score([ScoringInput.of(decode((shared / path).read_bytes()))])[0]

    reference = result("intake/reference.png")
    for name in ("white_border_15", "black_border_30", "screenshot", "phone"):
        score = result(f"reported/{name}.png")
        if isinstance(score, Held):
            assert "border" not in name
        elif not (name == "phone" and score.uncertain):
            assert score.label == reference.label, name
            assert score.probabilities == pytest.approx(reference.probabilities, abs=0.1), name


def test_a_film_unlike_the_training_films_is_flagged(shipped_scorer, shared):
    real = decode((shared / "intake" / "reference.png").read_bytes()).display()
    rows, columns = np.indices(real.shape) * 224 // len(real)
    behind_a_grid = np.where((rows % 8 < 2) | (columns % 8 < 2), real // 2, real)
    assert (
        released(shipped_scorer, real).strangeness < 1 < released(shipped_scorer, behind_a_grid).strangeness
    )
    assert released(shipped_scorer, behind_a_grid).uncertain


def test_a_result_does_not_depend_on_its_batch_mates(shipped_scorer):
    films = [chest(1), NOISE, chest(2, size=(900, 1100))]
    first, held, last = shipped_scorer.score(films_of(films, [True, False, True]))
    assert isinstance(held, Held)
    assert first.probabilities == released(shipped_scorer, films[0]).probabilities
    assert last.probabilities == released(shipped_scorer, films[2]).probabilities != first.probabilities


def test_the_keras_engine_agrees_on_a_cpu(shipped_scorer, shipped, imagenet):
    keras_scorer = Scorer.load(shipped, imagenet, engine="keras")
    films, flags = [chest(1), NOISE, chest(2), chest(3)], [True, False, True, True]
    batched, single = keras_scorer.score(films_of(films, flags)), shipped_scorer.score(films_of(films, flags))
    assert keras_scorer.engine == "keras"
    assert batched.pop(1) == single.pop(1)
    for ours, theirs in zip(batched, single, strict=True):
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=0.05)
        assert ours.outline == theirs.outline


@pytest.mark.parametrize(
    ("film", "words"),
    [
        (255 - chest(), "negative"),
        (np.rot90(chest()), "on its side"),
        (chest()[::-1], "upside down"),
        (NOISE, "another image"),
        (np.full((1, 1), 128, np.uint8), "another image"),
    ],
)
def test_an_unsuitable_picture_is_held_and_is_uncertain_once_released(shipped_scorer, film, words):
    assert words in shipped_scorer.score([ScoringInput(film)])[0].reason
    assert released(shipped_scorer, film).doubt == scoring.RELEASED


def test_unseen_scenes_and_documents_are_held(shipped_scorer):
    rng = np.random.default_rng(2026)
    assert all(
        isinstance(each, Held)
        for each in shipped_scorer.score([ScoringInput(synthetic_negatives.picture(rng)) for _ in range(40)])
    )


def rescored(shipped, imagenet, film, **entries):
    manifest = copy.deepcopy(shipped.manifest) | {"gate": None} | entries
    # Turn off the out-of-distribution check, which would flag any phantom.
    del manifest["checksums"]["familiarity.safetensors"]
    return released(Scorer.load(Bundle(shipped.folder, manifest), imagenet), film)


@pytest.mark.parametrize(
    ("bias", "doubt"),
    [((9, 0, 0), ""), ((1, 0, 0), UNSURE_IF_ABNORMAL), ((-9, 0, 0), UNSURE_OF_KIND)],
)
def test_the_doubt_says_which_decision_is_unsure(shipped, imagenet, bias, doubt):
    calibration = {"temperature": 1e6, "bias": bias, "uncertain_below": 0.8}
    score = rescored(shipped, imagenet, chest(), calibration=calibration)
    assert (score.doubt, score.uncertain) == (doubt, bool(doubt))


def test_an_implausible_outline_makes_a_confident_result_uncertain(shipped, imagenet):
    far_away = np.pad(chest(), 900)
    score = rescored(shipped, imagenet, far_away, calibration={"uncertain_below": 0})
    assert score.uncertain
    assert score.doubt == lungs.implausibility(score.outline)


def test_real_chests_pass_either_way_round_and_are_mostly_told_normal_from_abnormal(shipped_scorer, corpus):
    folder = corpus.parent / "full_size"
    rows = list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))
    films = [cv2.imread(str(folder / row["file"]), cv2.IMREAD_GRAYSCALE) for row in rows]
    scores = shipped_scorer.score(list(map(ScoringInput, films)))
    assert all(
        isinstance(each, Score)
        for each in scores + shipped_scorer.score([ScoringInput(film[:, ::-1]) for film in films[::5]])
    )
    pairs = [(score.label, row["label"]) for score, row in zip(scores, rows, strict=True)]
    assert np.mean([(called == "normal") == (label == "normal") for called, label in pairs]) > 0.7
    assert {label for called, label in pairs if called == "covid19"} == {"covid19"}


@pytest.mark.parametrize(
    ("script", "unwanted"),
    [
        (
            "import classifier.model_card.sections, classifier.network.results, classifier.imaging.steps",
            "onnxruntime",
        ),
        (
            "from classifier.network import bundle, scoring;"
            "scoring.Scorer.load(bundle.Bundle.open(bundle.DEFAULT_BUNDLE), Path(sys.argv[1]), 'auto')",
            "keras",
        ),
    ],
)
def test_the_web_process_and_a_cpu_worker_stay_light(imagenet, script, unwanted):
    script = (
        f"import os, sys; from pathlib import Path; os.environ['PATH'] = ''; {script}; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, imagenet], text=True).split()
    assert not {"tensorflow", unwanted} & set(loaded)
