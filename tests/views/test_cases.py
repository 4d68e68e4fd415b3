import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from classifier.labels import label_of
from classifier.models import Case, ModelVersion, Prediction
from classifier.network.head import UNSURE_IF_ABNORMAL, UNSURE_OF_KIND
from tests.support import phantom, records
from tests.support.pages import listed

ATTACK = "<img src=x onerror=alert(1)>"


def search(person, text):
    response = person.post("/cases/search/", {"text": text}, follow=True)
    assert text not in response.redirect_chain[0][0]
    return listed(response.text)


def test_search_finds_ids_and_names_without_putting_them_in_the_url(clinician):
    first = records.scored(by=clinician, patient_id="000123", accession="ACC-77", name="Müller 50%.png")
    second = records.scored(by=clinician)

    for text in ("000123", "acc-77", "Müller", "50%", str(first), str(first.uuid)):
        assert search(clinician, text) == [str(first)]
    assert search(clinician, "' OR 1=1 --") == []
    assert search(clinician, "film.png") == [str(second)]
    found = clinician.post("/api/v1/cases/search/", {"text": "000123"}, "application/json").json()
    assert [case["id"] for case in found["results"]] == [str(first.uuid)]


def test_filters_and_pages(clinician):
    cases = [
        records.scored("covid19" if n < 3 else "normal", by=clinician, uncertain=n == 0) for n in range(27)
    ]
    held = records.stopped("held", by=clinician)

    assert len(listed(clinician.text("/cases/"))) == 25
    assert listed(clinician.text("/cases/?page=2")) == [str(case) for case in cases[2::-1]]
    assert listed(clinician.text("/cases/?label=covid19&order=oldest")) == [str(case) for case in cases[:3]]
    assert listed(clinician.text("/cases/?uncertain=true")) == [str(cases[0])]
    assert listed(clinician.text("/cases/?status=held")) == [str(held)]
    assert "A filter is not valid" in clinician.get("/cases/?date_from=yesterday").text
    assert clinician.get("/api/v1/cases/?uncertain=maybe").status_code == 400


def test_the_page_leads_with_the_abnormality_and_never_calls_a_film_normal(clinician):
    abnormal = clinician.text(records.scored("covid19", confidence=0.999, by=clinician).get_absolute_url())
    clear = clinician.text(records.scored("normal", by=clinician).get_absolute_url())

    assert "found a pattern of pneumonia, and suggests COVID-19." in abnormal
    assert "&gt;99%" in abnormal
    assert "No pneumonia pattern" in clear
    assert "Normal" not in clear


def test_users_text_stays_text(admin):
    case = records.scored(by=admin, name=ATTACK, patient_id=ATTACK, accession=ATTACK, site=ATTACK)
    admin.read(case, "normal", ATTACK)
    report = admin.post("/reports/freeze/", {"title": ATTACK}, query_params={"site": ATTACK}).url

    for path in (case.get_absolute_url(), "/cases/", "/dashboard/", "/dashboard/subgroups/", report):
        page = admin.text(path)
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page


def test_the_viewer_gets_every_bit_of_the_film(clinician, worker):
    stored = phantom.twelve_bits(phantom.chest()) // 16 * 16 + np.arange(448, dtype=np.uint16) % 16
    clinician.post("/api/v1/cases/", {"image": records.file_of(phantom.dicom(stored))})
    records.work(worker)
    url = Case.objects.get().get_absolute_url()

    assert clinician.get(f"{url}pixels").status_code == 202
    records.work(worker)
    header, steps = clinician.get(f"{url}pixels").getvalue().split(b"\n", 1)
    assert json.loads(header)["bits"] == 16
    assert np.array_equal(
        np.frombuffer(steps, "<u2").reshape(512, 448).cumsum(axis=1, dtype=np.uint16), stored
    )
    assert Image.open(io.BytesIO(clinician.get(f"{url}thumbnail.png").content)).size == (168, 192)
    pictures = [
        clinician.get(src).content for src in re.findall(r'src="([^"]+/steps/[^"]+)"', clinician.text(url))
    ]
    assert len(set(pictures)) >= 5
    assert {Image.open(io.BytesIO(picture)).size for picture in pictures} == {(224, 224)}


@pytest.mark.parametrize(("others", "shown"), [(19, False), (20, True)])
def test_the_track_record_waits_for_enough_confirmed_cases(clinician, others, shown):
    case = records.scored("covid19", by=clinician, confirmed="covid19")
    for number in range(others):
        records.scored(
            "covid19", confirmed=("normal", "other_finding")[number % 2] if number < 5 else "covid19"
        )
    records.scored("normal", confirmed="normal")

    assert ("right in <strong>75.0%</strong> of 20" in clinician.text(case.get_absolute_url())) == shown


def test_the_track_record_counts_no_pneumonia_as_right_for_another_finding(clinician):
    for label in ["normal"] * 8 + ["other_finding"] * 10 + ["pneumonia"] * 2:
        records.scored("normal", confirmed=label)

    page = clinician.text(records.scored("normal", by=clinician).get_absolute_url())

    assert "right in <strong>90.0%</strong> of 20" in page


@pytest.mark.parametrize(
    ("probabilities", "label", "headline"),
    [
        ((0.5, 0.3, 0.2), "normal", "found no pattern of pneumonia."),
        ((0.43, 0.3, 0.27), "pneumonia", "suggests a type other than COVID-19."),
        ((0.43, 0.17, 0.4), "pneumonia", "but cannot tell which type."),
        ((0.2, 0.3, 0.5), "covid19", "and suggests COVID-19."),
    ],
)
def test_label_and_headline_follow_one_rule(probabilities, label, headline):
    assert label_of(probabilities) == label
    scores = dict(zip(("p_normal", "p_pneumonia", "p_covid19"), probabilities, strict=True))
    result = Prediction(label=label, version=ModelVersion(), uncertain=False, **scores)
    assert result.headline.endswith(headline)


@pytest.mark.parametrize("doubt", [UNSURE_IF_ABNORMAL, UNSURE_OF_KIND, "The image is unfamiliar."])
def test_an_uncertain_result_names_no_type_and_keeps_its_warning(doubt):
    flagged = {"version": ModelVersion(), "uncertain": True, "doubt": doubt, "p_pneumonia": 0.01}
    positive = Prediction(label="covid19", p_normal=0.4, p_covid19=0.59, **flagged)
    negative = Prediction(label="normal", p_normal=0.9, p_covid19=0.09, **flagged)

    assert "COVID" not in positive.headline
    assert ("found a pattern" in positive.headline) == (doubt == UNSURE_OF_KIND)
    assert negative.headline == "The model found no clear pattern of pneumonia."
    assert negative.caveat.endswith("does not look for any other disease.")
    assert ("unfamiliar" in positive.caveat) == ("unfamiliar" in doubt)


def test_a_positive_below_even_odds_is_explained_by_the_models_threshold(clinician):
    case = records.scored("pneumonia", confidence=0.25, by=clinician)
    result = case.predictions.values().get()
    case.predictions.all().delete()
    Prediction.objects.create(**result | {"p_normal": 0.7, "p_covid19": 0.05})
    Case.objects.update(result=result["id"])
    ModelVersion.objects.update(default_threshold=0.2)

    page = clinician.text(case.get_absolute_url())

    assert "Pneumonia is possible" in page
    assert "The model reports pneumonia above 20.0%" in page
    assert "This result counts as <strong>Other pneumonia" in page


def test_triage_puts_a_positive_of_any_probability_before_every_negative(clinician):
    negative, positive = (records.scored(label, by=clinician) for label in ("normal", "pneumonia"))
    for case, normal in ((negative, 0.55), (positive, 0.8)):
        result = case.predictions.values().get()
        case.predictions.all().delete()
        Prediction.objects.create(**result | {"p_normal": normal, "p_pneumonia": 1 - normal, "p_covid19": 0})
        Case.objects.filter(pk=case.pk).update(result=result["id"])

    listed = clinician.json("cases/", order="triage")["results"]

    assert [each["id"] for each in listed] == [str(positive.uuid), str(negative.uuid)]


def test_a_stored_normal_that_leans_to_pneumonia_stays_and_is_not_called_clear(clinician):
    case = records.scored("normal", confidence=0.43, by=clinician)

    assert "The model is undecided" in clinician.text(case.get_absolute_url())
    assert clinician.json(f"cases/{case.uuid}/")["prediction"]["label"] == "normal"


def test_triage_puts_the_likeliest_abnormal_first_and_hidden_results_last(clinician, reviewer):
    made = [("normal", 0.99), ("pneumonia", 0.6), ("normal", 0.55), ("covid19", 0.9)]
    ids = [str(records.scored(label, confidence=sureness, by=clinician).uuid) for label, sureness in made]
    reviewer.post(f"/cases/{ids[0]}/reveal/")

    def order(person):
        return [ids.index(case["id"]) for case in person.json("cases/", order="triage")["results"]]

    assert (order(clinician), order(reviewer)) == ([3, 1, 2, 0], [0, 1, 2, 3])
    assert 'hx-trigger="every 5s"' in clinician.text("/cases/", {"order": "triage"})
    page = clinician.get(f"/cases/{ids[1]}/", {"order": "triage"}).context
    assert [str(page[side].uuid) for side in ("previous", "next")] == [ids[3], ids[2]]


def test_the_track_record_of_a_possible_pneumonia_leaves_out_the_likely_ones(clinician):
    def possible(confirmed, **upload):
        case = records.scored("normal", confirmed, **upload)
        case.predictions.all().delete()
        result = records.predict(case, "pneumonia", p_normal=0.7, p_pneumonia=0.25, p_covid19=0.05)
        Case.objects.filter(pk=case.pk).update(result=result)
        return case

    for number in range(20):
        records.scored("pneumonia", "pneumonia")
        possible("pneumonia" if number < 5 else "other_finding")

    low = clinician.text(possible("", by=clinician).get_absolute_url())
    high = clinician.text(records.scored("pneumonia", by=clinician).get_absolute_url())

    assert "below 50% was right in <strong>25.0%</strong> of 20" in low
    assert "right in <strong>100.0%</strong> of 20" in high
    assert "possible, 25%" in clinician.text("/cases/")
