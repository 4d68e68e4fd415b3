from argparse import ArgumentParser
from typing import Any

from classifier.management.site_command import SiteCommand
from classifier.models import Webhook
from classifier.services.integrations import webhooks


class Command(SiteCommand):
    help = (
        "Adds a webhook that is called when a case is scored or confirmed, and when there is an alert. The "
        "last line of the output is the secret for verifying its requests."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url")

    def handle(self, *, url: str, **_: Any) -> None:
        webhook = webhooks.add(None, Webhook(url=url.strip()))
        self.say(f"Added {webhook}. Use this secret to verify the requests that it receives:")
        self.say(webhook.secret)
