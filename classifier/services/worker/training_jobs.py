"""Asking for the active version to be tuned on the site's confirmed cases."""

from django.db import IntegrityError, transaction

from classifier.models import Action, CaseQuerySet, ModelVersion, TrainingJob, User
from classifier.services import blinding
from classifier.services.metrics import comparison
from classifier.services.shared import audit, wakeups
from classifier.services.shared.errors import Refusal
from classifier.training.sufficiency import shortfall

MOST_FILMS = 5000
FEWEST_HELD_OUT = 10


def training_cases() -> CaseQuerySet:
    return comparison.labelled().held_out(False)


def what_is_missing(user: User | None = None) -> str:
    """Why training cannot start yet, or an empty string. Without the labels that are hidden from `user`."""
    films = (
        training_cases()
        .filter(blinding.is_not_hidden(user))
        .order_by("-pk")
        .values_list("confirmed_label", "patient_key")
    )
    if missing := shortfall(list(films[:MOST_FILMS])):
        return missing
    judging = comparison.labelled().filter(blinding.is_not_hidden(user)).held_out()
    held_out = list(judging.values_list("confirmed_label", flat=True)[:MOST_FILMS])
    if len(held_out) < FEWEST_HELD_OUT or len(set(held_out)) < 2:
        return (
            f"A candidate is judged on the held-out fifth of patients, which needs {FEWEST_HELD_OUT} "
            f"confirmed cases of at least two classes. It has {len(held_out)}. Confirm more patients."
        )
    return ""


def start(user: User) -> TrainingJob:
    if missing := what_is_missing(user):
        raise Refusal(missing)
    try:
        with transaction.atomic():
            job = TrainingJob.objects.create(user=user, parent=ModelVersion.objects.get(active=True).base)
            audit.record(user, Action.CHANGED_MODEL, detail="Started training", version=job.parent)
    except IntegrityError:
        raise Refusal("Training is already under way.") from None
    wakeups.wake(wakeups.TRAINING)
    return job
