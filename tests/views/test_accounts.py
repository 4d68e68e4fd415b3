import re
from datetime import timedelta

import pytest
from django.test import Client

from classifier.models import ApiToken, AuditEvent, User
from classifier.services.site import accounts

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
    page = clinician.post("/account/", {"name": "PACS", "lifetime": ""}).text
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


def test_the_audit_trail_cannot_be_rewritten(site):
    accounts.add_user(None, "ada", "reviewer", None)
    event = AuditEvent.objects.get()

    for rewrite in (event.save, event.delete, AuditEvent.objects.all().delete, AuditEvent.objects.update):
        with pytest.raises(TypeError):
            rewrite()
