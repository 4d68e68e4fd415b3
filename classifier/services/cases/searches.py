"""Search text may be a patient's id, so it is kept in the session, and a URL holds only its key."""

import secrets
from collections.abc import Iterable

from django.contrib.sessions.backends.base import SessionBase
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session

ENTRY = "searches"
KEPT = 20


def remember(session: SessionBase, text: str) -> str:
    key = secrets.token_hex(4)
    session[ENTRY] = dict([*list(session.get(ENTRY, {}).items())[-KEPT:], (key, text)])
    return key


def recall(session: SessionBase, key: str | None) -> str:
    return str(session.get(ENTRY, {}).get(key, ""))


def forget_those_finding(identifiers: Iterable[str]) -> None:
    """In everyone's sessions."""
    findable = "\n".join(identifiers).casefold()
    for row in Session.objects.select_for_update().order_by("pk"):
        session = row.get_decoded()
        searches = session.get(ENTRY, {})
        kept = {key: text for key, text in searches.items() if text.casefold() not in findable}
        if kept != searches:
            row.session_data = SessionStore().encode(session | {ENTRY: kept})
            row.save(update_fields=["session_data"])
