"""Several people doing things to one image at the same moment."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from classifier.labels import LABELS
from tests.support import phantom
from tests.support.resending import FORMS, image
from tests.support.running import UNGATED, Api

ROUNDS = 30
DEADLOCKS = """
from django.db import connection
print(connection.cursor().execute("SELECT sum(deadlocks)::int FROM pg_stat_database").fetchone())
"""


def at_once(actions):
    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(lambda action: action(), actions))


@pytest.mark.parametrize("stack", ["embedded", "hospital"])
def test_copies_that_come_at_once_make_one_case_an_image(new_site, stack):
    site = new_site(stack, launcher=UNGATED).serve()
    api, dice = site.api(), random.Random(0)
    sendings = [(number, form) for number in range(4) for form in (*FORMS, "first", "PNG")]
    dice.shuffle(sendings)

    ids = at_once([lambda each=each: Api(site, api.token).upload(image(*each)) for each in sendings])
    api.wait()
    for (number, _), uuid in zip(sendings, ids, strict=True):
        api.post(f"cases/{uuid}/reads/", json={"label": LABELS[number % 3]}).raise_for_status()

    figures = api.json("metrics/")
    assert (len(api.cases()), figures["n"], figures["patients"]) == (4, 4, 2)
    assert [sum(row) for row in figures["confusion_matrix"]] == [2, 1, 1]
    assert '"level": "ERROR"' not in site.log


def test_erasing_revealing_reading_and_re_sending_never_deadlock(new_site):
    site = new_site("hospital", launcher=UNGATED).serve()
    lead, sender = site.api(), site.api("cleo", "clinician")
    ada, ben, cy = (site.api(name, "reviewer") for name in ("ada", "ben", "cy"))
    statuses = []
    for number in range(ROUNDS):
        data = phantom.film(number)
        case = sender.upload(data, patient_id="P1")
        lead.wait()
        actions = [
            lambda: lead.delete(f"cases/{case}/patient/"),  # noqa: B023
            lambda: ada.post(f"cases/{case}/reveal/"),  # noqa: B023
            lambda: ben.post(f"cases/{case}/reads/", json={"label": "normal"}),  # noqa: B023
            lambda: sender.post("cases/", files={"image": data}),  # noqa: B023
            lambda: cy.post("cases/", files={"image": data + b"a copy"}),  # noqa: B023
        ]
        random.Random(number).shuffle(actions)
        statuses += [reply.status_code for reply in at_once(actions)]

    assert set(statuses) <= {200, 201, 202, 204, 404, 409}
    assert statuses.count(204) == ROUNDS
    assert '"level": "ERROR"' not in site.log
    assert site.query(DEADLOCKS) == "(0,)"
