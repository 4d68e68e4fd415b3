"""The ways in which single sign-on can fail, and what the user is told about each."""

from enum import Enum

from classifier.models import User


class Failure(Enum):
    """Each member holds the HTTP status and the message of the page that the user sees."""

    UNREACHABLE = 502, "The sign-in service cannot be reached. Try again later, or use a local account."
    CERTIFICATE = 502, "CXRweb could not verify the sign-in service's certificate. Tell an admin."
    DISCOVERY = 502, "The sign-in service did not provide a valid discovery document. Tell an admin."
    EXPIRED = 403, "This sign-in took too long, was already used, or began in another browser. Try again."
    DENIED = 403, "The sign-in was cancelled, or the sign-in service does not allow you to use CXRweb."
    REQUEST_REJECTED = 502, "The sign-in service rejected CXRweb's sign-in request. Tell an admin."
    CLIENT_REJECTED = 502, "The sign-in service did not accept CXRweb's client ID and secret. Tell an admin."
    CODE_REJECTED = 403, "The sign-in service no longer accepts this sign-in attempt. Try again."
    TOKEN_REPLY = 502, "The sign-in service did not confirm who you are. Try again, or tell an admin."
    ID_TOKEN = 502, "The sign-in service sent a proof of identity that is not valid here. Tell an admin."
    CLOCK = 502, "Your proof of identity had already expired. Ask an admin to check the server's clock."
    NOT_FRESH = 403, "The sign-in service did not ask who you are. Close the browser, and try again."
    USERINFO = 502, "CXRweb could not get your groups from the sign-in service. Try again, or tell an admin."
    GROUP_OVERAGE = 403, "You are in too many groups for the sign-in service to list them. Tell an admin."
    NO_CLAIM = 403, "The sign-in service lists no groups for your account. Ask an admin for access."
    NO_GROUP = 403, "Your account is in no group that may use CXRweb. Ask an admin for access."
    DEACTIVATED = 403, "Your CXRweb account has been deactivated. Ask an admin to reactivate it."

    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class SignInFailed(Exception):
    """A single sign-on attempt failed.

    `cause` is logged, so it must never contain a token, code or secret.
    """

    def __init__(self, failure: Failure, cause: str, user: User | None = None) -> None:
        super().__init__(cause)
        self.failure, self.cause, self.user = failure, cause, user
