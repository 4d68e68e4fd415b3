"""An early authentication check, which the web server makes before it accepts a large request body.

It only establishes that the headers identify a user. The views check that user's permissions later.
"""

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error, close_old_connections
from django.http import parse_cookie
from knox.crypto import hash_token
from knox.models import get_token_model


def is_known(authorization: str, cookies: str) -> bool | None:
    """Return whether the headers hold a valid token or session, or None if the database is unavailable.

    This function must not write to the database, because the whole web server is blocked while it runs.
    """
    close_old_connections()
    try:
        if token := authorization.partition(" ")[2].strip():
            found = get_token_model().objects.select_related("user").filter(digest=hash_token(token)).first()
            if found and found.is_current:
                return True
        return SESSION_KEY in SessionStore(parse_cookie(cookies).get(settings.SESSION_COOKIE_NAME))
    except Error:
        return None
