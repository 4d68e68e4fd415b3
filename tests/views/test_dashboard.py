import csv
import io
import re
from collections import Counter
from datetime import date
from html import unescape

import pytest

from classifier.labels import DISCLAIMER, LABELS
from classifier.models import Case, ModelVersion, Report, TrainedPatient
from classifier.services.cases import batches, samples
from classifier.stats.charts import period_axis
from classifier.views.dashboard import TABS
from tests.support import records
from tests.support.pages import listed


def export(person, **query):
    return list(csv.DictReader(io.StringIO(person.text("/api/v1/export/", query).removeprefix("\ufeff"))))


def tiles(page):
    found = re.findall(r'class="tile" id="(\w+)">.*?class="big[^>]*>([^<]*)', page, re.S)
    return {name: text.strip() for name, text in found}


def fill(matrix):
    return {
        (row, column): [str(records.scored(column, row, 0.5 + n / 20)) for n in range(count)]
        for row, counts in zip(LABELS, matrix, strict=True)
        for column, count in zip(LABELS, counts, strict=True)
    }


@pytest.mark.parametrize("tab", TABS)
@pytest.mark.parametrize("reference", ["label", "pcr"])
def test_an_empty_site_shows_no_figure_as_zero(reviewer, tab, reference):
    page = reviewer.text(f"/dashboard/{tab}/", {"reference": reference})

    assert not re.search(r"0\.0%|0\.00|None\b(?! yet)|nan\b", page)
    assert DISCLAIMER in page


def test_one_case_gives_counts_and_no_empty_tiles(reviewer):
    records.scored("normal", "normal")

    assert reviewer.json("metrics/")["kappa"] == {"value": None, "low": None, "high": None, "n": 1}
    page = reviewer.text("/dashboard/")
    assert tiles(page) == {"specificity": "1 of 1", "accuracy": "1 of 1"}
    assert not re.search(r"undefined|100\.0%", page)
    assert "More cases are needed" in page


def test_a_percentage_needs_ten_cases(reviewer):
    fill([[7, 2, 0], [3, 7, 0], [0, 0, 0]])

    shown = tiles(reviewer.text("/dashboard/"))

    assert (shown["specificity"], shown["sensitivity"], shown["accuracy"]) == ("7 of 9", "70.0%", "73.7%")


def test_only_the_dashboard_of_the_samples_explains_their_low_kappa(reviewer):
    records.scored(confirmed="normal", facts={"is_sample": True})

    assert "Twenty of the 30 have labels that were mined" in reviewer.text("/dashboard/?samples=true")
    assert "mined" not in reviewer.text("/dashboard/")
    mined = Counter((each.site, "mined from reports" in each.credit) for each in samples.catalogue())
    assert mined == {("NIH Clinical Center", True): 20, ("Hannover Medical School", False): 10}


def test_groups_that_are_too_small_to_judge_share_one_row(reviewer):
    for device, count in (("Room 1", 30), ("Mobile", 2), ("Theatre", 1)):
        for _ in range(count):
            records.scored("normal", "normal", facts={"device": device})

    listed_first, _, folded = reviewer.text("/dashboard/subgroups/").partition('class="small-groups"')

    assert "Too small to judge: Mobile (n&nbsp;=&nbsp;2); Theatre (n&nbsp;=&nbsp;1)." in listed_first
    rows = [re.findall(r'breaks">(Room 1|Mobile|Theatre)', part) for part in (listed_first, folded)]
    assert rows == [["Room 1"], ["Mobile", "Theatre"]]


def test_every_case_is_in_the_matrix_or_counted_beside_it(reviewer):
    fill([[2, 1, 0], [0, 1, 0], [0, 0, 1]])
    beside = {"unread": records.scored(), "waiting": records.queued()}
    beside |= {answer: records.scored(confirmed=answer) for answer in ("other_finding", "unreadable")}
    beside |= {status: records.stopped(status) for status in ("held", "refused", "failed")}
    beside["trained_on"] = records.scored(confirmed="normal")
    TrainedPatient.objects.create(version=records.version(), patient_key=beside["trained_on"].patient_key)
    records.scored(confirmed="normal", facts={"is_sample": True})

    figures = reviewer.json("metrics/")

    assert figures["n"] == 5
    assert {name: count for name, count in figures["left_out"].items() if count} == dict.fromkeys(beside, 1)
    for standing, case in beside.items():
        assert listed(reviewer.text("/cases/", {"standing": standing})) == [str(case)]
    assert reviewer.json("metrics/", samples="true")["n"] == 1


def test_each_cell_opens_exactly_its_cases_to_step_through(reviewer):
    cells = fill([[2, 3, 0], [1, 1, 0], [0, 0, 2]])
    records.scored("pneumonia", "normal", facts={"sex": "F"})
    Case.objects.filter(sex="").update(sex="M")

    links = re.findall(
        r'href="(/cases/\?[^"]*row=(\w+)&amp;column=(\w+))"', reviewer.text("/dashboard/?sex=M")
    )
    assert {(row, column): listed(reviewer.text(unescape(url)))[::-1] for url, row, column in links} == {
        cell: cases for cell, cases in cells.items() if cases
    }

    page, stepped = reviewer.text(unescape(links[1][0])), []
    url = re.search(r'class="film"[^>]* href="([^"]+)"', page)
    while url:
        stepped.append(url[1].split("/")[2][:8])
        url = re.search(r'rel="next" href="([^"]+)"', reviewer.text(unescape(url[1])))
    assert stepped[::-1] == cells["normal", "pneumonia"]


def test_errors_are_listed_and_stepped_through_by_confidence(reviewer):
    errors = [records.scored("covid19", "normal", confidence) for confidence in (0.7, 0.99, 0.5)]
    records.scored("normal", "normal", 0.999)

    links = re.findall(r'class="film" href="([^"]+)"', reviewer.text("/dashboard/errors/"))

    assert [link.split("/")[2] for link in links] == [str(errors[n].uuid) for n in (1, 0, 2)]
    middle = reviewer.text(unescape(links[1]))
    assert re.findall(r'rel="(?:prev|next)" href="/cases/(\w+)', middle) == [str(errors[1]), str(errors[2])]


@pytest.mark.parametrize(
    "query",
    [
        {"site": "North"},
        {"device": "Mobile"},
        {"view": "AP"},
        {"sex": "F"},
        {"age_band": "65+"},
        {"date_from": "2021-05-06", "date_to": "2021-05-06"},
        {"version": "second"},
        {"blind": "true"},
        {"reference": "pcr"},
        {"batch": None},
    ],
    ids=lambda query: next(iter(query)),
)
def test_one_filter_drives_the_page_the_api_and_the_export(reviewer, query):
    batch = batches.open_batch(None)
    facts = {"site": "North", "device": "Mobile", "view": "AP", "sex": "F", "age": 65, "pcr": "positive"}
    wanted = records.scored("covid19", batch=batch, facts={**facts, "date": date(2021, 5, 6)})
    records.predict(wanted, "covid19", by=records.version("second"))
    reviewer.read(wanted, "covid19")
    records.scored("normal", "normal", facts={"age": 64})
    query = {name: value or batch.pk for name, value in query.items()}

    assert reviewer.json("metrics/")["n"] == 2
    assert reviewer.json("metrics/", **query)["confusion_matrix"][-1][-1] == 1
    assert {reviewer.json(f"metrics/{part}", **query)["n"] for part in ("", "curves/")} == {1}
    assert "n&nbsp;=&nbsp;1</small></h2>" in reviewer.text("/dashboard/", query)
    counted = [row["case_id"] for row in export(reviewer, **query) if row["standing"] == "counted"]
    assert counted == [str(wanted.uuid)]
    assert listed(reviewer.text("/cases/", {**query, "row": "covid19"})) == [str(wanted)]


def test_a_filter_that_is_not_valid_shows_no_figures(reviewer):
    assert reviewer.get("/dashboard/?version=unknown").status_code == 400
    assert reviewer.get("/api/v1/export/?sex=X").json().keys() == {"sex"}


def test_pcr_is_its_own_reference(reviewer):
    records.scored("normal", "normal", facts={"pcr": "positive"})
    records.scored("pneumonia", "pneumonia", facts={"pcr": "negative"})

    figures = reviewer.json("metrics/", reference="pcr")

    assert (figures["labels"], figures["confusion_matrix"]) == (["not_covid19", "covid19"], [[1, 0], [1, 0]])
    assert reviewer.json("metrics/")["accuracy"]["value"] == 1


def test_repeat_films_of_one_patient_widen_the_interval(reviewer):
    for site, patient_id in (("Once", ""), ("Often", "P1")):
        for _ in range(8):
            records.scored("normal", "normal", site=site, patient_id=patient_id)

    once, often = (reviewer.json("metrics/", site=site) for site in ("Once", "Often"))

    assert (once["patients"], often["patients"]) == (8, 1)
    assert often["accuracy"]["low"] < 0.25 < 0.65 < once["accuracy"]["low"]


def test_readers_kappa_counts_disputes_that_await_adjudication(two_reads, reviewer, colleague, admin):
    for first, second in (
        ("normal", "normal"),
        ("covid19", "covid19"),
        ("normal", "covid19"),
        ("covid19", "normal"),
    ):
        case = records.scored(first)
        reviewer.read(case, first)
        colleague.read(case, second)

    readers = admin.json("metrics/")["readers"]

    assert (readers["kappa"]["value"], readers["kappa"]["n"]) == (0, 4)
    assert (readers["model_kappa"]["value"], readers["model_kappa"]["n"]) == (1, 2)


def test_a_device_that_gives_the_label_away_is_named_and_small_groups_are_flagged(reviewer):
    for label, device, count in (("normal", "Room 1", 30), ("covid19", "Mobile", 10)):
        for _ in range(count):
            records.scored(label, label, facts={"device": device})

    assert "<strong>device</strong> alone predicts" in reviewer.text("/dashboard/")
    assert "alone predicts" not in reviewer.text("/dashboard/?device=Mobile")
    groups = reviewer.json("metrics/breakdown/")["subgroups"]["device"]
    assert [(group["name"], group["n"], group["small"]) for group in groups] == [
        ("Mobile", 10, True),
        ("Room 1", 30, False),
    ]


def test_the_threshold_moves_sensitivity_and_specificity(reviewer):
    for label, confirmed, confidence in (
        ("covid19", "covid19", 0.9),
        ("normal", "covid19", 0.4),
        ("normal", "normal", 0.9),
    ):
        records.scored(label, confirmed, confidence)

    high, low = (reviewer.json("metrics/threshold/", threshold=at, prevalence=0.2) for at in (0.5, 0.01))

    assert (high["sensitivity"]["value"], high["specificity"]["value"]) == (0.5, 1)
    assert high["negative_predictive_value"] == pytest.approx(0.8 / 0.9)
    assert (low["positive_predictive_value"], low["negative_predictive_value"]) == (pytest.approx(0.2), None)
    assert "88.9%" in reviewer.text("/dashboard/threshold/?threshold=50&prevalence=20")


def test_the_export_is_pseudonymised_unless_an_admin_asks(reviewer, admin):
    typed = {"patient_id": "000123", "accession": "=HYPERLINK(1)", "site": "@Nord, Süd", "name": "-Doe.png"}
    for _ in range(2):
        records.scored(
            confirmed="normal", facts={"study_date": date(2021, 5, 6), "date": date(2021, 5, 6)}, **typed
        )

    rows = export(reviewer)
    assert rows[0]["patient"] == rows[1]["patient"]
    assert (rows[0]["site"], rows[0]["month"], rows[0]["notice"]) == ("'@Nord, Süd", "2021-05", DISCLAIMER)
    assert not re.search("000123|HYPERLINK|Doe|05-06", str(rows))
    assert reviewer.get("/api/v1/export/?identifiers=true").status_code == 403
    named = export(admin, identifiers="true")[0]
    assert [named[name] for name in ("patient_id", "accession", "file_name")] == [
        "'000123",
        "'=HYPERLINK(1)",
        "'-Doe.png",
    ]


def test_a_frozen_report_does_not_follow_the_labels(reviewer):
    fill([[2, 0, 0], [0, 1, 0], [0, 1, 2]])
    records.stopped("held")
    url = reviewer.post("/reports/freeze/?date_from=2020-01-01", {"title": "Spring"}).url

    def frozen():
        return reviewer.text(url).partition("Withdraw this report")[0], reviewer.json("reports/")

    before = frozen()

    reviewer.read(Case.objects.first(), "covid19")

    assert frozen() == before
    assert Report.objects.get().figures["kappa"]["value"] == pytest.approx(0.75)
    assert reviewer.json("metrics/")["kappa"]["value"] < 0.75
    for expected in (records.version().checksum, "From: 2020-01-01", "Held", DISCLAIMER):
        assert expected in before[0]
    assert before[0].count("data:image/svg+xml") == 3


@pytest.mark.parametrize(
    "path", ["/cases/", "/api/v1/cases/", "/api/v1/export/", *(f"/dashboard/{tab}/" for tab in TABS)]
)
def test_more_cases_need_no_more_queries(reviewer, path, django_assert_max_num_queries):
    fill([[1, 1, 0], [0, 0, 0], [0, 0, 0]])
    with django_assert_max_num_queries(36) as few:
        reviewer.text(path)
    count = len(few)
    fill([[4, 3, 2], [2, 3, 2], [1, 2, 3]])

    with django_assert_max_num_queries(count):
        reviewer.text(path)


def test_rows_show_the_result_and_label_that_the_filters_count(reviewer):
    case = records.scored("normal")
    records.predict(case, "covid19", by=records.version("second"))
    reviewer.read(case, "pneumonia")
    reviewer.get("/dashboard/")
    reviewer.read(case, "normal")
    query = {"version": "second", "blind": "true"}

    def tags(page):
        return re.findall(r'class="tag (\w+)"', page.split('id="row-')[1])

    assert tags(reviewer.text("/cases/", query)) == ["covid19", "pneumonia"]
    assert tags(reviewer.text("/dashboard/", query)) == ["covid19"]
    assert "Label from blind reads: Other pneumonia" in reviewer.text("/dashboard/", query)
    assert (
        reviewer.json("cases/", **query, label="covid19")["results"][0]["prediction"]["model_version"]
        == "second"
    )
    row = reviewer.post(
        f"/cases/{case.uuid}/read/", {"label": "normal"}, query_params=query, headers={"HX-Request": "true"}
    )
    assert tags(row.text) == ["covid19"]


def test_pooled_versions_are_named(reviewer):
    records.scored(confirmed="normal")
    later = records.scored(confirmed="normal")
    Case.objects.filter(pk=later.pk).update(
        result=records.predict(later, "normal", by=records.version("second"))
    )

    assert reviewer.json("metrics/")["versions"] == {"first": 1, "second": 1}
    assert re.search(r"Pooled from.*second.*first", reviewer.text("/dashboard/"))


def test_a_pcr_report_claims_no_blind_reads(reviewer):
    records.scored(confirmed="normal", facts={"pcr": "negative"})

    page = reviewer.post("/reports/freeze/?reference=pcr&blind=true", {"title": "PCR"}, follow=True).text

    assert "Blind reads only" not in page


@pytest.mark.parametrize(
    "path", ["cases/", "metrics/", "export/", "batches/", "reports/", "metrics/threshold/"]
)
def test_an_unknown_filter_is_refused(reviewer, path):
    assert reviewer.get(f"/api/v1/{path}?accession=X").json().keys() == {"accession"}


def test_a_repeated_filter_means_either_value(reviewer):
    for site, label in (("North", "normal"), ("South", "covid19"), ("West", "pneumonia")):
        records.scored(label, label, site=site)

    assert reviewer.json("metrics/", site=["North", "South"])["n"] == 2
    assert reviewer.json("cases/", label=["normal", "covid19"], status=["scored", "held"])["count"] == 2
    page = reviewer.text("/dashboard/?site=North&site=South")
    assert "Site: North or South" in page
    assert re.findall(r'name="site" value="(\w+)"', page) == ["North", "South"]
    assert "/dashboard/classes/?site=North&amp;site=South" in page
    assert reviewer.get("/api/v1/metrics/?reference=pcr&reference=label").status_code == 400
    assert reviewer.get("/dashboard/?sight=North").status_code == 400


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"site": "South"}, "No case passes these filters"),
        ({"blind": "true"}, "was read blind"),
        ({"reference": "pcr"}, "has a PCR result"),
        ({"version": "second"}, "has not scored these cases"),
    ],
)
def test_an_empty_tab_names_the_cause(reviewer, query, cause):
    records.scored(confirmed="normal")
    records.version("second")

    for tab in ("classes", "curves", "subgroups", "threshold", "errors"):
        assert cause in reviewer.text(f"/dashboard/{tab}/", query)


def test_months_keep_their_distance():
    assert period_axis(["2021-02", "2020-11"]) == ["2020-11", "2020-12", "2021-01", "2021-02"]


def test_the_forest_plot_marks_a_weak_group(reviewer):
    for number in range(48):
        device, label = "Mobile" if number < 8 else "Room 1", ("normal", "pneumonia")[number % 2]
        records.scored("normal" if device == "Mobile" else label, label, facts={"device": device})

    groups = reviewer.json("metrics/breakdown/", target="pneumonia")["subgroups"]["device"]

    assert [group["weak"] for group in groups] == [["kappa", "sensitivity"], []]
    assert reviewer.text("/dashboard/subgroups/?target=pneumonia").count('class="interval bad"') == 2


def test_the_threshold_starts_at_that_of_the_version_whose_scores_are_measured(reviewer):
    case, new = records.scored("pneumonia", "pneumonia"), records.version("new")
    records.predict(case, "pneumonia", by=new)
    ModelVersion.objects.update(active=False)
    ModelVersion.objects.filter(pk=new.pk).update(active=True, default_threshold=0.142)

    first_given = reviewer.text("/dashboard/threshold/?target=pneumonia")
    of_the_new = reviewer.text("/dashboard/threshold/?target=pneumonia&version=new")

    assert "At a threshold of 50%" in first_given
    assert "At a threshold of 14.2%" in of_the_new
    for page in (first_given, reviewer.text("/dashboard/curves/")):
        assert f"These are the scores of {records.version().label}" in page
        assert 'version=new">Measure the active model' in page


def test_an_empty_dashboard_says_what_it_lacks(reviewer):
    assert "The public samples have not been loaded" in reviewer.text("/dashboard/?samples=true")
    assert "The public samples have not been loaded" in reviewer.text("/dashboard/classes/?samples=true")

    records.score(records.scored(confirmed="normal"), records.vendor(effusion=0.5), effusion=0.9)

    page = reviewer.text("/dashboard/?version=Vendor&target=effusion")
    assert "a reference for Pleural effusion, which a confirmed label alone does not give" in page
