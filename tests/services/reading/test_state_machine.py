"""Reviewers, imports and an admin act in random order, against a short model of the user guide's rules."""

from dataclasses import dataclass, field

import pytest
from django.db import transaction
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from classifier.models import Read
from tests.support import records

WHO, WHICH = st.integers(0, 2), st.integers(0, 1)
LABEL = st.sampled_from(["normal", "covid19"])


@dataclass
class ExpectedCase:
    required: int = 1
    imported: str = ""
    answers: dict = field(default_factory=dict)
    """Maps each reviewer to (label, note, is an adjudication, is blind), with the latest read last."""
    saw: set = field(default_factory=set)
    log: list = field(default_factory=list)

    @property
    def state(self):
        labels = [answer[0] for answer in self.answers.values()]
        if decided := [answer[0] for answer in self.answers.values() if answer[2]]:
            return decided[-1]
        if len(labels) >= self.required:
            return labels[-1] if self.required == 1 or len(set(labels)) == 1 else "disputed"
        return self.imported or "unconfirmed"

    @property
    def is_confirmed(self):
        return self.state not in ("disputed", "unconfirmed")

    def is_last(self, who):
        return list(self.answers)[-1:] == [who]

    def show_to(self, who):
        if self.is_confirmed or who in self.answers:
            self.saw.add(who)

    def answer(self, who, label, note, seen_as, required):
        """Apply an answer, and return whether it is accepted."""
        own, state = self.answers.get(who), self.state
        if own and own[0] == label and note in ("", own[1]) and (state == label or not self.is_confirmed):
            return True
        if seen_as != state and not self.is_last(who):
            return False
        if not self.answers:
            self.required = required
        if state == "disputed" and own and own[0] != label and who in self.saw:
            return False
        alone = self.required == 1 and self.answers.keys() <= {who} and not (own and own[2])
        overrules = self.is_confirmed and label != state and not alone
        adjudicates = (
            overrules
            or (state == "disputed" and not own)
            or bool(own and own[2] and own[0] == label == state)
        )
        if adjudicates and not note:
            return False
        self.answers.pop(who, None)
        self.answers[who] = (label, note, adjudicates, who not in self.saw)
        self.log.append((who, label, note, who not in self.saw))
        return True


@pytest.mark.slow
def test_reading_follows_the_rules(reviewer, colleague, admin):
    people = [reviewer, colleague, admin]
    numbers = {person.user.pk: number for number, person in enumerate(people)}

    class Department(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()
            self.cases, self.films = [records.scored(), records.scored()], [ExpectedCase(), ExpectedCase()]
            self.on_screen = {(who, which): "unconfirmed" for who in range(3) for which in range(2)}

        def teardown(self):
            transaction.savepoint_rollback(self.savepoint)

        @initialize(required=st.sampled_from([2, 1]))
        def start(self, required):
            self.set_reads(required)

        @rule(required=st.sampled_from([1, 2]))
        def set_reads(self, required):
            admin.post("/settings/", {"reads_required": required})
            self.required = required

        @rule(who=WHO, which=WHICH, label=LABEL, note=st.sampled_from(["", "A reason."]), fresh=st.booleans())
        def answer(self, who, which, label, note, fresh):
            film = self.films[which]
            before, others = film.state, film.answers.keys() - {who}
            seen_as = before if fresh else self.on_screen[who, which]
            url = f"/read/{self.cases[which].uuid}/answer/"
            error = people[who].post(url, {"label": label, "note": note, "state": seen_as}).json()["error"]
            assert film.answer(who, label, note, seen_as, self.required) == (not error), error
            if "since you opened" in error:
                film.show_to(who)
            if (
                before in ("normal", "covid19")
                and others
                and records.fresh(self.cases[which]).state != before
            ):
                assert note, "A colleague's label was overruled without a reason."
            self.on_screen[who, which] = film.state

        @rule(who=WHO, which=WHICH, label=LABEL)
        def answer_as_a_first_reader_would(self, who, which, label):
            self.answer(who, which, label, "", fresh=True)

        @rule(who=WHO, which=WHICH)
        def undo(self, who, which):
            film = self.films[which]
            error = people[who].post(f"/read/{self.cases[which].uuid}/undo/").json()["error"]
            if own := film.answers.get(who):
                stands = not film.is_last(who) or (who in film.saw and (own[3] or film.state == "disputed"))
                assert stands == bool(error), error
                if not stands:
                    del film.answers[who]

        @rule(who=WHO, which=WHICH)
        def reveal(self, who, which):
            people[who].post(f"/api/v1/cases/{self.cases[which].uuid}/reveal/")
            self.films[which].saw.add(who)

        @rule(who=WHO, which=WHICH)
        def open_case(self, who, which):
            film = self.films[which]
            shown = people[who].json(f"cases/{self.cases[which].uuid}/")
            film.show_to(who)
            assert bool(shown["prediction"]) == (who in film.saw)
            self.on_screen[who, which] = shown["state"]

        @rule(who=WHO)
        def open_metrics(self, who):
            people[who].json("metrics/")
            for film in self.films:
                film.show_to(who)

        @rule(who=WHO, which=WHICH, label=LABEL)
        def import_label(self, who, which, label):
            sheet = records.file_of(f"case_id,label\n{self.cases[which].uuid},{label}\n".encode())
            preview = people[who].post("/api/v1/label-imports/", {"file": sheet}).json()
            people[who].post(f"/api/v1/label-imports/{preview['id']}/apply/")
            for film in self.films:
                film.show_to(who)
            self.films[which].saw.add(who)  # They hold its label.
            if not self.films[which].answers:
                self.films[which].imported = label

        @invariant()
        def nothing_is_lost_or_misplaced(self):
            for case, film in zip(self.cases, self.films, strict=True):
                stored = Read.objects.filter(case=case)
                assert records.fresh(case).state == film.state
                assert [(numbers[r.reviewer_id], r.label, r.note, r.blind) for r in stored] == film.log
                assert {numbers[r.reviewer_id] for r in stored.current()} == film.answers.keys()

    options = settings(max_examples=25, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Department, settings=options)
