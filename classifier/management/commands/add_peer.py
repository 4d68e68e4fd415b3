from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from classifier.management.site_command import SiteCommand
from classifier.models import Peer
from classifier.services.integrations import peers


class Command(SiteCommand):
    help = "Adds a DICOM node that may send images. Using the same name again replaces that node's settings."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--aet", required=True, help="the node's AE title")
        parser.add_argument("--host", required=True, help="the node's host name or IP address")
        parser.add_argument(
            "--port",
            type=int,
            help="the node's port, which is needed to test it, to pull images from it and to send it results",
        )
        parser.add_argument("--tls", action="store_true", help="use TLS when connecting to the node")
        parser.add_argument(
            "--site", default="", help="a site name that replaces the institution in the node's images"
        )
        parser.add_argument(
            "--clinician",
            action="append",
            default=[],
            metavar="NAME",
            help="a user who may see the node's images; repeat it for several users",
        )
        sending = parser.add_mutually_exclusive_group()
        for flag, sends, which in (
            ("--send-results", Peer.Sends.ALL, "the results"),
            ("--send-abnormal", Peer.Sends.ABNORMAL, "only the abnormal results"),
        ):
            explained = f"send back {which} for the images that this node sends by itself (not pulled images)"
            sending.add_argument(flag, dest="sends", action="store_const", const=sends, help=explained)
        parser.add_argument(
            "--results-to",
            metavar="NAME",
            help="send the results for this node's images to another node instead",
        )

    def handle(
        self, *, name: str, sends: str | None, results_to: str | None, clinician: list[str], **options: Any
    ) -> None:
        peer = Peer.objects.filter(name=name).first() or Peer(name=name)
        peer.aet, peer.host, peer.site = (options[field].strip() for field in ("aet", "host", "site"))
        peer.port, peer.tls = options["port"], options["tls"]
        peer.sends = sends or (Peer.Sends.ALL if results_to else Peer.Sends.NOTHING)
        peer.results_to = Peer.objects.filter(name=results_to).first() if results_to else None
        if results_to not in (None, name) and not peer.results_to:
            raise CommandError(f"No DICOM node is named {results_to}. Add that node first.")
        peers.save(None, peer, list(filter(None, map(self.user_named, clinician))))
        self.say(f"{peer} may send images as {peer.aet} from {peer.host}. {peer.routing}.")
        if peer.paused:
            self.say("The node is paused, so nothing is sent until you resume it under Connections.")
