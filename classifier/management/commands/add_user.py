from argparse import ArgumentParser
from typing import Any

from classifier.management.passwords import ask_password
from classifier.management.site_command import SiteCommand
from classifier.models import Role, Scope
from classifier.services.site import accounts


class Command(SiteCommand):
    help = "Adds a user, and asks for their password. With --token, it prints an API token instead."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", choices=Role.values, required=True)
        parser.add_argument("--token", action="store_true", help="create an API token instead of a password")
        parser.add_argument("--scope", choices=Scope.values, default=Scope.ALL, help="what the token may do")

    def handle(self, *, name: str, role: str, token: bool, scope: str, **_: Any) -> None:
        user = accounts.add_user(None, name, role, None if token else ask_password(name))
        self.say(f"Added {user} as {role}.")
        if token:
            self.say(accounts.create_token(user, "Made with the account", scope=scope))
