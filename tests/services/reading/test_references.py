"""Seeded sequences of imports, which are confirmed in bulk without `references.settle`."""

import random

import pytest

from classifier.labels import LABELS, cannot_all_hold
from classifier.services.reading import references
from classifier.services.shared.locks import case_lock
from tests.support import records

QUESTIONS = {
    None: [*LABELS, "other_finding", "unreadable"],
    **{code: ["present", "absent"] for code in ("pneumonia", "covid19", "effusion")},
}


def summary(case):
    case = records.fresh(case)
    findings = case.findings.order_by("finding").values_list("finding", "confirmed_label", "confirmed_since")
    return case.confirmed_label, case.confirmed_by, case.confirmed_since, list(findings)


@pytest.mark.parametrize("seed", range(3))
def test_the_latest_import_holds_and_nothing_that_is_kept_contradicts_it(site, seed):
    dice, case = random.Random(seed), records.scored()
    for _ in range(25):
        finding = dice.choice(list(QUESTIONS))
        answer = dice.choice(QUESTIONS[finding])
        references.import_reference(None, case, "import", answer, finding)

        kept, in_bulk = dict(case.references.current().values_list("finding", "label")), summary(case)
        assert kept[finding] == answer
        assert not cannot_all_hold(kept)
        with case_lock():
            references.settle(records.fresh(case))
        assert summary(case) == in_bulk
