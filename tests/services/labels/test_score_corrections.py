"""An admin corrects or removes a mistaken import, unless a validation uses it."""

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command

from classifier.models import Action, AuditEvent, ModelVersion, Prediction, Score, Validation
from classifier.services.validations import plans
from classifier.services.versions import imported
from tests.services.labels.scores import fields, other, preview, send, stored
from tests.services.labels.sheets import effects, form_of
from tests.support import records
from tests.support.validations import JSON, call, plan

SHEET = "accession,effusion,nodule\nA,80,10\nB,40,-1\nC,20,90\n"
CORRECTED = "accession,effusion\nA,10\nB,40\n"
CLASSES = "accession,p_normal,p_pneumonia,p_covid19\nA,{},0.2,{}\n"


@pytest.fixture(autouse=True)
def imported_scores(admin):
    for accession in "ABC":
        records.import_findings(records.scored(accession=accession), effusion=accession != "C", nodule=True)
    send(admin, SHEET, target=["effusion", "nodule"], threshold=[50, 50], out_of=100)


def path(finding="", version=None):
    return f"/api/v1/score-imports/models/{(version or other()).pk}/" + f"findings/{finding}/" * bool(finding)


def remove(person, finding="", version=None):
    return person.delete(f"{path(finding, version)}?discard=true")


def changes():
    events = AuditEvent.objects.filter(model="Other", action=Action.CHANGED_MODEL).order_by("pk")
    return list(events.values_list("detail", flat=True))[1:]


def plan_effusion(lead):
    return plan(lead, versions=["Other"], targets=["effusion"], reference="import")


@pytest.mark.parametrize("way", ["page", "api"])
def test_a_corrected_threshold_changes_the_calls_of_its_finding_alone(admin, way):
    checksum, given = other().checksum, {"threshold": 40, "out_of": 100}
    if way == "page":
        assert "Threshold, out of 100" in admin.text(other().get_absolute_url())
        admin.post(f"/models/{other().pk}/threshold/", {"finding": "effusion", **given})
    else:
        assert admin.put(path("effusion"), given, JSON).json()["thresholds"]["effusion"] == 0.4

    assert stored("positive") == [True, False, True, None, False, True]
    assert changes() == ["Corrected the threshold for effusion from 50 to 40, out of 100"]
    assert other().checksum != checksum


def test_a_corrected_threshold_must_fit_the_scale(admin):
    low = {"threshold": 0.5, "out_of": 100}

    assert admin.put(path("effusion"), {"threshold": 40}, JSON).status_code == 409
    assert admin.put(path("effusion"), low, JSON).json()["confirm_with"] == "confirm_scale"
    assert changes() == []
    assert admin.put(path("effusion"), low | {"confirm_scale": True}, JSON).status_code == 200


@pytest.mark.parametrize("way", ["command", "page", "api"])
def test_a_corrected_sheet_replaces_only_the_scores_that_differ(admin, tmp_path, way):
    if way == "command":
        (sheet := tmp_path / "sheet").write_text(CORRECTED)
        call_command("import_scores", sheet, "--name=Other", "--target=effusion", "--out-of=100", "--replace")
    elif way == "page":
        url = admin.post("/models/scores/", fields(CORRECTED, out_of=100, replace="on")).url
        page = admin.get(url)
        admin.post(url, form_of(page) | {"previewed": page.context["digest"]})
    else:
        assert effects(send(admin, CORRECTED, out_of=100, replace=True)) == ["change", "same"]

    assert stored("value") == [0.1, 0.1, 0.4, None, 0.2, 0.9]
    assert stored("positive")[0] is False
    assert changes() == ["Replaced imported scores from a corrected sheet (1)"]


def test_three_probabilities_can_be_replaced_and_removed(admin):
    send(admin, CLASSES.format(0.7, 0.1), name="Three", target="")
    send(admin, CLASSES.format(0.1, 0.7), name="Three", target="", replace=True)
    version = ModelVersion.objects.get(name="Three")
    assert version.predictions.get().label == "covid19"

    assert remove(admin, "pneumonia", version).status_code == 409
    assert remove(admin, version=version).status_code == 204
    assert Prediction.objects.count() == 3
    assert not ModelVersion.objects.filter(name="Three").exists()


def test_removal_asks_first_and_the_last_finding_takes_the_model_with_it(admin):
    asked = admin.delete(path("nodule"))
    assert (asked.status_code, "scores for nodule (3)" in asked.text, len(stored("pk"))) == (409, True, 6)

    assert remove(admin, "nodule").status_code == 204
    assert (stored("finding"), other().findings) == (["effusion"] * 3, ["effusion"])
    assert admin.post(f"/models/{other().pk}/remove-scores/", {"finding": "effusion"}).url == "/models/"

    assert (Score.objects.count(), ModelVersion.objects.filter(name="Other").count()) == (0, 0)
    assert changes() == ["Removed the scores for nodule (3)", "Removed the model and all of its scores (3)"]
    assert effects(send(admin, CORRECTED, out_of=100, threshold=5)) == ["new", "new"]


def test_only_an_admin_changes_an_import_and_only_an_import(admin, reviewer):
    assert remove(reviewer).status_code == 403
    assert reviewer.put(path("effusion"), {"threshold": 0.1}, JSON).status_code == 403
    assert preview(reviewer, CORRECTED, out_of=100, replace=True).status_code == 403
    url = reviewer.post("/models/scores/", fields(CORRECTED, out_of=100, replace="on")).url
    assert reviewer.get(url).context["to_write"] == 0
    assert "Correct or remove" not in reviewer.text(other().get_absolute_url())
    assert remove(admin, version=records.version()).status_code == 409


@pytest.mark.parametrize("is_started", [False, True])
def test_scores_that_a_validation_uses_stay_as_they_are(admin, is_started):
    waiting = preview(admin, CORRECTED, out_of=100, replace=True).json()
    assert plan_effusion(admin).status_code == 201
    if is_started:
        call(admin, Validation.objects.get(), "start")

    replies = (
        remove(admin),
        remove(admin, "effusion"),
        admin.put(path("effusion"), {"threshold": 0.1}, JSON),
        admin.post(f"/api/v1/score-imports/{waiting['id']}/apply/"),
    )

    assert [(each.status_code, "uses these scores" in each.text) for each in replies] == [(409, True)] * 4
    assert "Remove the model" not in admin.text(other().get_absolute_url())
    assert remove(admin, "nodule").status_code == 204
    assert stored("value", "positive") == [(0.8, True), (0.4, False), (0.2, False)]


@pytest.mark.parametrize(("finding", "cause"), [("", "has just been removed"), ("effusion", "has no scores")])
def test_a_plan_is_refused_if_its_scores_were_removed_after_its_form_was_checked(admin, finding, cause):
    checked, validation = other(), Validation(name="Study", targets=["effusion"], reference="import")
    assert remove(admin, finding).status_code == 204

    with pytest.raises(ValidationError) as refused:
        plans.save(admin.user, validation, [checked], plans.People())

    assert cause in refused.value.message_dict["versions"][0]
    assert not Validation.objects.exists()


def test_a_frozen_report_outlives_its_model(admin):
    report = admin.post("/api/v1/reports/?version=Other&target=effusion", {"title": "March"}).json()
    urls = [f"/api/v1/reports/{report['id']}/", f"/api/v1/reports/{report['id']}/export/"]
    before = [admin.get(url).getvalue() for url in urls]

    admin.put(path("effusion"), {"threshold": 0.1}, JSON)
    assert remove(admin).status_code == 204

    assert [admin.get(url).getvalue() for url in urls] == before
    assert b"Other" in before[1]
    assert "March" in admin.text(f"/reports/{report['id']}/")


@pytest.mark.parametrize(("finding", "left", "finally_left"), [("effusion", 4, 3), ("", 4, 0)])
def test_a_removal_in_progress_is_unusable_and_can_be_finished(
    admin, monkeypatch, finding, left, finally_left
):
    delete_chunk = imported._delete_chunk

    def stop_after_one_chunk(*arguments):
        delete_chunk(*arguments)
        raise TimeoutError

    with monkeypatch.context() as patch:
        patch.setattr(imported, "ROWS_AT_ONCE", 2)
        patch.setattr(imported, "_delete_chunk", stop_after_one_chunk)
        with pytest.raises(TimeoutError):
            imported.remove(admin.user, other(), finding, discard=True)

    assert Score.objects.count() == left
    assert plan_effusion(admin).status_code == 400
    assert "being removed" in preview(admin, CORRECTED, out_of=100, threshold=5).text
    assert "Finish the removal" in admin.text(other().get_absolute_url())
    assert "Other" in admin.text("/models/")

    monkeypatch.setattr(imported, "ROWS_AT_ONCE", 1)
    admin.post(f"/models/{other().pk}/remove-scores/", {"finding": finding})
    assert Score.objects.count() == finally_left
    assert effects(send(admin, CORRECTED, out_of=100, threshold=5)) == ["new", "new"]


def test_the_threshold_route_refuses_options_without_an_error(admin):
    assert admin.options("/api/v1/score-imports/models/0/findings/0/").status_code == 405
