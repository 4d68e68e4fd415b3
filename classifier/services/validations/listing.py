"""Lists a validation's cohort, showing whether each image is counted and the reason if it is not."""

from dataclasses import dataclass, field
from uuid import UUID

from classifier.models import User, Validation
from classifier.services import blinding
from classifier.services.metrics.cohort import Cohort
from classifier.services.shared.snapshot import snapshot
from classifier.services.validations import references


@dataclass(frozen=True)
class CohortEntry:
    case: UUID
    exclusion: str = ""
    removed: str = ""
    """A `RemovedCase.Cause`, if the case no longer exists."""
    standings: dict[str, str] = field(default_factory=dict)
    """For each finding, `counted` or one of `data.LEFT_OUT`."""


def cohort_of(validation: Validation, user: User) -> list[CohortEntry]:
    """List the cohort, starting with the excluded and removed images."""
    if blinding.is_blind_to(user, validation):
        raise blinding.Blinded(
            "You are reading some of this cohort blind, so it is not listed until you finish."
        )
    with snapshot():
        members = validation.members.values_list("case", "case__uuid", "exclusion")
        listed = {pk: CohortEntry(uuid, exclusion) for pk, uuid, exclusion in members}
        for code in validation.targets:
            cohort = Cohort(references.cases_of(validation), None, code, validation=validation)
            for pk, standing in cohort.cases.values_list("pk", cohort.reference_standing):
                listed[pk].standings[code] = standing
        removed = [CohortEntry(each.case, removed=each.cause) for each in validation.removed_members.all()]
    return sorted([*listed.values(), *removed], key=lambda each: (not each.exclusion, not each.removed))
