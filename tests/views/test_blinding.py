"""A blind reviewer's whole view of the site must be the same, whatever the hidden facts are."""

import re

import pytest
from django.db import transaction
from django.urls import reverse

from classifier.filters import CaseFilter, CohortFilter
from classifier.labels import LABELS
from classifier.models import (
    Case,
    Exposure,
    ModelVersion,
    Overlay,
    Prediction,
    Read,
    Report,
    Upload,
    ValidationRead,
)
from classifier.services.cases import batches, intake
from classifier.services.monitoring.watch import check_films
from classifier.services.radiology import extraction, versions
from classifier.services.reading import references
from classifier.views.dashboard import TABS
from tests.support import phantom, records
from tests.support.report_texts import CLEAR, EFFUSION, PNEUMONIA, send
from tests.support.routes import ACCESS, all_urls
from tests.support.validations import answer, call, started

# What differs between two requests anyway: CSRF tokens, clocks, and the ids of new rows.
NOISE = re.compile(
    rb'csrfmiddlewaretoken" value="\w+|\d\d:\d\d(:\d\d)?(\.\d+)?|search=\w+|name="search" value="\w+'
    rb'|"cursor":\d+|\d+\xc2\xa0minutes?'
)
CHOOSES_TO_SEE = {"reveal", "reveal-list", "api:case-reveal", "api:case-reveal-all"}
LIKE_EFFUSION = {"opacity", "pneumothorax", "nodule", "cardiomegaly", "edema", "atelectasis", "tuberculosis"}
WORLDS = [
    {"label": "covid19", "p": 0.97, "uncertain": False, "pcr": "positive", "name": "covid_7.png"},
    {"label": "normal", "p": 0.41, "uncertain": True, "pcr": "negative", "name": "healthy.png"},
    {"label": "pneumonia", "p": 0.85, "uncertain": False, "pcr": "", "name": "a.png"},
]


def become(case, label, p, uncertain, pcr, name):
    probabilities = {f"p_{each}": p if each == label else (1 - p) / 2 for each in LABELS}
    # The database refuses to edit a prediction, so each is replaced by one with its id.
    for prediction in list(case.predictions.values()):
        Prediction.objects.filter(pk=prediction["id"]).delete()
        Prediction.objects.create(
            **prediction | {"label": label, "uncertain": uncertain, "doubt": name} | probabilities
        )
    Case.objects.filter(pk=case.pk).update(result=case.result_id)
    drawn = {"heat_map": [[p]], "heat_box": [0, 0, 1, 1], "outline": [[[0, 0], [p, 0], [p, p]]]}
    Overlay.objects.create(prediction_id=case.result_id, **drawn)
    Upload.objects.filter(case=case).update(path=name, folded_path=name, match_name=intake.match_name(name))
    effusion = "absent" if label == "normal" else "present"
    Read.objects.filter(case=case).update(label=label, note=name, findings={"effusion": effusion})
    case.scores.update(value=p, positive=label != "normal")
    case.references.all().delete()
    if pcr:
        case.references.create(source="pcr", label=pcr)
    references.settle(records.fresh(case))
    # The report always agrees with the model, since a disagreement is no secret from a blind reader.
    for report in case.radiology_reports.all():
        report.text = CLEAR if label == "normal" else f"{PNEUMONIA} {EFFUSION} {name}"
        extraction.read([report])
        report.save()
        versions.derive([case.pk])


def every_query(batch):
    """Return each choice of each filter that could look at a result, under each reference."""
    single = [{}, {"batch": batch.pk}, {"version": "first"}, {"version": "second"}]
    single += [
        {"version": "Vendor", name: value} for name, value in [("order", "triage"), ("column", "present")]
    ]
    for name, field in CaseFilter().form.fields.items():
        if name not in (
            "version",
            "date_from",
            "date_to",
            "batch",
            "alert",
            "site",
            "device",
            "view",
            "sex",
            "age_band",
        ):
            single += [
                {name: value}
                for value, _ in getattr(field, "choices", [("true", "")])
                if value and value not in LIKE_EFFUSION
            ]
    # Only the standing, and so the matrix, depends on the reference.
    by_reference = (query for query in single if query.keys() <= {"standing", "row", "column", "errors_only"})
    return single + [query | {"reference": each} for query in by_reference for each in ("pcr", "report")]


def everything_seen(person, urls, case, batch, queries=None):
    seen = {}

    def look(method, url, data=None, **query):
        with transaction.atomic():
            response = getattr(person, method)(url, data, query_params=query, follow=True)
            body = NOISE.sub(b"", response.getvalue())
            assert response.status_code < 500 or url == "/readyz"
            assert not Exposure.objects.filter(user=person.user, case=case).exists(), url
            seen[method, url, repr(data and list(data)), repr(query), len(seen)] = response.status_code, body
            transaction.set_rollback(True)

    check_films()
    for name, url in urls.items():
        if "get" in ACCESS[name]:
            look("get", url)
    for name in ("worklist-resume", "worklist-skip", "worklist-undo"):
        look("post", urls[name])
    look("post", urls["validation-resume"])
    for query in queries or every_query(batch):
        for name in ("cases", "api:case-list"):
            look("get", urls[name], **query)
        if query.keys() & {"order", "version", "label", "errors_only"}:  # Its neighbours in that list.
            look("get", urls["case"], **query)
        if query.keys() <= CohortFilter.base_filters.keys():
            look("get", urls["api:export"], **query)
    for query in (
        {},
        {"reference": "pcr", "batch": batch.pk},
        {"blind": "true", "target": "pneumonia"},
        {"version": "second", "reference": "pcr"},
        {"target": "effusion"},
        {"reference": "report"},
    ):
        for url in (
            *(f"/dashboard/{tab}/" for tab in TABS),
            *(urls[f"api:{n}"] for n in ("metrics", "curves", "breakdown", "threshold")),
        ):
            look("get", url, **query)
    for query in ({}, {"reference": "report"}):
        for name in ("compare", "api:compare", "api:compare-disagreements"):
            look("get", urls[name], version=["first", "Vendor"], target="pneumonia", **query)
    for version in ModelVersion.objects.all():
        for name in ("model", "model-monitoring", "api:model-weeks", "api:model-scoring"):
            look("get", reverse(name, args=[version.pk]))
    look("get", urls["api:export"], identifiers="true")
    for text in ("covid", "healthy", "png"):
        look("post", urls["search"], {"text": text})
        look("post", urls["api:case-search"], {"text": text})
    for pcr in ("positive", "negative"):
        sheet = records.file_of(f"case_id,pcr\n{case.uuid},{pcr}\n".encode(), "sheet.csv")
        look("post", urls["labels"], {"file": sheet})
    return seen


@pytest.mark.slow
@pytest.mark.parametrize("role", ["reviewer", "admin"])
def test_no_route_tells_a_blind_reviewer_anything(request, role, two_reads, reviewer, colleague, clinician):
    person = request.getfixturevalue(role)
    # The admin is also the uploader, who asked to read blind.
    uploader = person if role == "admin" else clinician
    batch = batches.open_batch(uploader.user, blind=True)
    records.scored("normal", confirmed="normal", confidence=0.6, facts={"pcr": "negative"})
    case = records.scored(by=uploader, batch=batch, blind=True, accession="A1")
    send("A1")
    records.scored("covid19", confirmed="normal", confidence=0.9, facts={"pcr": "positive"})
    records.predict(case, "normal", by=records.version("second"))
    records.score(case, records.vendor(effusion=0.5, pneumonia=0.5), effusion=0.5, pneumonia=0.5)
    colleague.read(case, "normal", effusion=False)
    urls = all_urls(case, batch, reviewer)

    views = []
    for world in WORLDS[: 3 if role == "admin" else 2]:
        become(case, **world)
        views.append(everything_seen(person, urls, case, batch))

    for view in views[1:]:
        assert [route for route in view if view[route] != views[0][route]] == []
    assert person.read(case, "normal").json()["blind"]


@pytest.mark.slow
def test_no_route_tells_a_validations_reader_of_a_result_a_label_or_a_colleague(admin, reviewer, colleague):
    """The case is in two validations, and one of them has closed."""
    batch = batches.open_batch(colleague.user)
    for label in LABELS:
        records.scored(label, confirmed=label, site="Elsewhere", facts={"patient_key": 5})
    case = records.scored(
        by=colleague, batch=batch, confirmed="normal", site="North", facts={"patient_key": 10}, accession="A1"
    )
    send("A1")
    records.predict(case, "normal", by=records.version("second"))
    colleague.post("/api/v1/reports/", {"title": "Earlier"})
    finished, running = (
        started(admin, [admin, colleague], [reviewer], filters="site=North") for _ in range(2)
    )
    for person in (admin, colleague):
        answer(person, finished, case, "normal")
    call(admin, finished, "stop", reason="Enough")
    answer(colleague, running, case, "normal")
    urls = all_urls(case, batch, reviewer, running)
    urls["api:validation-export"] = f"/api/v1/validations/{finished.pk}/export/"

    views = []
    for world in WORLDS[:2]:
        become(case, **world)
        case.references.create(source="import", label=world["label"], confirmed_by="import")
        references.settle(records.fresh(case))
        ValidationRead.objects.filter(participant__user=colleague.user).update(label=world["label"])
        views.append(
            everything_seen(
                admin, urls, case, batch, [{}, {"confirmed_label": "normal"}, {"order": "confidence"}]
            )
        )

    assert [route for route in views[0] if views[1][route] != views[0][route]] == []
    assert admin.json(f"validations/{running.pk}/tasks/") == [
        {"case": str(case.uuid), "adjudicate": False, "blind": True, "reads": []}
    ]
    assert admin.get(f"/cases/{case.uuid}/pixels").status_code == 200
    assert admin.json("reports/")["count"] == 0


def test_the_same_probe_does_see_a_result_that_has_been_shown(reviewer):
    case = records.scored()
    reviewer.post(f"/cases/{case.uuid}/reveal/")

    pages = []
    for world in WORLDS[:2]:
        become(case, **world)
        pages.append(NOISE.sub(b"", reviewer.get(case.get_absolute_url()).content))

    assert pages[0] != pages[1]
    assert b"covid_7.png" in pages[0]


@pytest.mark.parametrize("route", sorted(CHOOSES_TO_SEE))
def test_choosing_to_see_is_recorded_and_unblinds_only_that_user(reviewer, colleague, admin, route):
    batch = batches.open_batch(None)
    case = records.scored("covid19", batch=batch)

    reviewer.post(all_urls(case, batch, reviewer)[route], {"cases": [case.uuid]})

    assert reviewer.json(f"cases/{case.uuid}/")["prediction"]["label"] == "covid19"
    assert colleague.json(f"cases/{case.uuid}/")["prediction"] is None
    assert "Asked to see the result" in admin.text("/audit/", {"case": case.uuid})
    assert not reviewer.read(case, "covid19").json()["blind"]


def test_showing_a_list_shows_only_that_list(reviewer):
    shown, hidden = records.scored(site="North"), records.scored(site="South")

    reviewer.post("/cases/reveal/?site=North", {"all": 1})

    assert [reviewer.json(f"cases/{case.uuid}/")["blinded"] for case in (shown, hidden)] == [False, True]


def test_showing_results_says_how_many_and_shows_no_more(reviewer):
    for _ in range(27):
        records.scored()
    page = reviewer.text("/cases/")
    assert "Show 25 results" in page
    assert "Show all 27 in the list" in page

    reviewer.post("/cases/reveal/", {"cases": re.findall(r'name="cases" value="([^"]+)"', page)})
    records.scored()
    assert "has changed" in reviewer.post("/cases/reveal/", {"all": 2}, follow=True).text

    assert Exposure.objects.filter(user=reviewer.user).count() == 25


def test_an_undone_read_spoils_only_the_blindness_of_those_who_looked_meanwhile(reviewer, colleague, admin):
    case = records.scored()
    reviewer.post(f"/read/{case.uuid}/answer/", {"label": "normal"})
    admin.json("metrics/")
    reviewer.post(f"/read/{case.uuid}/undo/")

    for person in (colleague, admin):
        person.get("/dashboard/")

    assert [person.read(case, "normal").json()["blind"] for person in (colleague, admin)] == [True, False]


def test_an_uploader_sees_their_result_unless_they_ask_to_read_blind(reviewer, clinician):
    def upload(person, seed, **fields):
        return person.post("/api/v1/cases/", {"image": records.file_of(phantom.film(seed)), **fields}).json()

    assert not upload(reviewer, 1)["blinded"]
    assert upload(reviewer, 2, blind="true")["blinded"]
    assert not upload(clinician, 3, blind="true")["blinded"]


@pytest.mark.parametrize(
    "look",
    ["{case}", "/cases/", "/dashboard/", "/models/", "/api/v1/metrics/", "/api/v1/export/", "/api/v1/cases/"],
)
def test_a_correction_after_any_look_is_not_blind_and_blind_figures_keep_the_earlier_answer(reviewer, look):
    case = records.scored("covid19")
    reviewer.read(case, "pneumonia")
    assert reviewer.read(case, "normal").json()["blind"]

    reviewer.text(look.format(case=case.get_absolute_url()))
    assert not reviewer.read(case, "covid19").json()["blind"]

    assert reviewer.json("metrics/")["confusion_matrix"] == [[0, 0, 0], [0, 0, 0], [0, 0, 1]]
    assert reviewer.json("metrics/")["blind_share"]["value"] == 0
    assert reviewer.json("metrics/", blind="true")["confusion_matrix"] == [[0, 0, 1], [0, 0, 0], [0, 0, 0]]


def test_a_report_on_unread_cases_is_kept_from_those_who_are_blind_to_them(reviewer, colleague):
    case = records.scored("covid19", by=colleague, facts={"pcr": "positive"})
    colleague.post("/reports/freeze/?reference=pcr", {"title": "One case"})
    url = Report.objects.get().get_absolute_url()

    assert (colleague.get(url).status_code, reviewer.get(url).status_code) == (200, 403)
    assert reviewer.json("reports/")["count"] == 0
    reviewer.read(case, "normal")
    assert reviewer.get(url).status_code == 200


def test_an_adjudicator_sees_both_reads_and_not_the_model(two_reads, reviewer, colleague, admin):
    case = records.scored("covid19")
    reviewer.read(case, "normal", "Clear.")
    colleague.read(case, "pneumonia")

    assert [read["label"] for read in admin.json(f"cases/{case.uuid}/reads/")] == ["normal", "pneumonia"]
    assert admin.json(f"cases/{case.uuid}/")["prediction"] is None
    assert admin.post("/read/resume/").json()["films"][0]["reads"][0]["note"] == "Clear."
    assert "Result hidden" in admin.text(case.get_absolute_url())
