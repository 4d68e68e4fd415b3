"""Sending score sheets through the API, and reading back what they stored."""

from classifier.models import ModelVersion, Score
from tests.support import records


def fields(sheet, **given):
    data = sheet if isinstance(sheet, bytes) else sheet.encode()
    return {"file": records.file_of(data, "sheet"), "name": "Other", "target": "effusion"} | given


def preview(person, sheet, **given):
    return person.post("/api/v1/score-imports/", fields(sheet, **given))


def send(person, sheet, **given):
    previewed = preview(person, sheet, **given)
    assert previewed.status_code == 201, previewed.content
    return person.post(f"/api/v1/score-imports/{previewed.json()['id']}/apply/").json()


def stored(*names):
    scores = Score.objects.filter(version__name="Other").order_by("case", "finding")
    return list(scores.values_list(*names, flat=len(names) == 1))


def other():
    return ModelVersion.objects.get(name="Other")
