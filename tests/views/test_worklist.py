import re

import pytest
from django.utils import timezone

from classifier.models import Assignment, AuditEvent, Finding, Read
from classifier.services import blinding
from classifier.services.reading import references
from classifier.services.reading.rules import MOST_FINDINGS
from tests.support import records
from tests.support.validations import answer, started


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

    assert "blind read cannot be undone" in step(reviewer, f"/read/{case.uuid}/undo/")["error"]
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


def ask_routinely(*codes):
    Finding.objects.update(routine=False)
    Finding.objects.filter(code__in=codes).update(routine=True)


def actions_on(person, case):
    events = AuditEvent.objects.filter(user=person.user, case=case.uuid).order_by("pk")
    return list(events.values_list("action", flat=True))


def test_only_the_findings_that_the_page_showed_are_recorded(reviewer):
    records.scored()
    image = step(reviewer)["films"][0]
    ask_routinely("effusion", "nodule", "edema")

    step(reviewer, image["answer"], label="pneumonia", asked=["effusion", "nodule"], marked=["effusion"])

    assert Read.objects.get().findings == {"effusion": "present", "nodule": "absent"}
    assert "Pleural effusion: present" in reviewer.post("/read/finish/", follow=True).text


def test_every_finding_has_a_key_of_its_own(reviewer):
    Finding.objects.bulk_create(Finding(code=f"f{n}", name=f"F{n}") for n in range(MOST_FINDINGS))
    ask_routinely(*(f"f{n}" for n in range(MOST_FINDINGS)))

    page = reviewer.text("/read/")

    keys = [*re.findall(r'aria-keyshortcuts="(.+?)"', page), *"CAWTIR"]  # Confidence, and the viewer's.
    assert (page.count("data-finding="), len(keys)) == (MOST_FINDINGS, len(set(keys)))


def test_the_case_page_records_findings_and_shows_them_once_disclosed(reviewer, colleague):
    ask_routinely("effusion", "nodule")
    case = records.scored()
    references.import_reference(None, case, "import", "present", "edema")
    url, form = f"/cases/{case.uuid}/read/", {"asked": ["effusion", "nodule"], "marked": ["effusion"]}
    assert "Confirmed findings" not in reviewer.text(case.get_absolute_url())

    refused = reviewer.post(url, form | {"label": "normal"}).text
    assert "cannot be normal" in refused
    assert re.findall(r'value="(\w+)" checked', refused) == ["effusion"]

    reviewer.post(url, form | {"label": "pneumonia"})
    ask_routinely("nodule")
    page = reviewer.text(case.get_absolute_url())
    assert re.findall(r'value="(\w+)" checked', page) == ["effusion"]
    assert "Pleural effusion: <strong>present" in page
    assert "Pleural effusion: present" in page
    assert f"{Finding.objects.get(code='edema')}: present" in page
    assert not re.findall(r'value="(\w+)" checked', colleague.text(case.get_absolute_url()))


def test_an_image_is_audited_as_viewed_only_once_it_is_shown_or_answered(reviewer):
    cases = {str(case.uuid): case for case in (records.scored() for _ in range(3))}
    shown, answered, ahead = images = step(reviewer)["films"]
    for image in images:
        assert reviewer.get(image["pixels"]).status_code == 200

    reviewer.post(shown["shown"])
    step(reviewer, answered["answer"], label="normal")

    assert [actions_on(reviewer, cases[image["id"]]) for image in (shown, answered, ahead)] == [
        ["preloaded", "viewed"],
        ["preloaded", "viewed", "read"],
        ["preloaded"],
    ]


@pytest.mark.parametrize(
    ("path", "action"),
    [("pixels", "viewed"), ("steps/resized.png", "viewed"), ("pixels?preload=true", "preloaded")],
)
def test_every_page_url_that_sends_pixels_is_audited_once(reviewer, path, action):
    case = records.scored(confirmed="normal")

    assert [reviewer.get(f"/cases/{case.uuid}/{path}").status_code for _ in range(2)] == [200, 200]
    assert actions_on(reviewer, case) == [action]


def test_an_adjudicator_has_seen_a_disputes_reads_only_once_it_is_shown(admin, reviewer, colleague):
    case = records.scored()
    study, other = (started(admin, [reviewer, colleague], [admin], name=name) for name in "AB")
    answer(reviewer, study, case, "normal")
    answer(colleague, study, case, "covid19")
    has_seen = other.members.get().seen_by.filter(pk=admin.user.pk).exists

    (image,) = step(admin, f"/validations/{study.pk}/read/resume/")["films"]
    admin.get(image["pixels"])
    assert not has_seen()
    admin.post(image["shown"])
    assert has_seen()


def test_a_case_that_a_validation_has_hidden_is_not_called_erased(admin, reviewer):
    records.scored()
    image = step(reviewer)["films"][0]
    started(admin, [reviewer])

    reply = step(reviewer, image["answer"], label="normal")

    assert (reply["error"], reply["film"], Read.objects.count()) == (blinding.HIDDEN_CASE, None, 0)


def test_the_room_says_why_a_read_will_not_be_blind(reviewer):
    case = records.scored()

    def reason():
        return step(reviewer)["films"][0]["why_not_blind"]

    assert reason() == ""
    blinding.set_reads_blind(reviewer.user, False)
    assert "switch is off" in reason()
    blinding.set_reads_blind(reviewer.user, True)
    reviewer.post(f"/cases/{case.uuid}/reveal/")
    assert "already been available" in reason()
