"""Signing in, and each user's own password and tokens."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from classifier.models import Action, ApiToken, User
from classifier.services import blinding
from classifier.services.shared import audit
from classifier.services.site import accounts
from classifier.views.common import Request, for_reviewers, reporting_outcome
from classifier.views.forms import FirstAdminForm, OwnPasswordForm, SignInForm, TokenForm
from classifier.views.repeats import once


class SignIn(auth.LoginView):
    template_name = "accounts/login.html"
    form_class = SignInForm

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        provider = settings.OIDC_ISSUER and settings.OIDC_NAME
        return super().get_context_data(
            needs_first_admin=accounts.needs_first_admin(),
            has_admin=accounts.has_admin(),
            provider=provider,
            **kwargs,
        )

    def form_valid(self, form: Any) -> HttpResponse:
        audit.record(form.get_user(), Action.SIGNED_IN)
        return super().form_valid(form)

    def form_invalid(self, form: Any) -> HttpResponse:
        # An unknown username is not recorded, because it may be a password typed in the wrong field.
        known = User.objects.filter(username__in=User.objects.named(form.data.get("username", ""))[:1])
        audit.record(known.first(), Action.REFUSED_SIGN_IN, detail="By password")
        return super().form_invalid(form)


@login_not_required
def oidc(request: Request, provider_id: str, is_callback: bool = False) -> HttpResponse:
    if not settings.OIDC_ISSUER or provider_id != "sso":
        raise Http404
    from classifier.views import oidc_adapter  # allauth's models exist only once it is configured

    return oidc_adapter.step(request, provider_id, is_callback)


@login_not_required
@once
def setup(request: Request, token: str) -> HttpResponse:
    if not accounts.is_setup_token(token):
        raise Http404
    form = FirstAdminForm(request.POST or None)
    if form.is_valid():
        with reporting_outcome(request, "Your account is ready. Upload a chest X-ray to begin."):
            admin = accounts.add_first_admin(form.cleaned_data["username"], form.cleaned_data["password1"])
            login(request, admin, "django.contrib.auth.backends.ModelBackend")
            audit.record(admin, Action.SIGNED_IN)
        return redirect("home")
    return render(request, "accounts/setup.html", {"form": form})


@once
def password(request: Request) -> HttpResponse:
    if request.user.uses_single_sign_on:
        messages.info(request, "You use single sign-on, so you have no password in CXRweb to change.")
        return redirect("account")
    form = OwnPasswordForm(request.user, request.POST or None)
    if form.is_valid():
        accounts.set_password(request.user, request.user, form.cleaned_data["new_password1"])
        update_session_auth_hash(request, request.user)
        messages.success(request, "Your password has been changed.")
        return redirect("account")
    return render(request, "accounts/password.html", {"form": form})


@once
def account(request: Request) -> HttpResponse:
    form, new_token = TokenForm(request.user, request.POST or None), None
    if form.is_valid():
        form, new_token = TokenForm(request.user), accounts.create_token(request.user, **form.cleaned_data)
    tokens = ApiToken.objects.filter(user=request.user).order_by("-created")
    response = render(
        request, "accounts/account.html", {"form": form, "new_token": new_token, "tokens": tokens}
    )
    if new_token:  # the token is not stored in readable form, so it must be shown without a redirect
        response["Content-Location"] = request.path
    return response


@for_reviewers
@require_POST
def read_blind(request: Request) -> HttpResponse:
    blinding.set_reads_blind(request.user, request.POST.get("reads_blind") == "true")
    back = request.headers.get("Referer", "")
    return redirect(back if url_has_allowed_host_and_scheme(back, request.get_host()) else "home")


@require_POST
@once
def revoke_token(request: Request, digest: str) -> HttpResponse:
    accounts.revoke_token(get_object_or_404(ApiToken, user=request.user, digest=digest))
    messages.success(request, "The token has been revoked.")
    return redirect("account")
