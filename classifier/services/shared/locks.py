from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from classifier.models import Case
from classifier.services.shared.errors import Gone

CASES = 0x43585243
IDLE_LIMIT = "60s"


@contextmanager
def case_lock() -> Iterator[None]:
    """A transaction that may write cases and all that hangs on them. Keep it short: there is one at a time.

    Joining, merging and erasing each touch rows that cannot be known beforehand, so row locks have no safe
    order. SQLite has a single writer anyway, and this gives PostgreSQL the same rule.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                # The limit frees the lock of a machine that has dropped off the network.
                cursor.execute(
                    "SELECT set_config('idle_in_transaction_session_timeout', %s, true), "
                    "pg_advisory_xact_lock(%s)",
                    [IDLE_LIMIT, CASES],
                )
        yield


def fresh(case: Case) -> Case:
    """Under the lock: the case's row as it is now, or that of the case that it has been joined to."""
    if row := Case.objects.with_id(case.uuid).first():
        return row
    raise Gone
