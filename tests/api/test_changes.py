import pytest

from classifier.models import Case
from classifier.services.shared import changes
from tests.support import nodes, records
from tests.support.pacs import Archive
from tests.support.records import upload
from tests.support.resending import image


def follow(person, cursor=0):
    seen = []
    while True:
        reply = person.json("changes/", since=cursor)
        seen, cursor = seen + [(each["id"], each["gone"]) for each in reply["changes"]], reply["cursor"]
        if not reply["more"]:
            return seen, cursor


@pytest.mark.parametrize("how", ["read", "correct", "erase", "bulk"])
def test_every_way_of_changing_a_case_moves_the_cursor(admin, monkeypatch, how):
    monkeypatch.setattr(changes, "AT_ONCE", 2)
    cases = [records.scored() for _ in range(3)]
    seen, cursor = follow(admin)
    assert seen == [(str(case.uuid), False) for case in cases]
    url = f"/api/v1/cases/{cases[0].uuid}/"
    admin.post(f"{url}reveal/")
    assert follow(admin, cursor) == ([], cursor)

    {
        "read": lambda: admin.read(cases[0], "normal"),
        "correct": lambda: admin.patch(url, {"site": "South"}, "application/json"),
        "erase": lambda: admin.delete(url),
        "bulk": lambda: Case.objects.filter(pk=cases[0].pk).update(pcr="positive"),
    }[how]()

    assert follow(admin, cursor)[0] == [(str(cases[0].uuid), how == "erase")]


def test_a_clinician_learns_only_of_their_own(clinician, outsider):
    own, _ = records.scored(by=clinician), records.scored(by=outsider)
    assert follow(clinician)[0] == [(str(own.uuid), False)]


def test_a_clinician_learns_that_their_case_has_gone(admin, clinician, outsider):
    own = records.scored(by=clinician)
    cursor = follow(clinician)[1]
    admin.delete(f"/api/v1/cases/{own.uuid}/")
    assert (follow(clinician, cursor)[0], follow(outsider)[0]) == ([(str(own.uuid), True)], [])


@pytest.mark.parametrize("form", ["first", "new UIDs"])
def test_a_clinician_learns_of_a_case_that_they_gain_by_sending_it_again(worker, clinician, outsider, form):
    known = upload(outsider, image(0))
    records.work(worker)
    cursor = follow(clinician)[1]

    sent = upload(clinician, image(0, form))
    records.work(worker)

    assert dict(follow(clinician, cursor)[0]) == {sent: True, known: False}


def test_a_clinician_learns_of_gaining_and_losing_a_nodes_cases(clinician):
    nodes.add(Archive())
    case = str(nodes.arrive(image(0)).uuid)
    cursor = follow(clinician)[1]
    for options, is_gone in ((["--clinician", "clinician"], False), ([], True)):
        nodes.add(Archive(), *options)
        seen, cursor = follow(clinician, cursor)
        assert seen == [(case, is_gone)]
