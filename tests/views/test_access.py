"""Tests every URL when signed out and as each role. A URL that is missing from the table fails."""

import pytest
from django.db import transaction
from django.test import Client

from classifier.services.cases import batches
from tests.support import records
from tests.support.routes import ACCESS, ROLES, all_urls


def attempt(client, method, url):
    """Make a request, undo its effects, and return the response."""
    cookies = {name: cookie.value for name, cookie in client.cookies.items()}
    with transaction.atomic():
        response = getattr(client, method)(url)
        transaction.set_rollback(True)
    client.cookies.load(cookies)
    return response


def outcome(response):
    to_sign_in = response.status_code == 302 and response.url.startswith("/login/?next=")
    assert response.status_code < 500 or response.request["PATH_INFO"] == "/readyz"
    return "out" if to_sign_in or response.status_code in (401, 403, 404) else "in"


def test_every_url_as_a_stranger_and_as_each_role(outsider, clinician, reviewer, admin, monkeypatch):
    monkeypatch.setattr("classifier.services.shared.files.remove", list)  # a rollback cannot bring files back
    clients = dict(zip(ROLES, (Client(), outsider, clinician, reviewer, admin), strict=True))
    batch = batches.open_batch(clinician.user)
    case = records.scored(by=clinician, batch=batch, confirmed="normal")
    urls = all_urls(case, batch, reviewer)

    assert set(urls) == set(ACCESS)
    for name, url in urls.items():
        for method in ("get", "post", "put", "patch", "delete"):
            # Another method need only be tried as those who may use none of this URL.
            tried = set(ROLES) - (set() if method in ACCESS[name] else set().union(*ACCESS[name].values()))
            responses = {role: attempt(clients[role], method, url) for role in tried}
            let_in = {role for role, response in responses.items() if outcome(response) == "in"}
            if method in ACCESS[name]:
                assert let_in == ACCESS[name][method], (name, method)
            else:
                served = {role for role in let_in if responses[role].status_code != 405}
                assert served <= set().union(*ACCESS[name].values()), (name, method)
            if (
                str(case.uuid) in url
                and method in ACCESS[name]
                and not name.startswith(("worklist", "validation"))
            ):
                assert responses["outsider"].status_code == 404, (name, method)


def test_lists_hold_only_a_clinicians_own(clinician, outsider, reviewer):
    own = records.scored(
        by=clinician, batch=batches.open_batch(clinician.user), name="own.png", site="Ward 1"
    )
    records.scored(by=outsider, batch=batches.open_batch(outsider.user), name="other.png", site="Ward 2")

    assert [case["id"] for case in clinician.json("cases/")["results"]] == [str(own.uuid)]
    assert clinician.json("batches/")["count"] == 1
    page = clinician.text("/cases/")
    assert "own.png" in page
    assert "other.png" not in page
    assert "Ward 2" not in page
    assert reviewer.json("cases/")["count"] == 2


@pytest.mark.parametrize("path", ["/cases/", "/api/v1/cases/"])
def test_nothing_of_a_patient_may_be_cached_or_framed(clinician, path):
    headers = clinician.get(path).headers

    assert "no-store" in headers["Cache-Control"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
