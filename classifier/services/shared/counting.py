"""Counts that stop early, so that a page costs the same on a site of any size."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

REACH = 2000
# For rows that are costly to find, such as the few cases on which a model and a report differ.
SHORT_REACH = 500


@dataclass(frozen=True)
class Count:
    number: int
    is_exact: bool = True

    def __str__(self) -> str:
        return f"{self.number:,}{'' if self.is_exact else '+'}"


def count(rows: QuerySet[Any], beyond: int = 0, is_costly: bool = False) -> Count:
    """Count the rows, exactly only up to the reach past the first `beyond`."""
    most = beyond + (SHORT_REACH if is_costly else REACH)
    found = rows.order_by().values("pk")[: most + 1].count()
    return Count(min(found, most), found <= most)
