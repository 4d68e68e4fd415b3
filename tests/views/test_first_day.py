"""What a newcomer meets: the checklist, the menu, triage and the earlier X-ray beside a case."""

import datetime
import html
import re

from classifier.models import Case, Exposure
from tests.support import records


def steps_left(person):
    checklist = re.search(r'class="card checklist.*?</section>', person.text("/upload/"), re.DOTALL)
    return checklist and re.findall(r'<a href="[^"]+">([^<]+)', checklist[0])


def test_the_checklist_follows_the_sites_own_work_and_can_be_hidden(admin, reviewer):
    records.scored(confirmed="normal")
    Case.objects.update(is_sample=True)
    assert len(steps_left(admin)) == 4
    case = records.scored()
    assert steps_left(admin)[0] == "Confirm a label"
    admin.read(case, "normal")
    assert steps_left(admin) == ["Connect the PACS", "Import radiology reports"]
    assert steps_left(reviewer) is None

    admin.post("/checklist/hide/")

    assert steps_left(admin) is None


def test_triage_lists_only_cases_that_someone_can_act_on(clinician):
    link = html.unescape(re.findall(r'href="(/cases/\?order=triage[^"]+)', clinician.text("/upload/"))[0])
    assert "Nothing is waiting" in clinician.text(link)
    scored, waiting, failed, conflicting, held, refused = (
        records.scored(by=clinician),
        *(records.queued(clinician) for _ in range(5)),
    )
    records.scored(by=clinician, confirmed="normal")
    for case, status in ((failed, "failed"), (conflicting, "held"), (held, "held"), (refused, "refused")):
        Case.objects.filter(pk=case.pk).update(status=status)
    Case.objects.filter(pk=conflicting.pk).update(conflicts_with=scored)

    assert list(clinician.get(link).context["page"]) == [scored, waiting, failed, conflicting]


def test_an_earlier_result_is_shown_only_where_the_user_may_see_it(clinician, reviewer):
    earlier, case = records.scored("covid19", by=clinician), records.scored(by=clinician)
    Case.objects.update(patient_key=case.patient_key, width=100, height=100)
    Case.objects.filter(pk=earlier.pk).update(date=datetime.date(2020, 5, 1))

    def caption(person):
        return person.get(case.get_absolute_url()).context["companions"][0]["caption"]

    assert caption(clinician) == "1 May 2020 · Model: COVID-19"
    reviewer.read(case, "normal")
    assert caption(reviewer) == "1 May 2020"
    assert not Exposure.objects.filter(user=reviewer.user, case=earlier).exists()

    reviewer.post("/account/read-blind/", {"reads_blind": "false"})
    assert caption(reviewer) == "1 May 2020 · Model: COVID-19"
    reviewer.post("/account/read-blind/", {"reads_blind": "true"})
    assert not reviewer.read(earlier, "covid19").json()["blind"]
