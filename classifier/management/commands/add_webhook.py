from argparse import ArgumentParser
from typing import Any

from classifier.management.site_command import SiteCommand
from classifier.models import Webhook
from classifier.services.integrations import webhooks


class Command(SiteCommand):
    help = "Has every scored, confirmed and alert event posted to an address. It prints the secret last."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url")

    def handle(self, *, url: str, **_: Any) -> None:
        webhook = webhooks.add(None, Webhook(url=url.strip()))
        self.say(f"Added {webhook}. Verify what it is sent with this secret:")
        self.say(webhook.secret)
