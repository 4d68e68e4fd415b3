"""Shadow models' and vendors' results on the case page, the dashboard and in monitoring."""

import csv
import io

import pytest

from classifier.models import Case, Exposure, ModelVersion, Report
from tests.support import records, reported, scored_cases
from tests.support.validations import call, started


def other_results(person, case):
    return person.get(f"/api/v1/cases/{case.uuid}/other-results/")


@pytest.fixture
def shadow(db):
    records.version()
    version = records.vendor("Fellow", effusion=0.4, pneumonia=0.5)
    ModelVersion.objects.filter(pk=version.pk).update(kind_code="onnx", origin="installed", shadow=True)
    return ModelVersion.objects.get(pk=version.pk)


@pytest.fixture
def without_numbers(db):
    """Return a model that is right about three of four cases, fails on one and is silent about another."""
    records.version()
    version = records.vendor("Plain", effusion=None)
    truths = {"present": True, "suspected": True, "absent": False, "failed": True, "unmentioned": False}
    for said, is_present in [*truths.items(), ("absent", True)]:
        case = records.scored()
        records.import_findings(case, effusion=is_present)
        records.answer(case, version, effusion=said)
    return version


def test_a_reviewer_sees_other_models_results_only_once_the_case_is_open(reviewer, shadow):
    case = records.scored()
    records.score(case, shadow, effusion=0.83)
    records.predict(case, "covid19", by=records.version("candidate"))
    assert "Fellow" not in reviewer.text(case.get_absolute_url())
    assert other_results(reviewer, case).status_code == 403

    reviewer.read(case, "normal")
    assert all(words in reviewer.text(case.get_absolute_url()) for words in ("Fellow", "83%", "candidate"))
    candidate, fellow = other_results(reviewer, case).json()
    assert (candidate["model_version"], candidate["prediction"]["label"]) == ("candidate", "covid19")
    assert fellow["scores"] == [
        {"finding": "effusion", "score": 0.83, "answer": "", "positive": True, "detail": ""}
    ]


def test_a_vendors_result_is_shown_on_an_image_that_our_gate_held(reviewer):
    case = records.stopped("held")
    records.predict(case, "covid19")
    records.answer(case, records.vendor("Plain", pneumonia=None), pneumonia="suspected")
    assert "Show their results" in reviewer.text(case.get_absolute_url())
    assert not Exposure.objects.filter(user=reviewer.user).exists()

    reviewer.post(f"/cases/{case.uuid}/reveal/")
    assert [each["model_version"] for each in other_results(reviewer, case).json()] == ["Plain"]
    for page in (case.get_absolute_url(), "/dashboard/?version=Plain", "/cases/?version=Plain"):
        assert "Suspected" in reviewer.text(page)


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"version": "Fellow"},
        {"version": "candidate"},
        {"version": "candidate", "label": "covid19"},
        {"version": "candidate", "order": "triage"},
        {"target": "effusion"},
        {"target": "effusion", "column": "present"},
    ],
    ids=str,
)
def test_no_filter_gives_a_clinician_another_models_result(clinician, shadow, query):
    case = records.scored("normal", by=clinician)
    records.import_findings(case, effusion=True)

    def seen():
        listed = clinician.json("cases/", **query)["results"]
        pages = (clinician.text(url, query) for url in ("/cases/", case.get_absolute_url()))
        return listed, [[words in page for words in ("83%", "71%")] for page in pages]

    candidate = records.version("candidate")
    before = seen()
    records.score(case, shadow, effusion=0.83, pneumonia=0.83)
    records.predict(case, "covid19", confidence=0.71, by=candidate)
    assert seen() == before


def test_a_clinician_can_still_list_the_cases_that_show_a_versions_result(clinician):
    case = records.scored("covid19", by=clinician)
    (listed,) = clinician.json("cases/", version="first")["results"]
    assert (listed["id"], listed["prediction"]["label"]) == (str(case.uuid), "covid19")


def test_a_model_without_numbers_has_sensitivity_and_specificity_but_no_auc(reviewer, without_numbers):
    found = reviewer.json("metrics/", version="Plain")
    assert (found["confusion_matrix"], found["auc"]) == ([[1, 0], [1, 2]], None)
    assert (found["left_out"]["model_failed"], found["left_out"]["unmentioned"]) == (1, 1)
    assert found["indeterminate"]["no_result"] == 2
    for figures in ("curves", "threshold"):
        query = {"version": "Plain", "threshold": 0.5, "prevalence": 0.1}
        reply = reviewer.get(
            f"/api/v1/metrics/{figures}/", query if figures == "threshold" else {"version": "Plain"}
        )
        assert reply.status_code == 409
        assert "no ROC curve" in reviewer.text(f"/dashboard/{figures}/", {"version": "Plain"})
    for page in ("/dashboard/", "/dashboard/errors/", "/dashboard/subgroups/", "/cases/"):
        assert "Plain" in reviewer.text(page, {"version": "Plain"})

    export = reviewer.get("/api/v1/export/", {"version": "Plain"}).getvalue().decode("utf-8-sig")
    rows = [
        (each["standing"], each["predicted_label"], each["score"])
        for each in csv.DictReader(io.StringIO(export))
    ]
    assert rows[1:5] == [
        ("counted", "present", ""),
        ("counted", "absent", ""),
        ("model_failed", "", ""),
        ("unmentioned", "", ""),
    ]
    assert reviewer.post("/api/v1/reports/?version=Plain", {"title": "Frozen"}).status_code == 201
    assert Report.objects.get().figures["curves"] is None


def test_a_validation_measures_a_model_without_numbers_beside_one_with_them(admin, without_numbers):
    numeric = records.vendor("Numeric", effusion=0.5)
    for case in Case.objects.all():
        records.score(case, numeric, effusion=0.9)
    plan = {"reference": "import", "targets": ["effusion"], "versions": ["Plain", "Numeric"]}
    call(admin, started(admin, [], [], **plan), "freeze")

    figures = Report.objects.get().figures
    plain, other = figures["models"]
    assert (plain["summary"]["confusion_matrix"], plain["not_scored"]) == ([[1, 0], [1, 2]], 2)
    assert (plain["roc"]["auc"], plain["at_90_sensitivity"], other["roc"]["auc"]) == (None, None, 0.5)
    assert figures["comparisons"][0]["differences"]["auc"]["value"] is None


def test_silence_that_means_absent_ranks_below_every_number(reviewer):
    records.version()
    version = records.vendor("Sparse", effusion=0.5)
    for is_present, value in [(True, 0.9), (True, 0.2), (False, None), (False, 0.3)]:
        case = records.scored()
        records.import_findings(case, effusion=is_present)
        said = "present" if value else "unmentioned"
        case.scores.create(
            version=version, finding_id="effusion", value=value, answer=said, positive=value == 0.9
        )
    assert reviewer.json("metrics/", version="Sparse")["auc"]["value"] == 0.75


def test_monitoring_follows_a_shadow_model_from_week_to_week(reviewer, shadow):
    for day, count, found in [(0, 20, 18), (7, 4, 1)]:
        cases = reported.report(reported.images(["normal"] * count, day), "present")
        for number, case in enumerate(cases):
            records.score(case, shadow, pneumonia=0.9 if number < found else 0.1)
    records.answer(reported.images(["normal"], 7)[0], shadow, pneumonia="failed")

    def weeks():
        return [
            (each["results"], each["positive"], each["no_call"], (each["sensitivity"] or {}).get("value"))
            for each in reviewer.json(f"monitoring/models/{shadow.pk}/", target="pneumonia")
        ]

    assert weeks() == [(5, None, None, None), (20, 0.9, 0, 0.9)]
    reviewer.post("/account/read-blind/", {})
    assert weeks() == [(5, 0.25, 1, 0.25), (20, 0.9, 0, 0.9)]
    page = f"/monitoring/models/{shadow.pk}/"
    assert page in reviewer.text("/monitoring/")
    assert "25.0%" in reviewer.text(page, {"target": "pneumonia"})


def test_monitoring_ends_at_the_latest_image_with_a_result_for_the_finding(reviewer, shadow):
    (old,), (recent,), (other,) = (reported.images(["normal"], day) for day in (-700, -350, 0))
    records.score(recent, shadow, pneumonia=0.9)
    records.score(other, shadow, effusion=0.9)
    # A pass over past cases then stores many results for older images.
    scored_cases.model(shadow.name, scored_cases.cases([None] * 5001, date=[old.date] * 5001), [0.1] * 5001)
    records.score(old, shadow, pneumonia=0.9)

    weeks = reviewer.json(f"monitoring/models/{shadow.pk}/", target="pneumonia")

    assert [(each["week"], each["results"]) for each in weeks] == [(str(recent.date), 1)]


def test_the_dashboard_offers_a_shadow_and_the_chosen_model_however_many_follow(reviewer, shadow):
    imports = [records.vendor(f"Import {number}", pneumonia=0.5) for number in range(8)]
    records.score(records.scored(confirmed="normal"), imports[0], pneumonia=0.2)

    offered = [each for each, _ in reviewer.get("/dashboard/", {"version": "Import 0"}).context["models"]]

    assert offered == [shadow, *imports[:2:-1], imports[0]]


def test_a_models_name_stays_text_in_an_export(reviewer):
    records.import_findings(case := records.scored(), effusion=True)
    records.score(case, records.vendor("=1+1", effusion=0.5), effusion=0.9)

    export = reviewer.get("/api/v1/export/", {"target": "effusion"}).getvalue().decode("utf-8-sig")

    assert [row["model_version"] for row in csv.DictReader(io.StringIO(export))] == ["'=1+1"]


def test_the_list_of_models_measures_every_version_on_the_same_target(reviewer):
    cases = [
        records.scored(label, confirmed=truth)
        for label, truth in [("normal", "normal"), ("covid19", "pneumonia")]
    ]
    version = records.vendor(pneumonia=0.5)
    for case, value in zip(cases, (0.1, 0.9), strict=True):
        records.score(case, version, pneumonia=value)

    def accuracies(**query):
        rows = reviewer.get("/models/", query).context["rows"]
        return {version.name: here and here.accuracy.value for version, here in rows}

    assert accuracies() == {"first": 1, "Vendor": 1}
    assert accuracies(target="classes") == {"first": 0.5, "Vendor": None}


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"title": "Built-in model 1"}, "Built-in model 1"),
        (
            {"title": "Built-in model 1", "thresholds": {"pneumonia": 0.3125}},
            "Built-in model 1, pneumonia threshold 31.2%",
        ),
        ({"kind_code": "vendor", "thresholds": {"tuberculosis": 0.6}}, "name, threshold 60%"),
        ({"kind_code": "vendor", "thresholds": {"tuberculosis": 0.9997}}, "name, threshold 99.97%"),
        ({"kind_code": "vendor", "thresholds": {"tuberculosis": None}}, "name"),
    ],
)
def test_a_versions_label_states_its_threshold(fields, label):
    assert ModelVersion(name="name", **fields).label == label
