"""The HL7 receiver of a real site."""

import json
import threading
import time
from contextlib import suppress

from tests.support.report_messages import Sender, oru
from tests.support.servers import free_port, listens, until

MESSAGES = 5000
KILLS_AFTER = (1500, 3500)
STORED = """
import json
print(json.dumps([each[0] for each in RadiologyReport.objects.values_list("accessions", flat=True)]))
print(json.dumps(dict(ReportTally.objects.values_list("outcome", "count"))))
"""


def send_all(port, acknowledged):
    """Send messages as an interface engine does, repeating each one only until it is accepted."""
    deadline = time.monotonic() + 900
    while len(acknowledged) < MESSAGES and time.monotonic() < deadline:
        with suppress(OSError), Sender(port) as sender:
            for number in range(len(acknowledged) + 1, MESSAGES + 1):
                if sender.send(oru(number)) != ["AA", f"M{number}"]:
                    break
                acknowledged.append(number)
        time.sleep(0.1)


def test_messages_sent_through_two_kills_are_each_stored_once(new_site):
    site = new_site(CXRWEB_HL7_PORT=str(port := free_port())).serve("--no-worker")
    until(lambda: listens(port))
    acknowledged = []
    sender = threading.Thread(target=send_all, args=(port, acknowledged), daemon=True)
    sender.start()

    for count in KILLS_AFTER:
        until(lambda count=count: len(acknowledged) > count, 600, 0.01)
        site.child("hl7").kill()
    sender.join()

    accessions, tallies = map(json.loads, site.query(STORED).splitlines())
    assert sorted(accessions) == [f"ACC{number:04}" for number in range(1, MESSAGES + 1)]
    assert tallies == {"waiting": MESSAGES}
    assert site.log.count("The HL7 receiver is listening") == 1 + len(KILLS_AFTER)
    assert [word for word in ("PLANTED", "MRN", "ACC0", "effusion") if word in site.log] == []
    assert site.query("from classifier.services.site import health; print(health.hl7_is_healthy())") == "True"
