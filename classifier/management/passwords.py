from getpass import getpass

from django.contrib.auth.password_validation import validate_password
from django.core.management import CommandError

from classifier.models import User


def ask_password(name: str) -> str:
    try:
        password = getpass("Password: ")
        validate_password(password, User(username=name))
        if getpass("Password again: ") != password:
            raise CommandError("The two passwords differ. Run the command again.")
    except EOFError:
        raise CommandError(
            "No password was given. To add a user without one, use add_user --token."
        ) from None
    return password
