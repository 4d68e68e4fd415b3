from argparse import ArgumentParser
from typing import Any

from classifier.management.passwords import ask_password
from classifier.management.site_command import SiteCommand
from classifier.services.site import accounts


class Command(SiteCommand):
    help = (
        "Asks for a new password for a user. Changing it signs the user out, revokes their API tokens and "
        "ends any lockout."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **_: Any) -> None:
        if user := self.user_named(name):
            accounts.require_local_account(user)
            accounts.set_password(None, user, ask_password(user.username))
            self.say(f"{user} has a new password.")
