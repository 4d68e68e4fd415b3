import re
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.test import Client

from classifier.models import ApiToken, AuditEvent, User
from classifier.services.cases import batches
from classifier.services.shared import files
from classifier.services.site import accounts
from tests.support import records
from tests.support.routes import ACCESS, all_urls

PASSWORD = "a long test password"
TWICE = {"password1": PASSWORD, "password2": PASSWORD}


def sign_in(name, password, address="127.0.0.1"):
    return Client(REMOTE_ADDR=address).post("/login/", {"username": name, "password": password}).status_code


def with_token(token):
    return Client().get("/api/v1/cases/", headers={"Authorization": f"Token {token}"}).status_code


def test_the_setup_link_makes_one_admin_once(site, client):
    link = accounts.setup_path()
    assert client.get("/setup/guess/").status_code == 404

    weak = client.post(link, {"username": "lead", "password1": "password", "password2": "password"})
    assert "too short" in weak.text
    assert client.post(link, {"username": "lead", **TWICE}).url == "/"
    assert Client().post(link, {"username": "second", **TWICE}).status_code == 404
    assert list(User.objects.values_list("username", "role")) == [("lead", "admin")]


def test_five_wrong_passwords_lock_one_name_out_in_any_spelling(site, admin):
    ada = accounts.add_user(None, "Ada", "reviewer", PASSWORD)
    accounts.add_user(None, "ben", "reviewer", PASSWORD)

    assert [sign_in(name, "wrong") for name in ("ada", "Ada", "ADA", " aDa", "adA ")] == [200] * 4 + [429]
    assert sign_in("Ada", PASSWORD) == 429
    assert sign_in("ben", PASSWORD) == 302
    assert sign_in("Ada", PASSWORD, "127.0.0.2") == 302

    admin.post(f"/users/{ada.pk}/", {"new_password1": f"{PASSWORD}!", "new_password2": f"{PASSWORD}!"})
    assert sign_in("Ada", f"{PASSWORD}!") == 302


def test_changing_a_password_needs_the_old_one(clinician):
    accounts.set_password(None, clinician.user, PASSWORD)
    clinician.post("/login/", {"username": "clinician", "password": PASSWORD})
    new = {"new_password1": "another long one", "new_password2": "another long one"}

    clinician.post("/account/password/", {"old_password": "wrong", **new})
    assert sign_in("clinician", "another long one") == 200
    clinician.post("/account/password/", {"old_password": PASSWORD, **new})
    assert sign_in("clinician", "another long one") == 302
    assert clinician.get("/account/").status_code == 200


def test_an_admin_adds_promotes_and_deactivates_a_user(admin):
    admin.post("/users/", {"username": "ada", "role": "clinician", **TWICE})
    assert "taken" in admin.post("/users/", {"username": "ADA", "role": "admin", **TWICE}).text
    ada = User.objects.get(username="ada")
    token = accounts.create_token(ada, "script")

    admin.post(f"/users/{ada.pk}/", {"role": "reviewer", "is_active": "on"})
    assert (User.objects.get(pk=ada.pk).role, with_token(token)) == ("reviewer", 200)
    admin.post(f"/users/{ada.pk}/", {"role": "reviewer"})
    assert (with_token(token), sign_in("ada", PASSWORD)) == (401, 200)


@pytest.mark.parametrize("change", [{"role": "reviewer", "is_active": "on"}, {"role": "admin"}])
def test_the_last_admin_stays(admin, change):
    assert "only admin" in admin.post(f"/users/{admin.user.pk}/", change, follow=True).text
    assert User.objects.filter(role="admin", is_active=True).exists()


def test_a_token_is_shown_once_and_can_be_revoked_or_expire(clinician):
    page = clinician.post("/account/", {"name": "PACS", "lifetime": "never"}).text
    token = re.search(r'id="new-token">(\w+)<', page)[1]

    assert with_token(token) == 200
    assert token not in clinician.text("/account/")
    clinician.post(f"/account/tokens/{ApiToken.objects.get().digest}/revoke/")
    assert with_token(token) == 401
    assert with_token(accounts.create_token(clinician.user, "old", timedelta(days=-1))) == 401


def test_a_session_needs_a_csrf_token_to_write(reviewer):
    reviewer.handler.enforce_csrf_checks = True

    assert reviewer.post("/api/v1/cases/reveal/").status_code == 403
    assert reviewer.post("/cases/reveal/").status_code == 403


@pytest.mark.parametrize("typed", ["Özlem", "özlem", "ÖZLEM", "O\N{COMBINING DIAERESIS}zlem"])
def test_a_name_signs_in_whatever_its_case_and_script(site, client, typed):
    client.post(accounts.setup_path(), {"username": "Özlem", **TWICE})

    assert sign_in(typed, PASSWORD) == 302
    assert "taken" in client.post("/users/", {"username": typed, "role": "admin", **TWICE}).text
    assert AuditEvent.objects.filter(action="signed_in").count() == 2


def test_a_reset_revokes_tokens_and_ones_own_change_does_not(admin, clinician, monkeypatch):
    token = accounts.create_token(clinician.user, "script")
    accounts.set_password(clinician.user, clinician.user, PASSWORD)
    assert with_token(token) == 200

    admin.post(f"/users/{clinician.user.pk}/", {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert with_token(token) == 401

    token = accounts.create_token(clinician.user, "script")
    monkeypatch.setattr("classifier.management.passwords.getpass", lambda _: PASSWORD)
    call_command("changepassword", "Clinician")
    assert with_token(token) == 401


def test_reactivating_a_user_revives_no_session_or_token(admin, clinician):
    token = accounts.create_token(clinician.user, "script")

    for active in ({}, {"is_active": "on"}):
        admin.post(f"/users/{clinician.user.pk}/", {"role": "clinician", **active})

    assert (clinician.get("/cases/").status_code, with_token(token)) == (302, 401)


def test_a_scope_holds_on_every_route_and_a_new_token_expires(reviewer, admin):
    batch = batches.open_batch(admin.user)
    case = records.scored("covid19", by=admin, batch=batch)
    urls = {name: url for name, url in all_urls(case, batch, reviewer).items() if name.startswith("api:")}

    def allowed(scope):
        page = admin.post("/account/", {"name": scope, "scope": scope}).text
        client = Client(headers={"Authorization": "Token " + re.search(r'id="new-token">(\w+)<', page)[1]})
        tried = ((name, method) for name in urls for method in ACCESS[name])
        return client, {each for each in tried if getattr(client, each[1])(urls[each[0]]).status_code != 403}

    assert {each for each in allowed("read")[1] if each[1] != "get"} == {("api:case-search", "post")}
    client, routes = allowed("upload")
    assert routes == {(f"api:{name}", "post") for name in ("case-list", "batch-list", "batch-files")}
    again = client.post("/api/v1/cases/", {"image": records.file_of(files.read(case.original_key))})
    assert (again.status_code, again.json()["prediction"]) == (200, None)
    assert all(token.expiry for token in ApiToken.objects.filter(user=admin.user))


@pytest.mark.parametrize(
    ("header", "status"),
    [("Token {}", 200), ("Bearer {}", 200), ("bearer  {} ", 200), ("Bearer", 401), ("Token \xff{}", 401)],
)
def test_a_token_is_taken_under_either_word(reviewer, header, status):
    sent = {"Authorization": header.format(accounts.create_token(reviewer.user, "script"))}
    assert Client().get("/api/v1/cases/", headers=sent).status_code == status
