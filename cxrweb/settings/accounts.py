"""Passwords, sessions, lockouts and single sign-on through OpenID Connect."""

from datetime import timedelta

from cxrweb.group_names import parse_group_names
from cxrweb.settings.base import env

AUTH_USER_MODEL = "classifier.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
VALIDATORS = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{VALIDATORS}.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": f"{VALIDATORS}.CommonPasswordValidator"},
    {"NAME": f"{VALIDATORS}.NumericPasswordValidator"},
    {"NAME": f"{VALIDATORS}.UserAttributeSimilarityValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
CSRF_FAILURE_VIEW = "cxrweb.middleware.csrf_failure"
SESSION_COOKIE_AGE = 12 * 3600
# Lock out each combination of username and IP address. A whole hospital often shares one address, so a
# lockout by address alone would block every user.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_CALLABLE = "classifier.services.site.accounts.lockout_name"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"

OIDC_ISSUER = env.str("CXRWEB_OIDC_ISSUER", "").rstrip("/")
OIDC_NAME = env.str("CXRWEB_OIDC_NAME", "") or "your hospital account"
OIDC_GROUPS_CLAIM = env.str("CXRWEB_OIDC_GROUPS_CLAIM", "") or "groups"
# The identity provider's groups for each role, from the most privileged role to the least.
OIDC_GROUPS = {
    role: parse_group_names(env.str(f"CXRWEB_OIDC_{role.upper()}_GROUPS", ""))
    for role in ("admin", "reviewer", "clinician")
}
# The API tokens of a single sign-on account work for this long after the user last signed in.
OIDC_TOKEN_PERIOD = timedelta(days=float(env.str("CXRWEB_OIDC_TOKEN_DAYS", "") or 7))
if OIDC_ISSUER:
    ACCOUNT_USER_MODEL_EMAIL_FIELD = None
    SOCIALACCOUNT_ADAPTER = "classifier.views.oidc_adapter.Adapter"
    provider = {
        "provider_id": "sso",
        "client_id": env.str("CXRWEB_OIDC_CLIENT_ID"),
        "secret": env.str("CXRWEB_OIDC_CLIENT_SECRET", ""),
        "settings": {
            "server_url": OIDC_ISSUER,
            "oauth_pkce_enabled": True,
            "scope": ["openid", *(env.str("CXRWEB_OIDC_SCOPES", "") or "profile").split()],
        },
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [provider]}}
