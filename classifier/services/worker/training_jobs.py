"""Checks whether a site has enough labels to fine-tune the active version, and queues the training job."""

from dataclasses import dataclass

from django.db import IntegrityError, transaction

from classifier.labels import PRESENT, right_result
from classifier.models import Action, ModelVersion, TrainingJob, User
from classifier.services.shared import audit, wakeups
from classifier.services.shared.errors import Refusal
from classifier.services.worker import training_cases
from classifier.training.sufficiency import report_shortfall, shortfall

FEWEST_HELD_OUT = 10


@dataclass(frozen=True)
class Readiness:
    """Messages for the user about what each set of cases lacks. An empty string means that it has enough."""

    confirmed_missing: str
    reports_missing: str
    held_out_missing: str
    report_labels: int
    """The number of report labels to be used. It is zero if there are too few, to protect blinding."""

    def missing(self, use_reports: bool) -> str:
        """Return why this kind of training cannot start, or an empty string."""
        return (self.reports_missing if use_reports else self.confirmed_missing) or self.held_out_missing

    @property
    def can_start(self) -> bool:
        return not (self.missing(use_reports=False) and self.missing(use_reports=True))


def readiness(user: User | None = None) -> Readiness:
    """Return what training lacks, leaving out the cases that are hidden from `user`."""
    confirmed = training_cases.confirmed(user).values_list("confirmed_label", "patient_key")
    answers = training_cases.reported(user).values_list("answer", "patient_key")
    reported = [(answer == PRESENT, patient) for answer, patient in answers]
    reports_missing = report_shortfall(reported)
    return Readiness(
        confirmed_missing=shortfall(list(confirmed)),
        reports_missing=reports_missing,
        held_out_missing=_held_out_shortfall(user),
        report_labels=0 if reports_missing else len(reported),
    )


def _held_out_shortfall(user: User | None) -> str:
    labels = list(training_cases.held_out(user).values_list("confirmed_label", flat=True))
    if len(labels) >= FEWEST_HELD_OUT and len(set(map(right_result, labels))) > 1:
        return ""
    one_class = ", all of one class" if len(labels) >= FEWEST_HELD_OUT else ""
    return (
        "A candidate model is evaluated on the held-out fifth of patients, which needs "
        f"{FEWEST_HELD_OUT} confirmed cases of at least two classes. It has {len(labels)}{one_class}. "
        "Report labels do not count towards this, so confirm more cases in the reading room or import "
        "their labels."
    )


def start(user: User, use_reports: bool = False) -> TrainingJob:
    """Queue a training job, or raise `Refusal` with a message that says what is missing."""
    if missing := readiness(user).missing(use_reports):
        raise Refusal(missing)
    detail = "Started training with report labels" if use_reports else "Started training"
    try:
        with transaction.atomic():
            parent = ModelVersion.objects.get(active=True)
            job = TrainingJob.objects.create(user=user, parent=parent, use_reports=use_reports)
            audit.record(user, Action.CHANGED_MODEL, detail=detail, version=parent)
    except IntegrityError:
        raise Refusal("Training is already under way.") from None
    wakeups.wake(wakeups.TRAINING)
    return job
