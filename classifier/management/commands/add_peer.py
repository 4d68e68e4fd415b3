from argparse import ArgumentParser
from typing import Any

from classifier.management.site_command import SiteCommand
from classifier.models import Peer
from classifier.services.integrations import peers


class Command(SiteCommand):
    help = "Lets a PACS or device send films, at once. The same name again replaces that peer's settings."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--aet", required=True, help="its AE title")
        parser.add_argument("--host", required=True)
        parser.add_argument("--port", type=int, help="for echoes, pulls and results")
        parser.add_argument("--tls", action="store_true", help="call it with TLS")
        parser.add_argument("--site", default="", help="in place of its films' own")
        parser.add_argument(
            "--clinician", action="append", default=[], metavar="NAME", help="who sees its films"
        )
        sending = parser.add_mutually_exclusive_group()
        sending.add_argument("--send-results", dest="sends", action="store_const", const=Peer.Sends.ALL)
        sending.add_argument("--send-abnormal", dest="sends", action="store_const", const=Peer.Sends.ABNORMAL)

    def handle(self, *, name: str, sends: str | None, clinician: list[str], **options: Any) -> None:
        peer = Peer.objects.filter(name=name).first() or Peer(name=name)
        peer.aet, peer.host, peer.site = (options[field].strip() for field in ("aet", "host", "site"))
        peer.port, peer.tls, peer.sends = options["port"], options["tls"], sends or Peer.Sends.NOTHING
        peers.save(None, peer, list(filter(None, map(self.user_named, clinician))))
        self.say(
            f"{peer} may send films as {peer.aet} from {peer.host}. Sent to it: {peer.get_sends_display()}."
        )
