"""Validations, planned and read through the API."""

from django.utils import timezone

from classifier.models import Validation
from tests.support import records

JSON = "application/json"


def call(person, validation, step, status=(200, 201, 204), **given):
    reply = person.post(f"/api/v1/validations/{validation.pk}/{step}/", given, JSON)
    assert reply.status_code in status, reply.content
    return reply.json() if reply.content else None


def plan(lead, readers=(), adjudicators=(), **given):
    people = {"readers": readers, "adjudicators": adjudicators}
    names = {role: [each.user.username for each in listed] for role, listed in people.items()}
    defaults = {
        "name": "Study",
        "versions": [records.version().name],
        "reads_required": min(2, len(readers)) or 1,
    }
    return lead.post("/api/v1/validations/", defaults | names | given, JSON)


def started(lead, *people, **given):
    reply = plan(lead, *people, **given)
    assert reply.status_code == 201, reply.content
    call(lead, validation := Validation.objects.get(pk=reply.json()["id"]), "start")
    validation.refresh_from_db()
    return validation


def answer(person, validation, case, label="", **given):
    return call(person, validation, "reads", case=str(case.uuid), label=label, **given)


def export(person, validation):
    reply = person.get(f"/api/v1/validations/{validation.pk}/export/")
    assert reply.status_code == 200
    return reply.getvalue()


def finished_by(person):
    """Return a validation that this person has finished reading. It has no cases, so it hides none."""
    flow = dict.fromkeys(("selected", "not_scored", "repeats", "not_sampled", "cohort"), 0)
    locked = {"flow": flow, "plan": [], "sizes": [], "checksum": "", "cohort_checksum": ""}
    validation = Validation.objects.create(
        name="Study", lead=person.user, started_at=timezone.now(), locked=locked
    )
    validation.participants.create(user=person.user, number=1, reads=True, finished_at=timezone.now())
    return validation
