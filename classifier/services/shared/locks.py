from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from classifier.models import Case
from classifier.services.shared.errors import Gone

CASES = 0x43585243
IDLE_LIMIT = "60s"


@contextmanager
def case_lock() -> Iterator[None]:
    """Open a transaction that holds the site-wide lock for changing cases and their related rows.

    Only one such transaction runs at a time, so keep it short. Merging and erasing touch rows that cannot be
    known in advance, so row locks could deadlock. SQLite allows only one writer anyway, and an advisory lock
    gives PostgreSQL the same behaviour.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                # The timeout releases the lock if the machine that holds it drops off the network.
                cursor.execute(
                    "SELECT set_config('idle_in_transaction_session_timeout', %s, true), "
                    "pg_advisory_xact_lock(%s)",
                    [IDLE_LIMIT, CASES],
                )
        yield


def fresh(case: Case) -> Case:
    """Reload a case, or return the case that it has been merged into. Raise `Gone` if it has been erased.

    The caller should hold the case lock.
    """
    if row := Case.objects.with_id(case.uuid).first():
        return row
    raise Gone
