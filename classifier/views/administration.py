"""An admin's pages for users, the site's settings and the audit trail."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from classifier.models import AuditEvent, SiteSettings, User
from classifier.services.cases import retention
from classifier.services.reading import reads
from classifier.services.shared import audit
from classifier.services.site import accounts
from classifier.views.common import Request, for_admins, page_of, reporting_outcome
from classifier.views.forms import AuditFilterForm, NewUserForm, OthersPasswordForm, SettingsForm, UserForm
from classifier.views.repeats import once


@for_admins
@once
def users(request: Request) -> HttpResponse:
    form = NewUserForm(request.POST or None)
    if form.is_valid():
        given = form.cleaned_data
        with reporting_outcome(request, f"{given['username']} can now sign in."):
            accounts.add_user(request.user, given["username"], given["role"], given["password1"])
        return redirect("users")
    return render(request, "admin/users.html", {"form": form, "users": User.objects.all()})


@for_admins
@once
def user(request: Request, pk: int) -> HttpResponse:
    person = get_object_or_404(User, pk=pk)
    resetting = "new_password1" in request.POST
    form = UserForm(None if resetting else request.POST or None, instance=person)
    password_form = OthersPasswordForm(person, request.POST if resetting else None)
    if form.is_valid():
        with reporting_outcome(request, f"{person} has been updated."):
            accounts.change_user(request.user, person, **form.cleaned_data)
        return redirect("users" if person != request.user else "account")
    if password_form.is_valid():
        with reporting_outcome(request, f"{person} has a new password, and any lockout has been lifted."):
            accounts.set_password(request.user, person, password_form.cleaned_data["new_password1"])
            if person == request.user:
                update_session_auth_hash(request, person)
        return redirect("users")
    return render(
        request, "admin/user.html", {"person": person, "form": form, "password_form": password_form}
    )


@for_admins
def site_settings(request: Request) -> HttpResponse:
    form = SettingsForm(request.POST or None, instance=SiteSettings.load())
    if form.is_valid():
        reads.set_reads_required(request.user, form.cleaned_data["reads_required"])
        retention.set_period(request.user, form.cleaned_data["keep_originals_days"])
        messages.success(request, "The settings have been saved.")
        return redirect("settings")
    half_read = reads.half_read().count() if SiteSettings.load().reads_required == 1 else 0
    return render(request, "admin/settings.html", {"form": form, "half_read": half_read})


@for_admins
@require_POST
@once
def confirm_half_read(request: Request) -> HttpResponse:
    expected = request.POST.get("count", "")
    with reporting_outcome(request, f"Cases confirmed on their one read: {expected}."):
        reads.confirm_half_read(request.user, int(expected) if expected.isdecimal() else -1)
    return redirect("settings")


@for_admins
def audit_trail(request: Request) -> HttpResponse:
    form = AuditFilterForm(request.GET)
    events: QuerySet[AuditEvent] = AuditEvent.objects.none()
    if form.is_valid():
        events = audit.search(**form.cleaned_data)
    return render(request, "admin/audit.html", {"form": form, "page": page_of(request, events, 50)})
