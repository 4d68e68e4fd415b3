"""Tests of adaptation on synthetic features: one cluster per class, shifted to imitate a site's scanner."""

from dataclasses import asdict

import numpy as np
import pytest

from classifier.network.bundle import DEFAULT_BUNDLE, Bundle
from classifier.network.head import Calibration, Head
from classifier.stats.operating_point import threshold_for
from classifier.stats.verdict import judge
from classifier.training.adaptation import SiteFilms, adapt
from classifier.training.head_tuning import FILTERS, Inputs, Tuner
from classifier.training.site_targets import Targets
from classifier.training.sufficiency import report_shortfall, shortfall

PLACES = 4
CENTRES = np.random.default_rng(0).normal(0, 0.09, (3, FILTERS))


def features_of(labels, seed, shift=0.0):
    noise = np.random.default_rng(seed).normal(size=(len(labels), FILTERS))
    return np.tile(CENTRES[labels] + shift * (CENTRES[2] - CENTRES[0]) + noise, PLACES).astype(np.float32)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """Return a bundle whose head scores each class by projecting the features onto its cluster's centre."""
    first = np.tile(CENTRES.T, (PLACES, 1)) / PLACES
    weights = {
        "dense_256/kernel": np.hstack([first, -first]),
        "dense_256/bias": np.zeros(6),
        "dense_128/kernel": np.eye(6),
        "dense_128/bias": np.zeros(6),
        "logits/kernel": np.vstack([np.eye(3), -np.eye(3)]),
        "logits/bias": -np.square(CENTRES).sum(axis=1) / 2,
    }
    plain = {"preprocessing": "plain", "gate": None, "calibration": {"covid19_margin": 1.5}}
    manifest = Bundle.open(DEFAULT_BUNDLE).manifest | plain
    return Bundle.write(tmp_path_factory.mktemp("parent"), manifest, {"head": weights})


def answers(bundle, features):
    return Calibration(**bundle.manifest["calibration"]).probabilities(
        Head(bundle.weights("head")).logits(features)
    )


def adapted(parent, folder, labels, features, reported=False):
    numbers = np.arange(len(labels))
    films = SiteFilms(features, labels, numbers, [f"image {each}" for each in numbers], reported)
    return adapt(parent, films, folder, lambda _: None)


TRAIN, TEST = np.arange(240) % 3, np.arange(600) % 3


def test_it_wins_back_what_a_shift_cost(parent, tmp_path):
    candidate = adapted(parent, tmp_path, TRAIN, features_of(TRAIN, 1, shift=0.8))
    shifted = features_of(TEST, 2, shift=0.8)

    usual, before, after = (
        np.mean(answers(model, features).argmax(axis=1) != TEST)
        for model, features in ((parent, features_of(TEST, 2)), (parent, shifted), (candidate, shifted))
    )

    assert before - after > (before - usual) / 2 > 0.05
    assert judge(TEST, answers(parent, shifted), answers(candidate, shifted), range(600)).verdict == "Better"
    assert "results" not in candidate.manifest


def test_a_threshold_from_out_of_fold_scores_holds_on_unseen_images(parent, tmp_path):
    labels = np.arange(900) % 3
    features = features_of(labels, 1, shift=0.8)
    candidate = adapted(parent, tmp_path, labels, features)
    unseen = 1 - answers(candidate, features_of(np.arange(3000) % 2 + 1, 2, shift=0.8))[:, 0]

    def sensitivity(probabilities):
        return np.mean(unseen >= threshold_for("sensitivity", 0.9, labels > 0, 1 - probabilities[:, 0]))

    assert sensitivity(np.array(list(candidate.manifest["out_of_fold"].values()))) == pytest.approx(
        0.9, abs=0.03
    )
    assert sensitivity(answers(candidate, features)) < 0.87


def test_no_out_of_fold_score_is_kept_for_a_patient_whom_the_parent_was_trained_on(parent, tmp_path):
    known = Bundle.write(tmp_path / "parent", parent.manifest | {"fingerprints": ["0"]}, parent.networks())
    numbers = np.arange(60)
    films = SiteFilms(
        features_of(TRAIN[:60], 1), TRAIN[:60], numbers // 2, list(map(str, numbers)), numbers >= 50
    )

    candidate = adapt(known, films, tmp_path / "candidate", lambda _: None)

    assert list(candidate.manifest["out_of_fold"]) == list(map(str, range(2, 50)))


def test_shuffled_labels_are_judged_worse_on_sixty_films(parent, tmp_path):
    candidate = adapted(parent, tmp_path, np.random.default_rng(0).permutation(TRAIN), features_of(TRAIN, 1))
    held_out = features_of(TEST[:60], 2)

    assert (
        judge(TEST[:60], answers(parent, held_out), answers(candidate, held_out), range(60)).verdict
        == "Worse"
    )


@pytest.mark.parametrize("rare", [0, 1, 2])
@pytest.mark.parametrize("films", [0, 4])
def test_a_class_that_the_site_lacks_is_kept(parent, tmp_path, rare, films):
    labels = np.r_[TRAIN[rare != TRAIN], [rare] * films].astype(int)
    candidate = adapted(parent, tmp_path, labels, features_of(labels, 1))
    others = features_of(np.full(400, rare), 2)

    before, after = (np.mean(labels_given_by(model, others) == rare) for model in (parent, candidate))

    assert after > before - 0.1


@pytest.mark.parametrize("reported", [False, np.arange(40) >= 10])
def test_the_gradient_is_the_losss_and_the_written_head_is_the_tuned_one(parent, reported):
    head, calibration, features = (
        parent.weights("head"),
        Calibration(0.8, (0.1, 0, -0.1)),
        features_of(TRAIN[:40], 1),
    )
    inputs = Inputs.of(head, features)
    targets = Targets.of(TRAIN[:40], calibration.probabilities(inputs.parent_logits), 1, reported)
    tuner = Tuner(head, calibration, inputs, targets)
    for _ in range(3):
        tuner.step()
    assert Head(tuner.head()).logits(features) == pytest.approx(tuner.logits(inputs), abs=1e-4)

    start = dict(tuner.weights)
    for name, gradient in tuner.gradients().items():
        size, losses = np.linalg.norm(gradient), []
        for step in (1e-3, -1e-3):
            tuner.weights = start | {name: start[name] + step * gradient / size}
            losses.append(targets.loss(calibration.probabilities(tuner.logits(inputs))))
        assert (losses[0] - losses[1]) / 2e-3 == pytest.approx(size, rel=0.05), name


def test_a_site_without_covid19_trains_its_false_alarms_away(parent, tmp_path):
    labels = np.arange(100) % 2
    candidate = adapted(parent, tmp_path, labels, features_of(labels, 1, shift=0.4))

    def called_covid19(model, shift):
        logits = Head(model.weights("head")).logits(features_of(TEST, 2, shift))
        return Calibration(**model.manifest["calibration"]).labels(logits) == 2

    # The clusters overlap, so some false positives are unavoidable.
    usual, before, after = (called_covid19(*each) for each in ((parent, 0), (parent, 0.4), (candidate, 0.4)))

    added, left = (each[TEST < 2].mean() - usual[TEST < 2].mean() for each in (before, after))
    assert left < added / 2
    assert after[TEST == 2].mean() > before[TEST == 2].mean() - 0.1


def labels_given_by(bundle, features):
    return Calibration(**bundle.manifest["calibration"]).labels(Head(bundle.weights("head")).logits(features))


def with_other_findings(labels, seed):
    """Return features in which other findings differ from pneumonia only in a way that the parent ignores."""
    difference = np.tile(np.random.default_rng(9).normal(0, 0.15, FILTERS), PLACES).astype(np.float32)
    return features_of(np.where(labels == 3, 1, labels), seed) + np.outer(labels == 3, difference)


def test_other_findings_are_trained_as_negatives_for_pneumonia(parent, tmp_path):
    labels, unseen = np.arange(400) % 4, np.arange(800) % 4
    candidate = adapted(parent, tmp_path, labels, with_other_findings(labels, 1))

    before, after = (
        labels_given_by(each, with_other_findings(unseen, 2)) > 0 for each in (parent, candidate)
    )

    assert after[unseen == 3].mean() < before[unseen == 3].mean() - 0.25
    assert after[unseen == 1].mean() > 0.7
    assert candidate.manifest["adaptation"]["films"]["other_finding"] == 100


def test_training_starts_from_the_parents_labels_whatever_its_default_threshold(parent, tmp_path):
    moved = Calibration(**parent.manifest["calibration"]).moved_to(0.1)
    other = Bundle.write(
        tmp_path / "moved", parent.manifest | {"calibration": asdict(moved)}, parent.networks()
    )
    features, test = features_of(TRAIN, 1, shift=0.4), features_of(TEST, 2, shift=0.4)

    one, another = (adapted(each, tmp_path / each.version, TRAIN, features) for each in (parent, other))

    assert answers(one, test) == pytest.approx(answers(another, test), abs=0.01)


def test_the_probabilities_suit_a_site_where_pneumonia_is_rare(parent, tmp_path):
    labels, unseen = (np.where(np.arange(n) % 10, 0, 1) for n in (1000, 3000))
    candidate = adapted(parent, tmp_path, labels, features_of(labels, 1))

    assert candidate.manifest["calibration"]["default_threshold"] < 0.3
    assert 1 - answers(candidate, features_of(unseen, 2))[:, 0].mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(("images", "every", "wrong"), [(60, 5, 0), (800, 12, 0), (1500, 8, 0.05)])
def test_training_keeps_the_sensitivity_and_calibrates_where_pneumonia_is_rare(
    parent, tmp_path, images, every, wrong
):
    low = Calibration(**parent.manifest["calibration"]).moved_to(0.15)
    start = Bundle.write(tmp_path / "low", parent.manifest | {"calibration": asdict(low)}, parent.networks())
    labels, unseen = (np.where(np.arange(n) % every, 0, 1) for n in (images, 6000))
    stated = labels ^ (np.random.default_rng(0).random(images) < wrong)

    candidate = adapted(start, tmp_path / "new", stated, features_of(labels, 1), reported=bool(wrong))

    test = features_of(unseen, 2)
    before, after = (np.mean(labels_given_by(each, test)[unseen == 1] > 0) for each in (start, candidate))
    assert after > min(before, 0.83) - 0.08
    assert 1 - answers(candidate, test)[:, 0].mean() == pytest.approx(1 / every, rel=0.35)


def test_a_model_is_not_called_worse_for_being_calibrated_to_another_mix(parent):
    own, logits = Calibration(), Head(parent.weights("head")).logits(features_of(TEST, 2))
    probabilities = (each.probabilities(logits) for each in (own, own.moved_to(0.1)))

    judgement = judge(TEST, *probabilities, range(600), [own.labels(logits)] * 2)

    assert judgement.verdict == "No clear difference"
    assert judgement.brier_gain.value == pytest.approx(0, abs=1e-5)


def test_a_sites_threshold_moves_with_the_odds(parent):
    own, logits = Calibration(threshold=0.3), Head(parent.weights("head")).logits(features_of(TEST, 2))

    assert (own.moved_to(0.1).labels(logits) == own.labels(logits)).all()


def test_normals_and_other_findings_alone_are_not_two_classes():
    images = [(("normal", "other_finding")[number % 2], number) for number in range(60)]

    assert "Other finding 30" in shortfall(images)
    assert shortfall(images + [("pneumonia", 0)] * 10) == ""


def test_a_report_label_says_nothing_about_the_kind_of_pneumonia():
    parent_answers, reported = np.random.default_rng(0).dirichlet([1, 1, 1], 90), np.arange(90) >= 30
    normal, other, covid19 = (
        Targets.of(np.where(reported, label, TRAIN[:90]), parent_answers, 1.5, reported) for label in range(3)
    )

    assert other.loss(parent_answers[::-1]) == covid19.loss(parent_answers[::-1])
    assert (normal.covid == other.covid).all()
    assert (normal.covid_weight == other.covid_weight).all()
    kinds = parent_answers[reported, 1:]
    assert other.covid[reported] == pytest.approx(kinds[:, 1] / kinds.sum(axis=1))


def test_a_report_that_the_model_firmly_contradicts_pulls_less_than_a_confirmed_label():
    labels, answers = np.arange(100) % 2, np.tile([0.001, 0.5, 0.499], (100, 1))

    confirmed, reported = (Targets.of(labels, answers, 1, each).gradient(answers) for each in (False, True))

    assert confirmed[0, 0] / 10 < reported[0, 0] < 0


@pytest.mark.slow
def test_reports_with_mistakes_win_back_errors_and_keep_the_naming_of_covid19(parent, tmp_path):
    labels = np.arange(600) % 3
    stated = (labels > 0) ^ (np.random.default_rng(0).permutation(600) < 60)
    # This shift makes images look abnormal, without favouring either kind.
    shift = np.tile(0.7 * (CENTRES[1:].mean(axis=0) - CENTRES[0]), PLACES).astype(np.float32)
    features, test = features_of(labels, 1) + shift, features_of(TEST, 2) + shift
    by_truth = adapted(parent, tmp_path / "truth", labels, features)
    by_reports = adapted(parent, tmp_path / "reports", stated.astype(int), features, reported=True)

    before, best, after = (answers(model, test) for model in (parent, by_truth, by_reports))

    def errors(given):
        return np.mean((given[:, 0] < 0.5) != (TEST > 0))

    def right_kind(given):
        return np.mean((given[:, 1:].argmax(axis=1) + 1 == TEST)[TEST > 0])

    assert errors(before) - errors(after) > (errors(before) - errors(best)) / 2 > 0.02
    assert right_kind(after) > right_kind(before) - 0.02
    record = by_reports.manifest["adaptation"]
    assert (record["report_labels"], sum(record["films"].values())) == (600, 0)


@pytest.mark.parametrize(
    ("present", "absent", "patients", "missing"),
    [
        (30, 29, 59, "60 unconfirmed"),
        (9, 60, 69, "too small"),
        (60, 9, 69, "too small"),
        (30, 30, 19, "20 pat"),
    ],
)
def test_too_few_report_labels_say_what_is_missing(present, absent, patients, missing):
    images = [(number < present, number % patients) for number in range(present + absent)]

    assert missing in report_shortfall(images)
