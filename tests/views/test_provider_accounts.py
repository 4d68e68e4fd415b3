"""What can and cannot be done in CXRweb to an account that comes from the identity provider."""

from datetime import datetime, timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.test import Client
from django.utils import timezone

from classifier.models import User
from classifier.services.site import accounts
from cxrweb.credentials import is_known
from cxrweb.group_names import parse_group_names
from tests.support.running import PASSWORD
from tests.support.validations import JSON


@pytest.fixture
def member(reviewer):
    User.objects.filter(pk=reviewer.user.pk).update(oidc_identity="https://provider.example 1")
    reviewer.user.refresh_from_db()
    return reviewer


def signs_in(user):
    return Client().post("/login/", {"username": user.username, "password": PASSWORD}).status_code == 302


def works(token):
    return Client().get("/api/v1/users/me/", headers={"Authorization": f"Token {token}"}).status_code == 200


def test_nobody_can_give_it_a_password(admin, member):
    pk, twice = member.user.pk, {"new_password1": PASSWORD, "new_password2": PASSWORD}

    assert "new_password1" not in admin.text(f"/users/{pk}/")
    assert "cannot have a password" in admin.post(f"/users/{pk}/", twice, follow=True).text
    assert admin.patch(f"/api/v1/users/{pk}/", {"password": PASSWORD}, JSON).status_code == 409
    with pytest.raises(CommandError, match="uses single sign-on"):
        call_command("changepassword", member.user.username)
    assert not signs_in(member.user)


def test_an_admin_can_deactivate_it_but_not_change_its_role(admin, member):
    pk = member.user.pk

    assert admin.patch(f"/api/v1/users/{pk}/", {"role": "admin"}, JSON).status_code == 409
    admin.post(f"/users/{pk}/", {"role": "admin"})
    assert User.objects.values_list("role", "is_active").get(pk=pk) == ("reviewer", False)


def test_its_tokens_show_their_real_end_and_local_tokens_are_unaffected(member, clinician, monkeypatch):
    monkeypatch.setattr("cxrweb.credentials.close_old_connections", lambda: None)
    tokens = [accounts.create_token(person.user, "script") for person in (member, clinician)]
    shown = member.json("tokens/")["results"][0]["expiry"]
    assert datetime.fromisoformat(shown) == member.user.last_login + timedelta(days=7)

    for days, expected in ((6, [True, True]), (8, [False, True])):
        User.objects.update(last_login=timezone.now() - timedelta(days))
        assert [works(token) for token in tokens] == expected
        assert [is_known(f"Token {token}", "") for token in tokens] == expected


def test_the_upgrade_removes_its_password_and_sessions_and_leaves_local_accounts_alone(member, clinician):
    for person in (member, clinician):
        person.user.set_password(PASSWORD)
        person.user.save()
        person.post("/login/", {"username": person.user.username, "password": PASSWORD})
        assert person.get("/account/").status_code == 200
    token = accounts.create_token(member.user, "script")

    loader = MigrationLoader(connection)
    [key] = [key for key in loader.disk_migrations if key[1].endswith("_provider_accounts")]
    loader.disk_migrations[key].operations[0].code(loader.project_state(key).apps, None)

    assert [person.get("/account/").status_code for person in (member, clinician)] == [302, 200]
    assert [signs_in(person.user) for person in (member, clinician)] == [False, True]
    assert works(token)


@pytest.mark.parametrize(
    ("setting", "names"),
    [
        ("", set()),
        ("radiologists, residents,", {"radiologists", "residents"}),
        ("CN=Readers,OU=Groups,DC=example", {"CN=Readers,OU=Groups,DC=example"}),
        ("CN=A,DC=example; residents", {"CN=A,DC=example", "residents"}),
        ("Radiology, night shift;", {"Radiology, night shift"}),
    ],
)
def test_group_names_may_contain_commas(setting, names):
    assert parse_group_names(setting) == names
