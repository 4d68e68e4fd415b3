import pytest

from classifier.models import Case
from classifier.services.shared import changes
from tests.support import records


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
