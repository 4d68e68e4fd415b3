from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from classifier.models import LabelSheet
from classifier.services.labels import label_import
from classifier.services.labels.label_import import WRITING, Effect
from classifier.sheets.label_sheets import read_label_sheet
from classifier.sheets.tables import BadTable
from classifier.views.common import Request, for_reviewers, page_of
from classifier.views.forms import SheetForm


@for_reviewers
def choose(request: Request) -> HttpResponse:
    form = SheetForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            rows = read_label_sheet(form.cleaned_data["file"].read())
        except BadTable as error:
            form.add_error("file", str(error))
        else:
            return redirect("label-preview", label_import.keep_for_preview(request.user, rows).uuid)
    return render(request, "labels/choose.html", {"form": form})


@for_reviewers
def preview(request: Request, uuid: UUID) -> HttpResponse:
    rows = label_import.rows_of(get_object_or_404(LabelSheet, uuid=uuid, user=request.user))
    if request.method == "POST":
        written = sum(row.effect in WRITING for row in label_import.apply(request.user, rows))
        messages.success(request, f"Rows imported: {written} of {len(rows)}.")
        return redirect("label-preview", uuid)
    planned = label_import.preview(request.user, rows)
    counts, effect = label_import.tally(planned), request.GET.get("effect")
    context = {
        "counts": [(each, counts[each]) for each in Effect],
        "effect": effect,
        "to_write": sum(counts[each] for each in WRITING),
        "page": page_of(request, [row for row in planned if effect in (None, row.effect)], 100),
    }
    return render(request, "labels/preview.html", context)
