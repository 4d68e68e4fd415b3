from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from classifier.labels import ABSENT, PRESENT
from classifier.models import LabelSheet
from classifier.services.labels import planning, sheet_import
from classifier.services.labels.planning import Effect
from classifier.services.shared.errors import Refusal
from classifier.sheets.label_sheets import Choices, Sheet, SheetRow
from classifier.sheets.score_sheets import ScoreSheet
from classifier.sheets.tables import BadTable
from classifier.views.common import Request, for_reviewers, page_of, reporting_outcome
from classifier.views.repeats import once
from classifier.views.score_forms import ScoreChoicesForm, ScoreSheetForm
from classifier.views.sheet_forms import ChoicesForm, SheetForm


@for_reviewers
def choose(request: Request) -> HttpResponse:
    form = SheetForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            table = sheet_import.label_table(form.cleaned_data["file"].read())
        except BadTable as error:
            form.add_error("file", str(error))
        else:
            return redirect(
                "label-preview", sheet_import.keep_for_preview(request.user, table, Choices()).uuid
            )
    return render(request, "labels/choose.html", {"form": form})


@for_reviewers
def choose_scores(request: Request) -> HttpResponse:
    form = ScoreSheetForm(
        request.POST or None,
        request.FILES or None,
        may_replace=request.user.is_admin,
        initial=request.GET.dict(),
    )
    if form.is_valid():
        try:
            model = form.model()
            table = model.table_of(form.cleaned_data["file"].read())
            stored = sheet_import.keep_for_preview(request.user, table, Choices(), model)
            return redirect("label-preview", stored.uuid)
        except (BadTable, Refusal) as error:
            form.add_error(None, str(error))
    return render(request, "labels/choose_scores.html", {"form": form})


@for_reviewers
@once
def preview(request: Request, uuid: UUID) -> HttpResponse:
    stored = get_object_or_404(LabelSheet.objects.of_labels(), uuid=uuid, user=request.user)
    sheet = sheet_import.sheet_of(stored)
    data = request.POST if "days" in request.POST else None
    form = ScoreChoicesForm(sheet, data) if isinstance(sheet, ScoreSheet) else ChoicesForm(sheet, data)
    if form.is_valid():
        sheet_import.choose(stored, form.choices(), form.model)
        if "previewed" not in request.POST or form.has_changed():
            if "previewed" in request.POST:
                messages.error(
                    request, "You had changed a choice, so nothing was imported yet. Check this preview."
                )
            return redirect("label-preview", uuid)
    if request.method == "POST" and not form.errors:
        with reporting_outcome(request):
            previewed = request.POST.get("previewed", "")
            planned = sheet_import.apply_stored(stored, sheet, previewed)
            messages.success(
                request, f"Rows imported: {sum(bool(row.writes) for row in planned)} of {len(planned)}."
            )
        return redirect("label-preview", uuid)
    planned = []
    with reporting_outcome(request):
        planned = sheet_import.preview_stored(stored, sheet)
    counts, effect = planning.tally(planned), request.GET.get("effect")
    shown = sorted(
        (row for row in planned if effect in (None, row.effect)),
        key=lambda row: list(Effect).index(row.effect),
    )
    page = page_of(request, shown, 100)
    context = {
        "sheet": sheet,
        "form": form,
        "counts": [(each, counts[each]) for each in Effect],
        "effect": effect,
        "to_write": sum(bool(row.writes) for row in planned),
        "digest": planning.digest(planned),
        "page": page,
        "rows": [(each, _findings_in_words(sheet, each.row)) for each in page],
        "has_findings": any(row.findings for row in sheet.rows),
    }
    return render(request, "labels/preview.html", context)


def _findings_in_words(sheet: Sheet, row: SheetRow) -> list[tuple[str, str]]:
    """Return the names of the row's findings that are present, and then of those that are absent."""
    names = {
        presence: [sheet.name_of(code) for code, answer in row.findings.items() if answer == presence]
        for presence in (PRESENT, ABSENT)
    }
    return [(presence, ", ".join(each)) for presence, each in names.items() if each]
