"""Tests of reassigning work, excluding images and stopping, and of the draft and report pages."""

import pytest

from classifier.models import Participant, Report, Role, Validation
from classifier.services.reading import references
from tests.conftest import Person
from tests.support import records
from tests.support.validations import answer, call, plan, started


@pytest.fixture
def judge(site):
    return Person("judge", Role.REVIEWER)


@pytest.mark.parametrize(("giver", "taker"), [("reviewer", "judge"), ("judge", "reviewer")])
def test_work_is_not_moved_if_nobody_could_then_decide_a_dispute(
    admin, reviewer, colleague, judge, giver, taker
):
    case = records.scored()
    validation = started(admin, [reviewer, colleague], [judge])

    refusal = call(admin, validation, "reassign", [409], giver=giver, taker=taker, reason="On leave")

    assert "nobody could decide a dispute" in refusal["detail"]
    assert not validation.amendments.exists()
    answer(reviewer, validation, case, "normal")
    answer(colleague, validation, case, "pneumonia")
    call(admin, validation, "reassign", [409], giver="judge", taker="colleague", reason="On leave")
    call(admin, validation, "reassign", giver="judge", taker="admin", reason="On leave")
    answer(admin, validation, case, "normal", note="Clear")
    call(admin, validation, "finish")
    assert call(admin, validation, "freeze")["figures"]["flow"]["counted"] == 1


def test_an_undecided_dispute_blocks_the_report_and_is_listed_once_stopped(admin, reviewer, colleague, judge):
    agreed, disputed = records.scored(), records.scored()
    validation = started(colleague, [reviewer, colleague], [judge])
    Participant.objects.filter(user=judge.user).update(adjudicates=False)
    for reader, label in ((reviewer, "normal"), (colleague, "pneumonia")):
        answer(reader, validation, agreed, "pneumonia")
        answer(reader, validation, disputed, label)

    call(admin, validation, "freeze", [409])
    call(admin, validation, "stop", reason="No adjudicator")
    figures = call(admin, validation, "freeze")["figures"]

    assert (figures["flow"]["disputed"], figures["amendments"][0]["change"]) == (1, "Stopped by an admin")
    as_wrong = [each["indeterminate"] for each in figures["readers"] if each["reads"]]
    assert [(each["no_reference"], each["accuracy"]["value"]) for each in as_wrong] == [(1, 0.5)] * 2


def test_other_finding_is_a_miss_and_unreadable_is_indeterminate(admin, reviewer):
    answers = ["pneumonia"] * 5 + ["other_finding"] * 2 + ["unreadable"]
    cases = [records.scored("pneumonia", confirmed="pneumonia") for _ in answers]
    cases.append(records.scored("pneumonia", confirmed="other_finding"))
    references.import_label(None, held := records.stopped("held"), "pneumonia")
    validation = started(admin, [reviewer], reference="import")
    for case, label in zip([*cases, held], [*answers, "other_finding", "unreadable"], strict=True):
        answer(reviewer, validation, case, label)

    figures = call(admin, validation, "freeze")["figures"]
    (model,), (reader,) = figures["models"], figures["readers"]

    assert reader["detection"]["sensitivity"]["value"] == 5 / 7
    assert (reader["indeterminate"]["no_result"], reader["indeterminate"]["sensitivity"]["value"]) == (
        2,
        5 / 9,
    )
    assert model["summary"]["confusion_matrix"] == [[0, 1], [0, 8]]
    assert (model["indeterminate"]["no_result"], model["indeterminate"]["sensitivity"]["value"]) == (1, 8 / 9)
    assert "sensitivity 88.9%" in admin.text(Report.objects.get().get_absolute_url())


def test_an_exclusion_can_be_undone_and_its_reader_gets_the_image_back(admin, reviewer):
    kept, excluded = records.scored(), records.scored()
    validation = started(admin, [reviewer])
    call(admin, validation, "exclude", case=str(excluded.uuid), reason="Wrong patient")
    answer(reviewer, validation, excluded, "normal", status=[409])
    answer(reviewer, validation, kept, "normal")
    assert call(reviewer, validation, "finish") == {"finished": True}
    listed = admin.json(f"validations/{validation.pk}/cohort/")["results"]
    assert [(each["exclusion"], each["standings"]["pneumonia"]) for each in listed] == [
        ("Wrong patient", "excluded"),
        ("", "counted"),
    ]
    assert "Undo the exclusion" in admin.text(f"/validations/{validation.pk}/cohort/")

    form = {"do": "include", "exclude-short_id": str(excluded), "exclude-reason": "It was the right patient"}
    admin.post(f"/validations/{validation.pk}/act/", form)

    call(admin, validation, "freeze", [409])
    answer(reviewer, validation, excluded, "normal")
    figures = call(admin, validation, "freeze")["figures"]
    assert (figures["flow"]["counted"], figures["amendments"][1]["change"]) == (
        2,
        f"Undid the exclusion of case {excluded}",
    )


def test_the_draft_shows_references_scores_and_what_each_reader_has_seen(admin, reviewer, colleague):
    vendor, cases = records.vendor(effusion=0.35), [records.scored() for _ in range(4)]
    for case in cases[:3]:
        records.import_findings(case, effusion=True)
    for case in cases[:2]:
        records.score(case, vendor, effusion=0.5)
    reviewer.post(f"/cases/{cases[0].uuid}/reveal/")
    draft = plan(
        admin, [reviewer, colleague], reference="import", target="effusion", versions=["Vendor"]
    ).json()

    assert admin.json(f"validations/{draft['id']}/size/")["readiness"] == {
        "references": {"effusion": 3},
        "scores": {"effusion": {"Vendor": 2}},
        "seen": {"reviewer": 1, "colleague": 0},
    }
    page = admin.text(f"/validations/{draft['id']}/")
    assert all(text in page for text in ("3 of 4", "2 of 4", "Already seen by reviewer"))

    call(admin, validation := Validation.objects.get(), "start")
    call(admin, validation, "stop", reason="Enough")
    report = call(admin, validation, "freeze")
    assert report["figures"]["models"][0]["threshold"] == 0.35
    assert "when its score is at least <strong>35.0%</strong>" in admin.text(f"/reports/{report['id']}/")


@pytest.mark.parametrize(("above", "expected"), [("0.8", "0.9"), ("80", "90")])
def test_each_finding_has_its_own_criteria_typed_as_fractions_or_percentages(admin, above, expected):
    vendor = records.vendor(effusion=0.5, pneumothorax=0.5)
    form = {
        "name": "Two findings", "findings": ["effusion", "pneumothorax"], "versions": [vendor.pk],
        "reference": "import", "reads_required": 1, "seed": 1,
        "effusion-auc_above": above, "effusion-auc_expected": expected, "effusion-prevalence": 20,
        "pneumothorax-sensitivity_above": above, "pneumothorax-sensitivity_expected": expected,
        "pneumothorax-prevalence": 2, "nodule-auc_above": "left over",
    }  # fmt: skip

    assert (
        admin.post("/validations/new/", {f"plan-{name}": value for name, value in form.items()}).status_code
        == 302
    )

    marks = {"above": 0.8, "expected": 0.9}
    assert Validation.objects.get().criteria == [
        {"metric": "auc", **marks, "target": "effusion", "prevalence": 0.2},
        {"metric": "sensitivity", **marks, "target": "pneumothorax", "prevalence": 0.02},
    ]
    sizes = admin.json(f"validations/{Validation.objects.get().pk}/size/")["sizes"]
    assert sizes[0]["criterion"] == "Pleural effusion: The lower bound of AUC is above 0.8"
    assert sizes[1]["films_needed"] > 5000


@pytest.mark.parametrize("given", [{"label": "normal"}, {"findings": {"effusion": True}}, {"findings": {}}])
def test_a_reader_must_answer_every_finding_that_is_asked(admin, reviewer, given):
    case = records.scored()
    records.vendor(effusion=0.5, nodule=0.5)
    validation = started(admin, [reviewer], targets=["effusion", "nodule"], versions=["Vendor"])

    assert "effusion, nodule" in answer(reviewer, validation, case, status=[409], **given)["detail"]


def test_a_dispute_about_one_finding_leaves_the_others_counted(admin, reviewer, colleague, judge):
    records.score(
        case := records.scored(), records.vendor(effusion=0.5, nodule=0.5), effusion=0.9, nodule=0.9
    )
    validation = started(
        admin, [reviewer, colleague], [judge], targets=["effusion", "nodule"], versions=["Vendor"]
    )
    for reader in (reviewer, colleague):
        answer(reader, validation, case, findings={"effusion": reader is reviewer, "nodule": True})
    call(admin, validation, "stop", reason="Enough")

    flows = [each["flow"] for each in call(admin, validation, "freeze")["figures"]["findings"]]

    assert [(flow["disputed"], flow["counted"]) for flow in flows] == [(1, 0), (0, 1)]


def test_adjudication_does_not_move_to_a_reader_even_of_agreed_images(admin, reviewer, colleague, judge):
    case = records.scored()
    validation = started(admin, [reviewer, colleague], [judge])
    for reader in (reviewer, colleague):
        answer(reader, validation, case, "normal")

    call(admin, validation, "reassign", [409], giver="judge", taker="reviewer", reason="On leave")
