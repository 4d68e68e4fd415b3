from datetime import timedelta
from typing import Any

from axes.utils import reset as lift_lockout
from django.db import transaction
from django.db.models import F, Q
from django.http import HttpRequest
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from classifier.models import Action, ApiToken, Role, Scope, SiteSettings, User
from classifier.models.accounts import name_key
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal


def has_admin() -> bool:
    return User.objects.filter(role=Role.ADMIN, is_active=True).exists()


def needs_first_admin() -> bool:
    """Return whether the setup link for creating the first admin is still valid.

    The link expires once there is an admin or any single sign-on account. Only the identity provider can
    remove the last admin, and that must not make a link in an old log valid again.
    """
    return not User.objects.filter(Q(role=Role.ADMIN) | ~Q(oidc_identity="")).exists()


def _setup_token() -> str:
    return salted_hmac("first admin", SiteSettings.load().pseudonym_salt, algorithm="sha256").hexdigest()[:40]


def setup_path() -> str:
    """Return the path of the link that creates the first admin."""
    return reverse("setup", args=[_setup_token()])


def is_setup_token(token: str) -> bool:
    return needs_first_admin() and constant_time_compare(token, _setup_token())


def _one_at_a_time() -> None:
    SiteSettings.objects.select_for_update().first()


@transaction.atomic
def add_user(by: User | None, username: str, role: str, password: str | None) -> User:
    """Add an account and return it.

    An account without a password cannot use the sign-in form, but can use API tokens. "Read blind" starts
    switched off for admins and on for everyone else.
    """
    user = User(username=username, role=role, reads_blind=role != Role.ADMIN)
    user.set_password(password)
    _one_at_a_time()
    if User.objects.named(username):
        raise Refusal("That username is taken.")
    user.full_clean()
    user.save()
    audit.record(by, Action.CHANGED_USER, detail=f"Added {user.username} as {role}")
    return user


@transaction.atomic
def add_first_admin(username: str, password: str) -> User:
    _one_at_a_time()
    if not needs_first_admin():
        raise Refusal("This link has been used already. Sign in, or ask an admin for an account.")
    return add_user(None, username, Role.ADMIN, password)


def end_access(user: User) -> None:
    """End the user's sessions and revoke their tokens."""
    User.objects.filter(pk=user.pk).update(sign_outs=F("sign_outs") + 1)
    ApiToken.objects.filter(user=user).delete()


@transaction.atomic
def change_user(by: User | None, user: User, role: str, is_active: bool) -> None:
    """Change a local account's role, or deactivate or reactivate any account."""
    _one_at_a_time()
    if user.uses_single_sign_on and User.objects.filter(pk=user.pk).exclude(role=role).exists():
        raise Refusal(f"The role of {user} comes from single sign-on. Change their groups at the provider.")
    # Access is also ended on reactivation, because release 0.1.0 did not end it when it deactivated a user.
    if User.objects.filter(pk=user.pk).exclude(is_active=is_active).exists():
        end_access(user)
    User.objects.filter(pk=user.pk).update(role=role, is_active=is_active)
    if not has_admin():
        raise Refusal("This is the only admin. Make another admin first.")
    state = role if is_active else "deactivated"
    audit.record(by, Action.CHANGED_USER, detail=f"{user.username} is now {state}")


def require_local_account(user: User) -> None:
    """Raise `Refusal` for a single sign-on account, which must not have a local password.

    Such a password would keep working after the identity provider had withdrawn the user's access.
    """
    if user.uses_single_sign_on:
        raise Refusal(
            f"{user} uses single sign-on and cannot have a password in CXRweb. "
            "Change the password at the provider, or add a separate local account."
        )


@transaction.atomic
def set_password(by: User | None, user: User, password: str) -> None:
    """Set a local account's password. A reset by someone else also revokes the account's tokens."""
    require_local_account(user)
    user.set_password(password)
    user.save(update_fields=["password"])
    if by != user:
        ApiToken.objects.filter(user=user).delete()
    lift_lockout(username=name_key(user.username))
    audit.record(by, Action.CHANGED_USER, detail=f"New password for {user.username}")


def scopes_for(user: User) -> list[Scope]:
    restricted = {Scope.METRICS: user.is_admin, Scope.RESULTS: user.is_reviewer}
    return [scope for scope in Scope if restricted.get(scope, True)]


@transaction.atomic
def create_token(user: User, name: str, lifetime: timedelta | None = None, scope: str = Scope.ALL) -> str:
    _, token = ApiToken.objects.create(user, expiry=lifetime, name=name, scope=scope)
    audit.record(user, Action.CHANGED_USER, detail=f"New API token for {user.username}, with scope {scope}")
    return token


@transaction.atomic
def revoke_token(token: ApiToken) -> None:
    audit.record(token.user, Action.CHANGED_USER, detail=f"Revoked an API token of {token.user.username}")
    token.delete()


def lockout_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """Return the normalised username, so that all its spellings count towards one sign-in lock-out."""
    return name_key((credentials or request.POST).get("username") or "")
