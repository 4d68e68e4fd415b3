"""Sending sheets through the API, and reading back what they stored."""

from classifier.models import CaseFinding, Reference
from tests.support import records


def preview(person, sheet, **choices):
    data = sheet if isinstance(sheet, bytes) else sheet.encode()
    return person.post("/api/v1/label-imports/", {"file": records.file_of(data, "sheet"), **choices}).json()


def apply_preview(person, previewed):
    return person.post(f"/api/v1/label-imports/{previewed['id']}/apply/")


def apply(person, sheet, **choices):
    return apply_preview(person, preview(person, sheet, **choices)).json()


def effects(reply):
    return [row["effect"] for row in reply["rows"]]


def labels(*cases):
    return [records.fresh(case).confirmed_label for case in cases]


def findings(case):
    confirmed = CaseFinding.objects.filter(case=case).exclude(confirmed_label="")
    return dict(confirmed.values_list("finding", "confirmed_label"))


def imported(case):
    """Return a case's current imported answers by finding, with None for its label."""
    return dict(
        Reference.objects.current().filter(case=case, source="import").values_list("finding", "label")
    )


def form_of(page):
    return {field.name: field.value() or "" for field in page.context["form"]}
