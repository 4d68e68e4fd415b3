"""A large site reads the start of a list that is sorted by result from an index. The order is the same."""

import random
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from classifier.filters import leaders
from classifier.labels import LABELS
from classifier.models import Case, ModelVersion, Prediction, SiteSettings
from classifier.services import blinding
from tests.support import records

CASES = 60


@pytest.fixture
def ranked(clinician):
    """Create cases with tied and extreme results from two versions, in a mix of statuses and owners."""
    dice, versions = random.Random(0), [records.version("first"), records.version("second")]
    ModelVersion.objects.update(activated_at=timezone.now())
    for number in range(CASES):
        case = records.queued(clinician if number % 3 else None)
        results = []
        for version in versions:
            weights = [dice.choice([0.001, 0.5, 1, 1, 20, 20]) for _ in LABELS]
            shares = {f"p_{label}": w / sum(weights) for label, w in zip(LABELS, weights, strict=True)}
            results.append(records.predict(case, dice.choices(LABELS, weights)[0], by=version, **shares))
        shown = {"status": "scored", "result": dice.choice(results)} if number % 10 else {"status": "held"}
        confirmed = {"confirmed_label": "normal", "confirmed_by": "read", "confirmed_since": timezone.now()}
        Case.objects.filter(pk=case.pk).update(**shown, **(confirmed if number % 2 else {}))


def everything_listed(person, query):
    """Return the API's pages, the first page's rows, and the neighbours that some cases' pages link to."""
    pages = [person.json(f"cases/?{query}&page_size=4&page={page}") for page in range(1, 5)]
    ids = [case["id"] for page in pages for case in page["results"]]
    rows = re.findall(r'id="row-([\w-]+)', person.text(f"/cases/?{query}"))
    neighbours = [person.get(f"/cases/{each}/?{query}").context for each in ids[::3]]
    return pages[0]["count"], ids, rows, [(each["previous"], each["next"]) for each in neighbours]


@pytest.mark.slow
@pytest.mark.parametrize("order", ["triage", "confidence"])
@pytest.mark.parametrize(
    ("role", "filters"),
    [("admin", ""), ("admin", "&version=second"), ("reviewer", ""), ("clinician", "&confirmed_label=none")],
)
def test_the_shortcut_changes_no_page(ranked, request, monkeypatch, order, role, filters):
    person, query = request.getfixturevalue(role), f"order={order}{filters}"
    sorted_in_full = everything_listed(person, query)

    for reach in (3, 14, 45):
        monkeypatch.setattr(leaders, "REACH", reach)
        assert everything_listed(person, query) == sorted_in_full


@pytest.mark.slow
@pytest.mark.parametrize("opened", [0, 3, 4, 20])
def test_a_blind_reviewers_triage_is_the_same_when_read_in_two_parts(ranked, reviewer, monkeypatch, opened):
    SiteSettings.objects.update(reads_required=2)
    chosen = list(Case.objects.unconfirmed().order_by("-pk")[:opened])
    blinding.expose(reviewer.user, chosen[1:])
    for case in chosen[:1]:
        assert reviewer.post(f"/api/v1/cases/{case.uuid}/reads/", {"label": "normal"}).status_code == 201
        assert case in Case.objects.unconfirmed()
    query = "order=triage&confirmed_label=none"
    with CaptureQueriesContext(connection) as queries:
        reviewer.json(f"cases/?{query}")
    assert any('ORDER BY "classifier_case"."id" ASC LIMIT' in each["sql"] for each in queries)
    in_two_parts = everything_listed(reviewer, query)

    monkeypatch.setattr(leaders, "MOST_RANKED", 2)
    assert everything_listed(reviewer, query) == in_two_parts
    monkeypatch.setattr(blinding, "few_unconfirmed_that_may_be_open", lambda *_: None)

    assert everything_listed(reviewer, query) == in_two_parts
    _, ids, rows, neighbours = in_two_parts
    assert {str(case.uuid) for case in chosen} == set(rows[: len(chosen)])
    around = [(rows[at - 1] if at else None, rows[at + 1]) for at in range(0, len(ids), 3)]
    assert [tuple(each and str(each.uuid) for each in pair) for pair in neighbours] == around


@pytest.mark.parametrize("order", ["triage", "confidence"])
def test_a_page_among_the_leaders_does_not_sort_the_whole_list(ranked, admin, monkeypatch, order):
    monkeypatch.setattr(leaders, "REACH", Prediction.objects.count() // 5)

    with CaptureQueriesContext(connection) as queries:
        admin.json(f"cases/?order={order}&page_size=3")

    sorts = [each["sql"] for each in queries if '"rank"' in each["sql"] and "ORDER BY" in each["sql"]]
    assert ['"classifier_case"."id" IN (' in sql for sql in sorts] == [True]
