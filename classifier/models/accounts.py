import unicodedata
from datetime import datetime

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone
from django.utils.crypto import salted_hmac
from knox.models import AbstractAuthToken


class Role(models.TextChoices):
    CLINICIAN = "clinician"
    REVIEWER = "reviewer"
    ADMIN = "admin"


def name_key(username: str) -> str:
    """Return the username normalised for case-insensitive matching.

    The database may fold only ASCII letters.
    """
    return unicodedata.normalize("NFKC", username).strip().casefold()


class UserManager(BaseUserManager["User"]):
    def named(self, username: str) -> list[str]:
        """Return the existing usernames that match this one in any letter case, with an exact match first.

        There can be several, because release 0.1.0 allowed usernames that differ only in case.
        """
        alike = (
            name for name in self.values_list("username", flat=True) if name_key(name) == name_key(username)
        )
        return sorted(alike, key=lambda name: name != username)

    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__in=self.named(username or "")[:1])


class User(AbstractBaseUser):  # type: ignore[django-manager-missing]
    """A user account.

    It is deactivated and never deleted, so that reads and audit events keep their author.
    """

    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    role = models.CharField(max_length=16, choices=Role, default=Role.CLINICIAN)
    is_active = models.BooleanField("active", default=True)
    created_at = models.DateTimeField(default=timezone.now)
    # The "Read blind" switch. While it is on, the results of cases that the user might read are hidden.
    reads_blind = models.BooleanField("read blind", default=True)
    # When the user last saw metrics. Metrics reveal the result of every case that was confirmed by then.
    metrics_seen_at = models.DateTimeField(null=True, editable=False)
    # Incrementing this counter ends all of the user's sessions.
    sign_outs = models.PositiveIntegerField(default=0, editable=False)

    # The issuer and subject of a user who signs in by OpenID Connect.
    oidc_identity = models.CharField(max_length=600, blank=True, editable=False)

    objects = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                Lower("username"), name="one_user_a_name", violation_error_message="That username is taken."
            ),
            models.UniqueConstraint(
                fields=["oidc_identity"], condition=~models.Q(oidc_identity=""), name="one_user_an_identity"
            ),
        ]

    def get_session_auth_hash(self) -> str:
        by_password = super().get_session_auth_hash()
        if not self.sign_outs:
            return by_password
        return salted_hmac("sign-outs", f"{by_password} {self.sign_outs}", algorithm="sha256").hexdigest()

    @property
    def uses_single_sign_on(self) -> bool:
        """Return whether the identity provider, and not CXRweb, holds this account's password and role."""
        return bool(self.oidc_identity)

    @property
    def tokens_work_until(self) -> datetime | None:
        """Return when this user's tokens stop working unless they sign in again, or None for no limit.

        The limit applies to single sign-on users. An identity provider does not report that someone has left,
        so only a recent sign-in shows that they still have access.
        """
        if not self.uses_single_sign_on:
            return None
        return (self.last_login or self.created_at) + settings.OIDC_TOKEN_PERIOD

    @property
    def is_reviewer(self) -> bool:
        return self.role in (Role.REVIEWER, Role.ADMIN)

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN


class Scope(models.TextChoices):
    ALL = "all", "All that you can do"
    READ = "read", "Read only"
    UPLOAD = "upload", "Upload only"
    RESULTS = "results", "Send a vendor's results only"
    METRICS = "metrics", "For Prometheus only"


class ApiToken(AbstractAuthToken):
    name = models.CharField(max_length=80)
    scope = models.CharField(max_length=8, choices=Scope, default=Scope.ALL)

    @property
    def works_until(self) -> datetime | None:
        """Return the earlier of the token's own expiry and its user's limit, or None if it has neither."""
        return min(filter(None, (self.expiry, self.user.tokens_work_until)), default=None)

    @property
    def is_current(self) -> bool:
        return self.works_until is None or self.works_until > timezone.now()
