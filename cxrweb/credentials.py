"""Whether a request's header names a user, asked before its body is let in. The views authorise it later."""

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error, close_old_connections
from django.http import parse_cookie
from knox.crypto import hash_token
from knox.models import get_token_model


def is_known(authorization: str, cookies: str) -> bool | None:
    """None if the database cannot say. It only reads, since the whole server waits for it."""
    close_old_connections()
    try:
        if token := authorization.partition(" ")[2].strip():
            found = get_token_model().objects.select_related("user").filter(digest=hash_token(token)).first()
            if found and found.is_current:
                return True
        return SESSION_KEY in SessionStore(parse_cookie(cookies).get(settings.SESSION_COOKIE_NAME))
    except Error:
        return None
