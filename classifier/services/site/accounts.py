from datetime import timedelta

from axes.utils import reset as lift_lockout
from django.db import transaction
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from classifier.models import Action, ApiToken, Role, SiteSettings, User
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal


def needs_first_admin() -> bool:
    return not User.objects.filter(role=Role.ADMIN).exists()


def _setup_token() -> str:
    return salted_hmac("first admin", SiteSettings.load().pseudonym_salt, algorithm="sha256").hexdigest()[:40]


def setup_path() -> str:
    """Works once: the last admin can never be removed, so the need never comes back."""
    return reverse("setup", args=[_setup_token()])


def is_setup_token(token: str) -> bool:
    return needs_first_admin() and constant_time_compare(token, _setup_token())


def _one_at_a_time() -> None:
    SiteSettings.objects.select_for_update().first()


@transaction.atomic
def add_user(by: User | None, username: str, role: str, password: str | None) -> User:
    """Without a password the account can only use tokens."""
    user = User(username=username, role=role)
    user.set_password(password)
    user.full_clean()
    user.save()
    audit.record(by, Action.CHANGED_USER, detail=f"Added {user.username} as {role}")
    return user


@transaction.atomic
def add_first_admin(username: str, password: str) -> User:
    _one_at_a_time()
    if not needs_first_admin():
        raise Refusal("This link has been used.")
    return add_user(None, username, Role.ADMIN, password)


@transaction.atomic
def change_user(by: User, user: User, role: str, is_active: bool) -> None:
    _one_at_a_time()
    User.objects.filter(pk=user.pk).update(role=role, is_active=is_active)
    if not User.objects.filter(role=Role.ADMIN, is_active=True).exists():
        raise Refusal("This is the only admin. Make another admin first.")
    state = role if is_active else "deactivated"
    audit.record(by, Action.CHANGED_USER, detail=f"{user.username} is now {state}")


@transaction.atomic
def set_password(by: User | None, user: User, password: str) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    lift_lockout(username=user.username.lower())
    audit.record(by, Action.CHANGED_USER, detail=f"New password for {user.username}")


@transaction.atomic
def create_token(user: User, name: str, lifetime: timedelta | None = None) -> str:
    _, token = ApiToken.objects.create(user, expiry=lifetime, name=name)
    audit.record(user, Action.CHANGED_USER, detail=f"New API token for {user.username}")
    return token


@transaction.atomic
def revoke_token(token: ApiToken) -> None:
    audit.record(token.user, Action.CHANGED_USER, detail=f"Revoked an API token of {token.user.username}")
    token.delete()
