"""The page and the API that compare two to four models."""

import base64
import re

import pytest

from classifier.models import Case, Exposure, FindingExposure, Score, TrainedPatient, User
from classifier.services import blinding
from tests.support import records, reported
from tests.support.scored_cases import cases, model
from tests.support.validations import started

PAGE = "/models/compare/"
PRESENT = [True] * 30 + [False] * 30
PERFECT = [0.6 + at / 100 for at in range(30)] + [0.1 + at / 100 for at in range(30)]
# It misses every second positive image.
POOR = [0.05 if at < 30 and at % 2 else score for at, score in enumerate(PERFECT)]
BOTH = {"version": ["Alpha", "Beta"]}


@pytest.fixture
def scored(site):
    made = cases(PRESENT, sex=list("FFM") * 20)
    model("Alpha", made, PERFECT)
    model("Beta", made, POOR)
    return made


def test_the_page_suggests_a_pair_and_leads_with_what_the_data_show(reviewer, scored):
    page = reviewer.text(PAGE)

    assert "On these 60 images, Alpha has a higher AUC than Beta." in page
    assert "The models disagree on 15 images" in page
    assert re.findall(r'name="version" value="(\w+)" checked', page) == ["Beta", "Alpha"]


def test_the_api_gives_the_figures_the_subgroups_and_the_disagreements(reviewer, scored):
    found = reviewer.json("models/compare/", version=["Beta", "Alpha"], sensitivity=50)
    listed = reviewer.json("models/compare/disagreements/", version=["Beta", "Alpha"], page_size=2)

    assert [each["sensitivity"]["value"] for each in found["models"]] == [0.5, 1]
    assert [each["matched"]["sensitivity"] for each in found["models"]] == [0.5, 0.5]
    [pair] = found["pairs"]
    assert (pair["first"], pair["sensitivity"]["value"], pair["sensitivity"]["clear"]) == ("Alpha", 0.5, True)
    assert [[(each["name"], each["n"]) for each in row] for row in found["subgroups"].pop("sex")] == [
        [("F", 40)] * 2,
        [("M", 20)] * 2,
    ]
    assert not found["subgroups"]
    assert listed["count"] == 15
    assert listed["results"][0] == {
        "case": str(scored[29].uuid),
        "present": True,
        "calls": [{"positive": False, "score": 0.05}, {"positive": True, "score": PERFECT[29]}],
    }
    assert reviewer.json("models/compare/", **BOTH, sex="M")["n"] == 20


def test_every_image_is_counted_or_left_out_for_one_reason(reviewer, scored):
    unscored, failed, unlabelled = cases([True, True, None])
    alpha = model("Alpha", [unscored, failed, unlabelled], [0.9] * 3)
    beta = model("Beta", [unlabelled], [0.9])
    Score.objects.create(case=failed, version=beta, finding_id="effusion", answer="failed")
    TrainedPatient.objects.create(version=alpha, patient_key=scored[0].patient_key)
    TrainedPatient.objects.create(version=beta, patient_key=scored[1].patient_key)

    found = reviewer.json("models/compare/", **BOTH)

    assert found["n"] == 58
    assert {(each["standing"], each["version"]): each["n"] for each in found["left_out"]} == {
        ("no_reference", None): 1,
        ("trained_on", None): 2,
        ("not_scored", "Beta"): 1,
        ("model_failed", "Beta"): 1,
    }
    assert "5 images are left out" in reviewer.text(PAGE, BOTH)


def test_our_gate_decides_only_whether_our_own_model_is_counted(reviewer):
    made = [records.scored(confirmed="pneumonia"), *cases([True, False], "pneumonia", status=["held"] * 2)]
    for name in BOTH["version"]:
        model(name, made, [0.9, 0.9, 0.1], "pneumonia")

    with_ours = reviewer.json("models/compare/", version=["Alpha", "first"])

    assert reviewer.json("models/compare/", **BOTH)["n"] == 3
    assert (with_ours["n"], with_ours["left_out"]) == (1, [{"standing": "held", "version": "first", "n": 2}])


def test_a_model_without_numbers_is_a_point_and_is_compared_at_its_own_threshold(reviewer, scored):
    model("Yes $or$ no", scored, [True] * 45 + [False] * 15, threshold=None)
    query = {"version": ["Yes $or$ no", "Alpha"]}

    found, page = reviewer.json("models/compare/", **query), reviewer.text(PAGE, query)

    plain, [pair] = found["models"][0], found["pairs"]
    assert (plain["auc"]["value"], plain["roc"], plain["matched"]) == (None, None, None)
    assert (pair["auc"]["value"], pair["matched_specificity"]["value"]) == (None, None)
    assert found["conclusion"].endswith("own threshold, Alpha is more specific than Yes $or$ no.")
    chart = base64.b64decode(re.findall(r"svg\+xml;base64,([^\"]+)", page)[0]).decode()
    assert "<!-- Yes $or$ no -->" in chart
    assert "<!-- Alpha: 1.00 -->" in chart


def test_a_disagreement_shows_no_number_that_the_model_did_not_give(reviewer):
    (case,) = made = cases([True])
    model("Numbers", made, [0.8])
    records.answer(case, model("Partly", [], []), effusion="absent")

    found = reviewer.json("models/compare/disagreements/", version=["Numbers", "Partly"])

    assert found["results"][0]["calls"] == [
        {"positive": True, "score": 0.8},
        {"positive": False, "score": None},
    ]


def test_tied_scores_are_not_matched_at_a_sensitivity_that_they_cannot_give(reviewer, scored):
    model("Coarse", scored, [0.8] * 20 + [0.0] * 40)
    query = {"version": ["Coarse", "Alpha"]}

    found, page = reviewer.json("models/compare/", **query), reviewer.text(PAGE, query)

    assert found["models"][0]["matched"]["sensitivity"] == 1
    assert found["pairs"][0]["matched_specificity"]["value"] is None
    assert "Cannot be matched" in page
    assert "Coarse gives many images the same score" in page
    assert "Alpha gives many" not in page


@pytest.mark.parametrize("present", [[], [None], [True], [False, False], [True, False]])
def test_too_few_images_give_no_ranking(reviewer, present):
    made = cases(present)
    model("Alpha", made, [float(bool(each)) for each in present])
    model("Beta", made, [float(not each) for each in present])

    assert "too few images" in reviewer.json("models/compare/", **BOTH)["conclusion"]
    assert re.search("too few images|share no image", reviewer.text(PAGE, BOTH))


def test_a_site_with_one_model_is_told_how_to_add_another(reviewer):
    records.version()

    assert "A comparison needs a second model" in reviewer.text(PAGE)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"version": ["Alpha", "Alpha"]}, "Choose two, three or four"),
        ({"version": list("ABCDE")}, "Choose two, three or four"),
        ({"version": ["Alpha", "Gamma"]}, "no model with that name"),
        ({"version": ["Alpha", "Nodules"]}, "no finding in common"),
        (BOTH | {"target": "nodule"}, "There are no scores for"),
        (BOTH | {"target": "nothing"}, "valid choice"),
        (BOTH | {"reference": "pcr"}, "no scores for COVID-19"),
        (BOTH | {"sensitivity": "100"}, "between 50% and 99.9%"),
        (BOTH | {"sensitivity": "nan"}, "Enter a number"),
        (BOTH | {"colour": "red"}, "no filter called colour"),
    ],
)
def test_a_bad_choice_is_refused_with_its_cause(reviewer, scored, query, message):
    model("Nodules", [], [], "nodule")

    for path in (PAGE, f"/api/v1{PAGE}"):
        reply = reviewer.get(path, query)
        assert reply.status_code == 400
        assert message in reply.text


def with_reports(count, **facts):
    made = reported.report(reported.images(["pneumonia"] * count, **facts), "present")
    model("Alpha", made, [0.1] * count, "pneumonia")
    return made


def replies(person, query):
    paths = (PAGE, f"/api/v1{PAGE}", f"/api/v1{PAGE}disagreements/")
    return [re.sub(r'csrfmiddlewaretoken" value="\w+', "", person.text(path, query)) for path in paths]


@pytest.mark.parametrize("reference", ["label", "report"])
def test_a_blind_reviewer_learns_nothing_about_a_few_closed_results(reviewer, reference):
    made = with_reports(blinding.SMALLEST_BLIND_GROUP + 5)
    # The built-in model alone has enough closed cases to pool, but the two models together do not.
    Score.objects.filter(case__in=made[3:]).delete()
    query = {"version": ["first", "Alpha"], "reference": reference}

    before = replies(reviewer, query)
    Score.objects.filter(case=made[0]).update(value=0.9, positive=True)
    Score.objects.filter(case=made[1]).update(value=None, positive=None, answer="failed")

    assert replies(reviewer, query) == before
    assert not Exposure.objects.exists()


def test_enough_closed_reports_are_pooled_but_not_listed_or_put_in_small_groups(reviewer):
    with_reports(blinding.SMALLEST_BLIND_GROUP, sex="F")
    [seen, _] = with_reports(2, sex="M")
    blinding.expose(reviewer.user, [seen])
    query = {"version": ["first", "Alpha"], "reference": "report"}

    found = reviewer.json("models/compare/", **query)
    listed = reviewer.json("models/compare/disagreements/", **query)["results"]

    assert (found["n"], found["disagreements"]) == (22, 22)
    assert [row[0]["name"] for row in found["subgroups"]["sex"]] == ["F"]
    assert [each["case"] for each in listed] == [str(seen.uuid)]
    assert "against radiology reports" in reviewer.text(PAGE)


def test_what_a_reviewer_has_seen_is_recorded(reviewer, scored):
    User.objects.update(reads_blind=False)

    reviewer.text(PAGE, BOTH)

    assert FindingExposure.objects.get(user=reviewer.user).finding_id == "effusion"
    assert set(Case.objects.filter(exposures__user=reviewer.user)) == set(scored[11:30:2])


def test_the_cases_that_a_reviewer_is_reading_in_a_validation_are_left_out(admin, reviewer):
    made = [records.scored("pneumonia", "pneumonia") for _ in range(3)]
    started(admin, [reviewer])
    model("Alpha", [*made, records.scored("pneumonia", "pneumonia")], [0.1] * 4, "pneumonia")

    for person, count in ((admin, 4), (reviewer, 1)):
        found = person.json("models/compare/", version=["first", "Alpha"])
        assert (found["n"], found["disagreements"], found["left_out"]) == (count, count, [])


def test_groups_that_are_too_small_to_judge_are_folded_away(reviewer, scored):
    listed, _, folded = reviewer.text(PAGE).partition('class="small-groups"')

    assert [re.findall(r'breaks">([FM]) ', part) for part in (listed, folded)] == [["F"], ["M"]]
