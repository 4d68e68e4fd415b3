import re

import pytest
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from classifier.models import AuditEvent
from classifier.services.site import accounts
from tests.support import records


def test_the_audit_page_filters_by_case_and_user(clinician, reviewer, admin):
    case, other = records.scored(by=clinician), records.scored(by=clinician)
    for _ in range(3):
        reviewer.get(case.get_absolute_url())
    reviewer.read(case, "normal")
    clinician.get(f"/api/v1/cases/{case.uuid}/original/")

    actions = AuditEvent.objects.filter(case=case.uuid).values_list("action", flat=True)
    assert list(actions) == ["downloaded", "read", "viewed", "uploaded"]
    page = admin.text("/audit/", {"case": str(case), "user": reviewer.user.pk})
    assert re.findall(r"<td>(Read|Viewed|Uploaded)</td>", page) == ["Read", "Viewed"]
    assert str(other) not in page


def test_the_audit_trail_cannot_be_rewritten(site):
    accounts.add_user(None, "ada", "reviewer", None)
    event = AuditEvent.objects.get()

    for rewrite in (event.save, event.delete, AuditEvent.objects.all().delete, AuditEvent.objects.update):
        with pytest.raises(TypeError):
            rewrite()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE classifier_auditevent SET detail = ''",
        "DELETE FROM classifier_auditevent",
        "UPDATE classifier_auditedcases SET ids = ''",
        "DELETE FROM classifier_auditedcases",
        "UPDATE classifier_prediction SET label = 'covid19'",
        "UPDATE classifier_overlay SET outline = '[]'",
    ],
)
def test_the_database_itself_refuses_edits(reviewer, statement):
    records.scored()
    reviewer.text("/api/v1/export/")

    with pytest.raises(IntegrityError, match="written once"), transaction.atomic():
        connection.cursor().execute(statement)


def test_an_export_records_its_cases_filters_and_count_beyond_their_erasure(reviewer, admin):
    inside, outside = records.scored(site="North"), records.scored(site="South")
    reviewer.text("/api/v1/export/", {"site": "North"})
    admin.delete(f"/api/v1/cases/{inside.uuid}/")

    pages = [admin.text("/audit/", {"case": str(case), "action": "exported"}) for case in (inside, outside)]

    assert ["1 case, pseudonymised. Filters: Site: North" in page for page in pages] == [True, False]


def test_the_trail_filters_by_date(admin):
    today = timezone.localdate(AuditEvent.objects.get(case=records.scored().uuid, action="uploaded").at)

    assert "<td>Uploaded" in admin.text("/audit/", {"date_from": today, "date_to": today})
    assert "<td>Uploaded" not in admin.text("/audit/", {"date_to": "2001-01-01"})
