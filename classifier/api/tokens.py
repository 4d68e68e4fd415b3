import logging
from typing import Any

from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request

from classifier.models import Scope

logger = logging.getLogger(__name__)

SIGN_IN_AGAIN = "This token is suspended until its owner signs in to CXRweb again through single sign-on."

# The URL names to which a token of each scope may POST.
POSTS = {
    Scope.READ: {"case-search"},
    Scope.UPLOAD: {"case-list", "batch-list", "batch-files", "stow"},
    Scope.RESULTS: {"vendor-results"},
}


class ScopedTokenAuthentication(TokenAuthentication):
    """Token authentication that also enforces the token's scope, so that no view can skip that check."""

    def authenticate(self, request: Request) -> Any:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() not in (
            "token",
            "bearer",
        ):  # Many clients can send only "Bearer".
            return None
        if not token.isascii():
            raise AuthenticationFailed("Invalid token.")
        found = self.authenticate_credentials(token.strip().encode())
        if not found[1].is_current:
            logger.warning("A token of %s was refused because they have not signed in recently.", found[0])
            raise AuthenticationFailed(SIGN_IN_AGAIN)
        if (scope := found[1].scope) != Scope.ALL:
            name = request.resolver_match and request.resolver_match.url_name
            may_read = scope == Scope.READ or (scope == Scope.METRICS and name == "prometheus")
            reads = may_read and request.method in SAFE_METHODS
            if not (reads or (request.method == "POST" and name in POSTS.get(scope, ()))):
                raise PermissionDenied(f"This token's scope is {scope}, which does not allow this.")
        return found


def only_uploads(request: Request) -> bool:
    return getattr(request.auth, "scope", None) == Scope.UPLOAD
