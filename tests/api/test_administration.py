"""Tests of the admin endpoints of the API."""

from datetime import timedelta

import pytest
from django.test import Client

from classifier.models import ApiToken, SiteSettings
from classifier.services.site import accounts
from tests.support import records
from tests.support.validations import JSON


def test_users_are_added_and_changed_by_the_pages_rules_and_audited(admin):
    new = {"username": "Özlem", "role": "reviewer", "password": "a long test password"}
    assert admin.post("/api/v1/users/", new | {"password": "short"}, JSON).status_code == 400
    added = admin.post("/api/v1/users/", new, JSON).json()
    assert admin.post("/api/v1/users/", new | {"username": "ÖZLEM"}, JSON).status_code == 409
    assert Client().post("/login/", new).status_code == 302

    assert not admin.patch(f"/api/v1/users/{added['id']}/", {"is_active": False}, JSON).json()["is_active"]
    assert admin.patch(f"/api/v1/users/{admin.user.pk}/", {"role": "clinician"}, JSON).status_code == 409
    events = admin.json("audit/", user="admin", action="changed_user")["results"]
    assert [event["detail"] for event in events] == ["Özlem is now deactivated", "Added Özlem as reviewer"]
    assert admin.get("/api/v1/audit/", {"patient": "1"}).status_code == 400


def test_a_token_cannot_make_one_that_outlasts_it(reviewer):
    client = Client(
        headers={"Authorization": f"Token {accounts.create_token(reviewer.user, 'a', timedelta(1))}"}
    )
    assert client.post("/api/v1/tokens/", {"name": "b", "days": 900}).status_code == 201
    first, second = ApiToken.objects.order_by("created")
    assert second.expiry - first.expiry < timedelta(minutes=1)


def test_settings_change_one_at_a_time(admin):
    for change in ({"keep_originals_days": 30}, {"reads_required": 2}):
        admin.patch("/api/v1/site/settings/", change, JSON)
    assert list(SiteSettings.objects.values_list("keep_originals_days", "reads_required")) == [(30, 2)]


def test_a_client_works_through_the_worklist(reviewer):
    first, second = sorted(str(records.scored().uuid) for _ in range(2))

    def following():
        return [case["id"] for case in reviewer.post("/api/v1/worklist/next/").json()]

    reviewer.post("/api/v1/worklist/skip/", {"case": first})
    assert following() == [second]
    reviewer.post(f"/api/v1/cases/{second}/reads/", {"label": "normal"})
    assert following() == []
    reviewer.post("/api/v1/worklist/undo/", {"case": second})
    reviewer.post("/api/v1/worklist/finish/")
    assert sorted(following()) == [first, second]


@pytest.mark.parametrize(
    ("path", "field", "name"),
    [("pulls", "peer", "a\0"), ("validations", "versions", ["a\0"]), ("validations", "readers", ["\ud800"])],
)
def test_a_name_that_no_database_can_hold_is_a_fault_of_its_field(admin, path, field, name):
    reply = admin.post(f"/api/v1/{path}/", {field: name}, "application/json")
    assert (reply.status_code, "not allowed" in reply.json()[field][0]) == (400, True)


def test_a_client_may_send_every_default_that_the_schema_gives(admin):
    schemas = admin.get("/api/schema/", headers={"Accept": "application/json"}).json()["components"][
        "schemas"
    ]
    refused = [
        (name, field)
        for name, schema in schemas.items()
        for field, rules in schema.get("properties", {}).items()
        if rules.get("default") == "" and (rules.get("minLength") or "allOf" in rules)
    ]
    assert refused == []
