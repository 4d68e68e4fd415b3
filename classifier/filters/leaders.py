"""Speeds up the first pages of a case list that is sorted by result, by not sorting every case.

The "leaders" are the cases whose rank is above a cut-off. They come before all other cases, and an index
finds them quickly. A page that contains only leaders is read from the leaders alone. Any other page is read
from the whole list, so the shortcut never changes the order.

A reviewer who reads blind may see few results, so most cases in their triage list have no rank. That list is
read in two parts: the cases that have a rank, and then the others in order of arrival.
"""

from collections.abc import Callable
from dataclasses import dataclass

from django.db.models import Q

from classifier.models import AnnotatedCases, Case, ModelVersion, Prediction

# How many of each version's most extreme results are above the cut-off.
REACH = 5000
# The most by which the sum of the three class probabilities can differ from 1.
ROUNDING = 1e-5
# The rank of a case that has no result, or one that the user may not see.
UNRANKED = -1.0
# A list with more ranked cases than this is not read in two parts.
MOST_RANKED = 10_000


def leading(order: str, version: ModelVersion | None) -> Q | None:
    """Return a condition for the cases whose `rank` is above the cut-off, or None if there is no shortcut.

    The rank is `Results.urgency` or `Results.confidence`. It comes from the results of `version`, or from
    each case's displayed result if `version` is None.
    """
    if version and not version.kind.can_be_active:
        return None
    once_active = ModelVersion.objects.filter(Q(active=True) | Q(activated_at__isnull=False))
    versions = [version.pk] if version else list(once_active.values_list("pk", flat=True))
    if not (lowest := _at_reach(versions, "p_normal")):
        return None
    if order == "triage":
        least = 2 - min(lowest)
        ranges = [Q(p_normal__lte=min(lowest) + ROUNDING)]
    else:
        least = max(1 - min(lowest), *_at_reach(versions, "-p_normal"), 0)
        ranges = [Q(p_normal__lte=1 - least + ROUNDING), Q(p_normal__gte=least)]
    first, *others = (Prediction.objects.filter(each, version__in=versions).values("case") for each in ranges)
    return Q(pk__in=first.union(*others), rank__gte=least)


def _at_reach(versions: list[int], order: str) -> list[float]:
    """Return each version's `p_normal` at position `REACH` in this order, if it has that many results."""
    in_order = Prediction.objects.order_by(order).values_list("p_normal", flat=True)
    return [value for version in versions for value in in_order.filter(version=version)[REACH : REACH + 1]]


@dataclass(frozen=True)
class LeadersFirst:
    """A sorted list of cases that a paginator can count and slice."""

    cases: AnnotatedCases
    leading: Q | None
    find_ranked: Callable[[], Q | None]
    """Returns a condition that includes every ranked case, or None unless there are known to be few."""

    def count(self) -> int:
        return self.cases.count()

    def order_by(self) -> AnnotatedCases:
        return self.cases.order_by()

    def __getitem__(self, rows: slice) -> list[Case]:
        size = rows.stop - rows.start
        if self.leading and len(found := list(self.cases.filter(self.leading)[rows])) == size:
            return found
        if not (ranked := self.find_ranked()):
            return list(self.cases[rows])
        first_part = self.cases.filter(ranked, rank__gt=UNRANKED)
        if len(found := list(first_part[rows])) == size:
            return found
        ahead = rows.start + len(found) if found else first_part[: rows.start].count()
        # Take everything outside the first part, so that a case is still listed if its result became visible
        # to the user a moment ago.
        second_part = self.cases.filter(~ranked | Q(rank=UNRANKED)).order_by("pk")
        return [*found, *second_part[max(0, rows.start - ahead) : rows.stop - ahead]]
