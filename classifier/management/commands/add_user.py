from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.core.management import CommandError

from classifier.management.site_command import SiteCommand
from classifier.models import Role, User
from classifier.services.site import accounts


class Command(SiteCommand):
    help = "Adds a user. It asks for a password, or with --token asks nothing and prints an API token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", choices=Role.values, required=True)
        parser.add_argument("--token", action="store_true")

    def handle(self, *, name: str, role: str, token: bool, **_: Any) -> None:
        user = accounts.add_user(None, name, role, None if token else _ask_password(name))
        self.say(f"Added {user} as {role}.")
        if token:
            self.say(accounts.create_token(user, "Made with the account"))


def _ask_password(name: str) -> str:
    try:
        password = getpass("Password: ")
        validate_password(password, User(username=name))
        if getpass("Password again: ") != password:
            raise CommandError("The two passwords differ.")
    except EOFError:
        raise CommandError("No password was given. For an account without one, use --token.") from None
    return password
