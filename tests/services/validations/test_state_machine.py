"""One case in two validations and in routine reading, with everyone acting in random order."""

from dataclasses import dataclass, field

import pytest
from django.db import transaction
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from classifier.models import Read
from tests.support import records
from tests.support.validations import answer, call, started

WHO, WHICH, LABEL = st.integers(0, 2), st.integers(0, 1), st.sampled_from(["normal", "covid19"])
# The adjudicator of each validation. The other two users are its readers.
ADJUDICATOR = (2, 0)


@dataclass
class Study:
    row: object
    adjudicator: int
    saw: set
    blind: set = field(default_factory=lambda: {0, 1, 2})
    answers: dict = field(default_factory=dict)
    log: list = field(default_factory=list)

    @property
    def reads(self):
        return [label for who, label in self.answers.items() if who != self.adjudicator]

    @property
    def label(self):
        agreed = self.reads[0] if len(self.reads) == 2 and len(set(self.reads)) == 1 else ""
        return self.answers.get(self.adjudicator, agreed)

    def has_task(self, who):
        return who != self.adjudicator or len(set(self.reads)) == 2


@pytest.mark.slow
def test_validations_follow_the_rules_and_leave_routine_reading_alone(reviewer, colleague, admin):
    people = [reviewer, colleague, admin]
    numbers = {person.user.pk: number for number, person in enumerate(people)}

    class Department(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()
            self.case, self.studies, self.saw, self.routine = records.scored("covid19"), {}, set(), []

        def teardown(self):
            transaction.savepoint_rollback(self.savepoint)

        def is_hidden_from(self, who):
            return any(who in study.blind for study in self.studies.values())

        def has_seen(self, who):
            return who in self.saw or any(who in study.saw for study in self.studies.values())

        def study(self, which):
            """Return the chosen validation, starting it on first use."""
            if which not in self.studies:
                readers = [person for who, person in enumerate(people) if who != ADJUDICATOR[which]]
                row = started(admin, readers, [people[ADJUDICATOR[which]]])
                self.studies[which] = Study(row, ADJUDICATOR[which], set(filter(self.has_seen, range(3))))
            return self.studies[which]

        @rule(who=WHO, which=WHICH, label=LABEL, note=st.sampled_from(["A reason.", ""]))
        def answer(self, who, which, label, note):
            study = self.study(which)
            allowed = who in study.blind and study.has_task(who)
            is_new = allowed and who not in study.answers and bool(note or who != study.adjudicator)
            is_taken = is_new or (allowed and study.answers.get(who) == label)
            answer(people[who], study.row, self.case, label, note=note, status=[204 if is_taken else 409])
            if is_new:
                study.answers[who] = label
                study.log.append((who, label, who not in study.saw))
                for other in self.studies.values():  # An adjudicator has weighed their colleagues' reads.
                    other.saw |= {who} if other is not study and who == study.adjudicator else set()

        @rule(which=WHICH)
        def disagree(self, which):
            for who, label in zip(
                sorted({0, 1, 2} - {ADJUDICATOR[which]}), ("normal", "covid19"), strict=True
            ):
                self.answer(who, which, label, "")

        @rule(who=WHO, which=WHICH)
        def open_the_room(self, who, which):
            study = self.study(which)
            tasks = people[who].json(f"validations/{study.row.pk}/tasks/")
            is_due = who in study.blind and study.has_task(who) and who not in study.answers
            assert len(tasks) == is_due
            if is_due and who == study.adjudicator:
                assert [read["label"] for read in tasks[0]["reads"]] == ["covid19", "normal"]
                for other in self.studies.values():
                    other.saw |= {who} if other is not study else set()

        @rule(who=WHO, which=WHICH)
        def undo(self, who, which):
            study = self.study(which)
            allowed = who in study.blind and study.has_task(who)
            call(people[who], study.row, "undo", [204 if allowed else 409], case=str(self.case.uuid))
            if allowed and study.answers.pop(who, None):
                study.answers.pop(study.adjudicator, None)

        @rule(who=WHO, which=WHICH)
        def finish(self, who, which):
            study = self.study(which)
            is_done = bool(study.label) if who == study.adjudicator else who in study.answers
            assert call(people[who], study.row, "finish") == {"finished": is_done}
            study.blind -= {who} if is_done else set()

        @rule(who=WHO)
        def reveal(self, who):
            reply = people[who].post(f"/api/v1/cases/{self.case.uuid}/reveal/")
            assert reply.status_code == (403 if self.is_hidden_from(who) else 200)
            self.saw |= set() if self.is_hidden_from(who) else {who}

        @rule(who=WHO)
        def read_routinely(self, who):
            assert people[who].read(self.case, "pneumonia").status_code == (
                403 if self.is_hidden_from(who) else 201
            )
            if not self.is_hidden_from(who):
                self.saw.add(who)
                self.routine += [who] * (who not in self.routine)

        @invariant()
        def nothing_is_lost_or_misplaced(self):
            for study in self.studies.values():
                # A new dispute makes an adjudicator who had finished blind again.
                if len(set(study.reads)) == 2 and not study.label and study.adjudicator not in study.blind:
                    study.saw |= set(filter(self.has_seen, [study.adjudicator]))
                    study.blind.add(study.adjudicator)
                member = study.row.members.get()
                stored = member.reads.select_related("participant")
                assert member.reference.get("pneumonia", "") == study.label
                assert [
                    (numbers[read.participant.user_id], read.label, read.blind) for read in stored
                ] == study.log
                assert {numbers[each.user_id] for each in study.row.participants.blind()} == study.blind
            assert [numbers[read.reviewer_id] for read in Read.objects.all()] == self.routine
            assert records.fresh(self.case).confirmed_label == ("pneumonia" if self.routine else "")

    options = settings(max_examples=20, stateful_step_count=20, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Department, settings=options)
