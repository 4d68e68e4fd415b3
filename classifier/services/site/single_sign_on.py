"""Accounts that are created and kept up to date from the hospital's identity provider."""

import logging
import re
import unicodedata
from collections.abc import Set as AbstractSet
from itertools import count

from django.conf import settings
from django.db import transaction

from classifier.models import Action, Role, SiteSettings, User
from classifier.services.shared import audit
from classifier.services.site import accounts
from classifier.services.site.sign_in_failures import Failure, SignInFailed

logger = logging.getLogger(__name__)

ROUTE = "By OpenID Connect"


def user_for(subject: str, name: str, groups: AbstractSet[str] | None) -> User:
    """Return the account of a person who has signed in, with its role updated from their groups.

    `groups` is None if the provider sent no groups claim, which is how most providers report a person who is
    in no group. If the groups give no role, the person's sessions and tokens are revoked and `SignInFailed`
    is raised. Accounts are matched by OpenID Connect subject and not by name, so a similar name never gives
    access to a local account.
    """
    role = next((role for role, mapped in settings.OIDC_GROUPS.items() if mapped & (groups or set())), None)
    identity = f"{settings.OIDC_ISSUER} {subject}"
    with transaction.atomic():
        SiteSettings.objects.select_for_update().first()
        user = User.objects.filter(oidc_identity=identity).first()
        if role and not user:
            user = accounts.add_user(None, _free_name(name), role, None)
            user.oidc_identity = identity
            user.save()
        if user:
            _assign_role(user, role or Role.CLINICIAN)
            if role and user.is_active:
                return user
            accounts.end_access(user)
    raise _refusal(name[:150], groups, has_role=bool(role), user=user)


def record_failure(failed: SignInFailed) -> None:
    """Write a failed sign-in to the log and to the audit trail."""
    kind = failed.failure.name.lower()
    logger.warning("Single sign-on failed (%s): %s", kind, failed.cause)
    audit.record(failed.user, Action.REFUSED_SIGN_IN, detail=f"{ROUTE}: {failed.cause}")


def _assign_role(user: User, role: str) -> None:
    """Give the user the role from the identity provider, even if that leaves the site without an admin."""
    if user.role == role:
        return
    was_admin, user.role = user.is_admin, role
    user.save(update_fields=["role"])
    audit.record(None, Action.CHANGED_USER, detail=f"{user.username} is now {role}")
    if was_admin and not accounts.has_admin():
        logger.warning(
            "The identity provider has removed the last admin's role. Add someone to an admin group, "
            "or run: cxrweb add_user NAME --role admin"
        )


def _refusal(name: str, groups: AbstractSet[str] | None, has_role: bool, user: User | None) -> SignInFailed:
    if has_role:
        return SignInFailed(Failure.DEACTIVATED, f"The account of {name} is deactivated.", user)
    if groups is None:
        cause = (
            f"No claim named {settings.OIDC_GROUPS_CLAIM} was sent for {name}. If they are in a group, "
            "check CXRWEB_OIDC_GROUPS_CLAIM and CXRWEB_OIDC_SCOPES."
        )
        return SignInFailed(Failure.NO_CLAIM, cause, user)
    cause = f"{name} is in no group that has a role. Their groups include: {sorted(groups)[:20]}"
    return SignInFailed(Failure.NO_GROUP, cause, user)


def _free_name(wanted: str) -> str:
    name = re.sub(r"[^\w.@+-]+", "_", unicodedata.normalize("NFKC", wanted))[:140]
    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in candidates if not User.objects.named(each))
