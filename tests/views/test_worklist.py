from django.utils import timezone

from classifier.models import Assignment, Read
from tests.support import records


def step(person, url="/read/resume/", **fields):
    return person.post(url, fields).json()


def first(state):
    return state["films"][0]["id"]


def read_all(person):
    order, state = [], step(person)
    while state["films"]:
        order.append(first(state))
        state = step(person, state["films"][0]["answer"], label="normal")
    return order


def test_each_reviewer_gets_every_case_in_their_own_order(two_reads, reviewer, colleague):
    uploaded = [str(records.scored().uuid) for _ in range(14)]
    records.stopped("held")
    records.scored(confirmed="normal")

    orders = [read_all(reviewer), read_all(colleague), uploaded]

    assert all(sorted(order) == sorted(uploaded) for order in orders)
    assert len(set(map(tuple, orders))) == 3


def test_a_session_resumes_at_the_same_film_whatever_has_been_uploaded_since(reviewer):
    for _ in range(6):
        records.scored()
    state = step(reviewer, step(reviewer)["films"][0]["answer"], label="normal")
    for _ in range(10):
        records.scored()

    resumed = step(reviewer)

    assert (first(resumed), resumed["done"], resumed["remaining"]) == (first(state), 1, 15)


def test_two_reviewers_are_not_handed_a_case_that_needs_one_read(reviewer, colleague):
    for _ in range(5):
        records.scored()

    mine, theirs = ({film["id"] for film in step(person)["films"]} for person in (reviewer, colleague))
    assert (len(mine), len(theirs), mine & theirs) == (3, 2, set())

    Assignment.objects.filter(session__user=reviewer.user).update(until=timezone.now())
    assert len(read_all(colleague)) == 5
    assert step(reviewer)["films"] == []


def test_the_same_answer_sent_twice_is_one_read(reviewer):
    records.scored()
    url = step(reviewer)["films"][0]["answer"]

    assert [step(reviewer, url, label="normal")["done"] for _ in range(2)] == [1, 1]
    assert Read.objects.count() == 1


def test_undo_takes_back_reads_and_skips_in_turn(reviewer):
    for _ in range(5):
        records.scored()
    start = step(reviewer)
    after_read = step(reviewer, start["films"][0]["answer"], label="covid19")
    step(reviewer, after_read["films"][0]["skip"])

    for expected in (after_read, start):
        undo = step(reviewer)["last"]["film"]["undo"]
        assert [first(step(reviewer, undo)) for _ in range(2)] == [first(expected)] * 2
    assert reviewer.json(f"cases/{first(start)}/")["confirmed_label"] is None
    assert reviewer.json(f"cases/{first(start)}/")["blinded"]
    assert step(reviewer)["last"] is None


def test_a_blind_read_cannot_be_undone_once_the_result_is_seen(reviewer):
    case = records.scored()
    step(reviewer, step(reviewer)["films"][0]["answer"], label="covid19")
    reviewer.get(case.get_absolute_url())

    assert "blind read stands" in step(reviewer, f"/read/{case.uuid}/undo/")["error"]
    assert records.fresh(case).blind_label == "covid19"


def test_the_model_speaks_when_the_session_ends_and_skipped_cases_come_back(reviewer):
    for _ in range(2):
        records.scored("covid19")
    state = step(reviewer, step(reviewer)["films"][0]["answer"], label="normal")
    assert "covid" not in str(state).lower()
    assert step(reviewer, state["films"][0]["skip"])["films"] == []

    summary = reviewer.post("/read/finish/", follow=True).text

    assert "agreed on 0 of the 1" in summary
    assert "COVID-19" in summary
    assert first(step(reviewer)) == first(state)


def test_an_answer_for_a_film_that_colleagues_have_settled_is_refused_with_the_film(reviewer, colleague):
    case = records.scored()
    film = step(reviewer)["films"][0]
    colleague.read(case, "covid19")

    reply = step(reviewer, film["answer"], label="normal", note="Clear.", state=film["state"])

    assert "confirmed as COVID-19" in reply["error"]
    assert (reply["film"]["id"], reply["film"]["state"], Read.objects.count()) == (film["id"], "covid19", 1)


def test_a_room_that_another_user_has_signed_in_to_saves_nothing(reviewer, colleague):
    records.scored()
    url = step(reviewer)["films"][0]["answer"]

    assert "Someone else" in step(colleague, url, label="normal", reader=reviewer.user.pk)["error"]
    assert not Read.objects.exists()
