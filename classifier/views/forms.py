from datetime import timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.contrib.auth.forms import (
    AuthenticationForm,
    BaseUserCreationForm,
    PasswordChangeForm,
    SetPasswordForm,
)

from classifier.labels import COVID19, PNEUMONIA
from classifier.models import Action, Case, Finding, Label, Report, Scope, SiteSettings, User
from classifier.models.originals import is_short_id
from classifier.models.patients import FACT_LENGTH
from classifier.models.reading import NOTE_LENGTH
from classifier.services.shared.errors import Refusal
from classifier.services.site import accounts

ROLE_HELP = (
    "A clinician uploads and sees their own cases. A reviewer also sees and reads all cases and has the "
    "dashboard. An admin also manages users and models."
)


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "The username or password is wrong.",
    }


class PasswordAdvice(forms.BaseForm):
    """Replaces Django's list of password rules with one line of help text."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            if name.endswith(("password1", "password2")):
                field.help_text = (
                    "At least 10 characters, and not a common password." if name[-1] == "1" else ""
                )


class OwnPasswordForm(PasswordAdvice, PasswordChangeForm):
    pass


class OthersPasswordForm(PasswordAdvice, SetPasswordForm):
    pass


class FirstAdminForm(PasswordAdvice, BaseUserCreationForm):
    class Meta:
        model = User
        fields = ["username"]

    def clean_username(self) -> str:
        if User.objects.named(self.cleaned_data["username"]):
            raise forms.ValidationError("That username is taken.")
        return self.cleaned_data["username"]


class NewUserForm(FirstAdminForm):
    class Meta:
        model = User
        fields = ["username", "role"]
        help_texts = {"role": ROLE_HELP}


class UserForm(forms.ModelForm):
    class Meta:
        model = User
        fields = ["role", "is_active"]
        help_texts = {
            "role": ROLE_HELP,
            "is_active": "Deactivating a user signs them out and revokes their tokens.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.uses_single_sign_on:
            self.fields["role"].disabled = True
            self.fields["role"].help_text = "This role is set from the user's groups each time they sign in."


class TokenForm(forms.Form):
    name = forms.CharField(max_length=80, label="Token name")
    scope = forms.TypedChoiceField(
        label="Permissions", choices=Scope.choices, required=False, empty_value=Scope.ALL
    )
    lifetime = forms.TypedChoiceField(
        label="Expires",
        choices=[("90", "In 90 days"), ("30", "In 30 days"), ("365", "In a year"), ("never", "Never")],
        coerce=lambda days: None if days == "never" else timedelta(days=int(days)),
        empty_value=timedelta(days=90),  # type: ignore[arg-type]
        required=False,
    )

    def __init__(self, user: User, data: Any = None) -> None:
        super().__init__(data)
        self.fields["scope"].choices = [(each.value, each.label) for each in accounts.scopes_for(user)]  # type: ignore[attr-defined]


class SettingsForm(forms.ModelForm):
    class Meta:
        model = SiteSettings
        fields = ["reads_required", "keep_originals_days"]
        labels = {"reads_required": "Reads required per case"}
        help_texts = {
            "reads_required": "If two reads are required, a label is confirmed when both reviewers agree, "
            "and a third reviewer decides if they do not. A change applies only to unread cases.",
            "keep_originals_days": "After this many days, the original files (with their DICOM tags) and the "
            "text of radiology reports are permanently removed. Images, results and labels are kept. "
            "Leave this empty to keep everything.",
        }


class ReadForm(forms.Form):
    label = forms.ChoiceField(choices=Label.choices)
    note = forms.CharField(max_length=NOTE_LENGTH, required=False)
    state = forms.CharField(required=False)
    # The findings that the page showed. Any other finding stays unknown, even if the site now asks about it.
    asked = forms.ModelMultipleChoiceField(Finding.objects.all(), required=False)
    marked = forms.ModelMultipleChoiceField(Finding.objects.all(), required=False)

    def answer(self) -> dict[str, Any]:
        """Return the keyword arguments that record this read, or raise `Refusal`."""
        if not self.is_valid():
            raise Refusal(f"Choose one of the answers, with a note of up to {NOTE_LENGTH:,} characters.")
        given = dict(self.cleaned_data)
        asked, marked = given.pop("asked"), given.pop("marked")
        return given | {"findings": {each.code: each in marked for each in (*asked, *marked)}}


class CorrectionForm(forms.Form):
    patient_id = forms.CharField(max_length=FACT_LENGTH, required=False, show_hidden_initial=True)
    accession = forms.CharField(max_length=FACT_LENGTH, required=False, show_hidden_initial=True)
    site = forms.CharField(max_length=FACT_LENGTH, required=False, show_hidden_initial=True)


class ShortIdField(forms.CharField):
    """A case id, either in full or in the short form that pages show."""

    def validate(self, value: str) -> None:
        super().validate(value)
        if value and not is_short_id(value):
            raise forms.ValidationError("Enter a case id, such as 3fa85f64.")


class MergeForm(forms.Form):
    other = ShortIdField(label="Id of one of their cases")

    def clean_other(self) -> Case:
        found = list(Case.objects.with_short_id(self.cleaned_data["other"])[:2])
        if len(found) != 1:
            raise forms.ValidationError(
                "Several case ids start with these characters. Give more of the id."
                if found
                else "No case has this id."
            )
        return found[0]


class CaseIdsField(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[UUID | None]:
        return [forms.UUIDField().clean(each) for each in value or []]


class ChosenCasesForm(forms.Form):
    cases = CaseIdsField(required=False)


class SearchForm(forms.Form):
    text = forms.CharField(max_length=200, required=False)


class ReportForm(forms.ModelForm):
    class Meta:
        model = Report
        fields = ["title"]


class OperatingPointForm(forms.Form):
    threshold = forms.FloatField(
        min_value=0, max_value=100, widget=forms.NumberInput({"type": "range", "step": "0.1"})
    )
    prevalence = forms.FloatField(min_value=0, max_value=100)


class PercentField(forms.FloatField):
    """A field that accepts a percentage and cleans it to a fraction between 0 and 1."""

    def __init__(self, **options: Any) -> None:
        options = {"min_value": 0.1, "max_value": 99.9} | options
        super().__init__(**options)

    def clean(self, value: Any) -> float | None:
        percent = super().clean(value)
        return None if percent is None else round(percent / 100, 8)


class NewOperatingPointForm(forms.Form):
    target = forms.ChoiceField(choices=[(PNEUMONIA, "Any pneumonia"), (COVID19, "COVID-19")])
    metric = forms.ChoiceField(
        label="Aim for", choices=[("sensitivity", "Sensitivity"), ("specificity", "Specificity")]
    )
    wanted = PercentField(label="Wanted value, %", initial=90, min_value=50)
    prevalence = PercentField(label="Your prevalence, %")


class ReasonForm(forms.Form):
    reason = forms.CharField(
        max_length=500, help_text="The reason is printed in reports, so do not identify a patient."
    )


class AuditFilterForm(forms.Form):
    case = ShortIdField(required=False, label="Case id")
    user = forms.ModelChoiceField(User.objects.all(), required=False, empty_label="Anyone")
    action = forms.ChoiceField(choices=[("", "Any"), *Action.choices], required=False)
    date_from = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    date_to = forms.DateField(required=False, label="To", widget=forms.DateInput({"type": "date"}))
