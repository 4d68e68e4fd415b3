"""Accounts for people whom the hospital's identity provider vouches for."""

import re
import unicodedata
from collections.abc import Set as AbstractSet
from itertools import count

from django.conf import settings
from django.db import transaction

from classifier.models import Action, SiteSettings, User
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.site import accounts

ROUTE = "By OpenID Connect"
NO_GROUP = "Your account is in no group that may use CXRweb. Ask an admin."
DEACTIVATED = "Your CXRweb account has been deactivated. Ask an admin."


def user_for(subject: str, name: str, groups: AbstractSet[str]) -> User:
    """Their groups decide their role at every sign-in. A like name never leads to a local account."""
    identity = f"{settings.OIDC_ISSUER} {subject}"
    role = next((role for role, mapped in settings.OIDC_GROUPS.items() if mapped & groups), None)
    with transaction.atomic():
        SiteSettings.objects.select_for_update().first()
        user = User.objects.filter(oidc_identity=identity).first()
        if role and not user:
            user = accounts.add_user(None, _free_name(name), role, None)
            user.oidc_identity = identity
            user.save()
        if role and user and user.is_active:
            if user.role != role:
                accounts.change_user(None, user, role, is_active=True)
            return User.objects.get(pk=user.pk)
        if user:
            accounts.end_access(user)
        why = "deactivated" if role else "in no mapped group"
        audit.record(user, Action.REFUSED_SIGN_IN, detail=f"{ROUTE}: {name[:150]} is {why}")
    raise Refusal(DEACTIVATED if role else NO_GROUP)


def _free_name(wanted: str) -> str:
    name = re.sub(r"[^\w.@+-]+", "_", unicodedata.normalize("NFKC", wanted))[:140]
    candidates = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in candidates if not User.objects.named(each))
