"""Counts the references and scores that a draft's cohort has, so that gaps show before it is locked."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from more_itertools import chunked

from classifier.labels import UNCERTAIN
from classifier.models import Case, ModelVersion, Validation
from classifier.services import blinding
from classifier.services.metrics.results import results_of
from classifier.services.validations import plans, references

CASES_AT_ONCE = 5000


@dataclass(frozen=True)
class Readiness:
    references: dict[str, int]
    """The number of images with a reference, by finding. It is empty if the readers make the reference."""
    scores: dict[str, dict[str, int]]
    """The number of images with a score, by finding and then by model."""
    seen: dict[str, int]
    """The number of images that each reader or adjudicator could not read blind, by username."""

    def lacking_scores(
        self, versions: Iterable[ModelVersion], images: int
    ) -> list[tuple[ModelVersion, str, int]]:
        """Return each model that cannot run here and lacks scores, with the finding and its count."""
        return [
            (version, code, counts[version.name])
            for version in versions
            if not version.kind.scores_images
            for code, counts in self.scores.items()
            if counts.get(version.name, images) < images
        ]


def of(validation: Validation, drawn: plans.Draw) -> Readiness:
    people, versions = plans.people_of(validation), validation.versions.defer("manifest").order_by("pk")
    answered: Counter[str] = Counter()
    scored = {
        code: Counter({each.name: 0 for each in versions if code in each.findings})
        for code in validation.targets
    }
    everyone = people.everyone
    seen = Counter({user.username: 0 for user in everyone})
    for keys in chunked(drawn.cases, CASES_AT_ONCE):
        cases = Case.objects.filter(pk__in=keys)
        answered.update(
            code
            for answers in references.available(validation, cases).values()
            for code, answer in answers.items()
            if answer != UNCERTAIN
        )
        for code, counts in scored.items():
            for version in (each for each in versions if each.name in counts):
                counts[version.name] += (
                    results_of(version, code).join(cases).filter(chosen__isnull=False).count()
                )
        for user in everyone:
            seen[user.username] += blinding.seen_among(cases, user, validation.targets).count()
    return Readiness(
        {} if validation.by_readers else {code: answered[code] for code in validation.targets},
        {code: dict(counts) for code, counts in scored.items()},
        dict(seen),
    )
