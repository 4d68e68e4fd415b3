"""Row counts that stop at a limit, so that a page loads as quickly on a large site as on a small one."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

REACH = 2000
# A lower limit for rows that are slow to find, such as the few cases where a model and a report disagree.
SHORT_REACH = 500


@dataclass(frozen=True)
class Count:
    number: int
    is_exact: bool = True

    def __str__(self) -> str:
        return f"{self.number:,}{'' if self.is_exact else '+'}"


def count(rows: QuerySet[Any], beyond: int = 0, is_costly: bool = False) -> Count:
    """Count the rows, stopping at `beyond` plus `REACH` (or plus `SHORT_REACH` if `is_costly` is true)."""
    most = beyond + (SHORT_REACH if is_costly else REACH)
    found = rows.order_by().values("pk")[: most + 1].count()
    return Count(min(found, most), found <= most)
