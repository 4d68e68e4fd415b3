"""The two steps of single sign-on. allauth runs the protocol, but never creates or links an account."""

import time
from datetime import timedelta
from typing import Any, NoReturn

from allauth.account.utils import get_next_redirect_url
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from django.conf import settings
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from classifier.models import Action
from classifier.services.shared import audit
from classifier.services.site import single_sign_on
from classifier.services.site.sign_in_failures import Failure, SignInFailed
from classifier.views.oidc_client import BEGAN_AT, Client, error_codes


def step(request: HttpRequest, provider_id: str, is_callback: bool) -> HttpResponse:
    """Send the user to the provider, or complete their sign-in when they come back."""
    client = Client(request, provider_id)
    try:
        if is_callback:
            return OAuth2CallbackView.adapter_view(client)(request)
        provider = client.get_provider()
        provider.oauth2_adapter_class = Client
        request.session[BEGAN_AT] = time.time()
        # Without prompt=login, the provider's own session would sign in the workstation's previous user.
        # allauth's login view is not used because it lets the query string override this parameter.
        return provider.redirect(
            request, "login", get_next_redirect_url(request), auth_params={"prompt": "login", "max_age": "0"}
        )
    except SignInFailed as failed:
        single_sign_on.record_failure(failed)
        failure = failed.failure
        return render(request, "accounts/refused.html", {"reason": failure.message}, status=failure.status)


class Adapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        person = sociallogin.account.extra_data
        groups = None if person["groups"] is None else set(person["groups"])
        user = single_sign_on.user_for(person["sub"], person["account_name"], groups)
        login(request, user, "django.contrib.auth.backends.ModelBackend")
        # A fixed time, because Django otherwise extends a session whenever it is modified.
        request.session.set_expiry(timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE))
        audit.record(user, Action.SIGNED_IN, detail=single_sign_on.ROUTE)
        raise ImmediateHttpResponse(redirect(sociallogin.get_redirect_url(request) or "home"))

    def on_authentication_error(
        self, request: HttpRequest, *_: Any, extra_context: dict[str, Any], **__: Any
    ) -> NoReturn:
        if "state" not in extra_context:
            cause = (
                "The callback matches no sign-in that this browser began in the last 10 minutes. "
                "If this always happens, check that users open the site at CXRWEB_URL."
            )
            raise SignInFailed(Failure.EXPIRED, cause)
        failure = Failure.DENIED if request.GET.get("error") == "access_denied" else Failure.REQUEST_REJECTED
        raise SignInFailed(failure, f"The provider refused the sign-in ({error_codes(request.GET)}).")
