"""Planning, locking, amending and closing."""

import pytest
from django.core.management import call_command

from classifier.models import Case, Peer, Report, Validation
from classifier.services.integrations import deliveries
from tests.support import nodes, records
from tests.support.pacs import instance
from tests.support.validations import JSON, answer, call, plan, started


def cohort(validation):
    return set(validation.members.values_list("case", flat=True))


def test_a_seed_fixes_the_sample_and_starting_locks_it(admin):
    for number in range(12):
        records.scored(facts={"patient_key": number // 2}, site="North")
    records.scored(site="South")
    records.stopped("held", site="North")
    sample = {"reference": "import", "filters": "site=North", "sample_size": 4, "one_film_a_patient": True}
    first, again, other = (started(admin, **sample, seed=seed) for seed in (1, 1, 2))
    records.scored(site="North")

    assert cohort(first) == cohort(again) != cohort(other)
    assert len(set(first.members.values_list("case__patient_key"))) == 4
    assert admin.json(f"validations/{first.pk}/size/")["flow"] == {
        "selected": 13,
        "not_scored": 1,
        "repeats": 6,
        "not_sampled": 2,
        "cohort": 4,
    }
    assert admin.patch(f"/api/v1/validations/{first.pk}/", {"seed": 3}, JSON).status_code == 409
    assert admin.delete(f"/api/v1/validations/{first.pk}/").status_code == 409


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"versions": []}, "versions"),
        ({"reads_required": 3}, "readers"),
        ({"adjudicators": []}, "adjudicators"),
        ({"reference": "pcr"}, "reference"),
        ({"criteria": [{"metric": "auc", "above": 0.9, "expected": 0.8}]}, "criteria"),
        ({"filters": "label=covid19"}, "filters"),
        ({"filters": "sex=X"}, "filters"),
    ],
)
def test_a_plan_that_cannot_work_says_where(admin, reviewer, colleague, wrong, field):
    reply = plan(admin, [reviewer, colleague], **{"adjudicators": [admin]} | wrong)
    assert (reply.status_code, list(reply.json())) == (400, [field])


def test_only_its_lead_or_an_admin_changes_it(reviewer, colleague):
    records.scored()
    call(colleague, started(reviewer, reference="import"), "stop", [403], reason="Mine now")


def test_work_can_be_moved_and_films_excluded_and_the_report_lists_both(admin, reviewer, colleague):
    cases = [records.scored("covid19") for _ in range(4)]
    validation = started(
        admin, [reviewer], criteria=[{"metric": "sensitivity", "above": 0.2, "expected": 0.9}]
    )
    answer(reviewer, validation, cases[0], "covid19", confidence=4, seconds=12)
    call(admin, validation, "exclude", [409], case=str(cases[1].uuid), reason="...")
    call(admin, validation, "exclude", case=str(cases[1].uuid), reason="A test <film>")
    assert "Not every image" in call(admin, validation, "freeze", [409])["detail"]
    assert call(admin, validation, "reassign", giver="reviewer", taker="colleague", reason="On leave") == {
        "count": 2
    }

    assert colleague.json("cases/")["count"] == 0
    answer(reviewer, validation, cases[2], "normal", status=[409])
    for case in cases[2:]:
        answer(colleague, validation, case, "pneumonia")
    progress = {
        row["user"]: (row["done"], row["seconds"])
        for row in admin.json(f"validations/{validation.pk}/progress/")
    }
    assert progress == {"reviewer": (1, 12), "colleague": (2, None)}
    admin.delete(f"/api/v1/cases/{cases[3].uuid}/")
    figures = call(admin, validation, "freeze")["figures"]

    assert [figures["flow"][step] for step in ("cohort", "gone", "excluded", "counted")] == [4, 1, 1, 2]
    assert figures["models"][0]["criteria"][0]["outcome"] == "met"
    page = admin.text(Report.objects.get().get_absolute_url())
    assert "A test &lt;film&gt;" in page
    assert "by admin. Moved 2 images from Reader 1 to Reader 2: On leave" in page
    assert "colleague" not in page
    assert colleague.json("cases/")["count"] == 3
    assert not Case.objects.exclude(confirmed_label="").exists()


def test_a_colleague_sees_a_report_on_unread_films_only_by_asking(admin, reviewer):
    case = records.scored("covid19", facts={"pcr": "positive"})
    validation = started(admin, reference="pcr", target="covid19")
    assert admin.get(f"/api/v1/validations/{validation.pk}/export/").status_code == 409
    report = call(admin, validation, "freeze")["id"]

    assert reviewer.get(f"/reports/{report}/").status_code == 403
    assert "Show the report" in reviewer.get(f"/reports/{report}/").text
    call(reviewer, validation, "reveal")
    assert reviewer.json(f"reports/{report}/")["figures"]["models"][0]["summary"]["confusion_matrix"] == [
        [0, 0],
        [0, 1],
    ]
    assert not reviewer.read(case, "normal").json()["blind"]


def test_a_withdrawn_report_says_so_and_the_next_one_lists_it(admin, reviewer):
    records.scored(confirmed="normal")
    validation = started(admin, reference="import")
    first = call(admin, validation, "freeze")["id"]
    withdraw = f"/api/v1/reports/{first}/withdraw/"

    assert reviewer.post(withdraw, {"reason": "Not mine"}).status_code == 409
    assert admin.post(withdraw, {"reason": "Wrong labels"}).json()["withdrawn"] == "Wrong labels"
    assert "<strong>Withdrawn</strong>" in reviewer.text(f"/reports/{first}/")
    assert "and withdrawn: Wrong labels" in reviewer.text(
        f"/reports/{call(admin, validation, 'freeze')['id']}/"
    )


def test_a_result_is_kept_from_the_pacs_while_a_reader_needs_it_blind(admin, reviewer):
    call_command("add_peer", "PACS", "--aet", "PACS", "--host", "127.0.0.1", "--port", 104, "--send-results")
    case = nodes.scored_live("normal", instance(1))
    validation, peer = started(admin, [reviewer]), Peer.objects.get()
    answer(reviewer, validation, case, "normal")

    assert (deliveries.owed_to(peer).count(), deliveries.tally(peer)["withheld"]) == (0, 1)
    call(reviewer, validation, "finish")
    assert (deliveries.owed_to(peer).count(), deliveries.tally(peer)["waiting"]) == (2, 1)


def test_a_version_scores_the_cohort_and_nothing_else(admin, worker):
    inside, outside = records.scored(site="North", confirmed="normal"), records.scored()
    shipped = worker.active_model().scorer.bundle.version
    validation = started(admin, reference="import", filters="site=North", versions=[shipped])
    assert "still scoring" in call(admin, validation, "freeze", [409])["detail"]
    records.work(worker)

    assert [case.predictions.count() for case in (inside, outside)] == [2, 1]
    assert call(admin, validation, "freeze")["figures"]["models"][0]["summary"]["n"] == 1


def test_the_samples_give_a_finished_example_in_one_click(reviewer):
    for label in ("normal", "covid19", "pneumonia"):
        records.scored(label, confirmed=label, facts={"is_sample": True})
    records.scored(confirmed="normal")
    assert "Make an example" in reviewer.text("/validations/")

    assert "Flow of images" in reviewer.post("/validations/example/", follow=True).text
    assert (Validation.objects.get().state, Report.objects.get().figures["flow"]["counted"]) == ("closed", 3)
