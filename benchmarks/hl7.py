"""Measures HL7 messages per second on one connection, and how parsing time grows with message length."""

import argparse
import json
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from benchmarks import common
from classifier.dicomnet import radiologist_reports
from classifier.radiology import bodies, documents
from classifier.radiology.hl7 import messages
from classifier.radiology.hl7.framing import FrameReader, framed
from classifier.radiology.incoming import BadMessage
from tests.support import report_messages as made
from tests.support.servers import free_port, listens, until

SHORT, LONG = 2_000, 16_000
REPORT = (
    r"HISTORY: Cough and fever. Pneumonia?\.br\COMPARISON: None.\.br\FINDINGS: The heart is not enlarged. "
    r"There is patchy opacity at the right base, which may be atelectasis. There is no\.br\pneumothorax. A "
    r"small left pleural effusion is unchanged. The bones are intact.\.br\IMPRESSION: Small left effusion."
)
ADD_CASES = """
from tests.support import records
for number in range(1, {count} + 1):
    records.queued(patient_id=f"MRN{{number:04}}", accession=f"ACC{{number:04}}")
"""
COUNT = "print(CaseReport.objects.count())"


def in_pieces(data: bytes) -> None:
    reader = FrameReader(len(data))
    for start in range(0, len(data), 1000):
        list(reader.feed(data[start : start + 1000]))


def fhir_with_observations(count: int) -> bytes:
    contained = [{"id": str(number), "valueString": "Clear lungs."} for number in range(count)]
    results = [{"reference": f"#{number}"} for number in range(count)]
    return json.dumps(made.diagnostic_report(contained=contained, result=results)).encode()


def cda_with(narrative: str) -> bytes:
    section = f"<component><section><text>{narrative}</text></section></component>"
    return made.cda(body=f"<structuredBody>{section}</structuredBody>")


# Each entry is a parser and a function that builds its input from a number of repeats. Some of the inputs
# take quadratic time in a naive parser.
SHAPES: dict[str, tuple[Callable[..., object], Callable[[int], object]]] = {
    "HL7, one OBX per line": (messages.read, lambda n: made.message(made.obr(), *[made.obx("Clear.")] * n)),
    "HL7, escapes and repeats": (messages.read, lambda n: made.oru(text="a\\.br\\b~\\X" * n)),
    "HL7, bare line breaks": (messages.read, lambda n: made.oru(text="Clear.\n" * n)),
    "MLLP, in small pieces": (in_pieces, lambda n: framed(made.oru(text="\x0bMS\x1c " * 20 * n))),
    "HTML": (bodies.from_text, lambda n: "<p>Clear &amp; normal.</p>" * n),
    "HTML, unclosed tags": (bodies.from_text, lambda n: "<p>" + "<a b='" * n + "<!--" * n),
    "HTML, empty cells": (bodies.from_text, lambda n: "<table>a" + "<tr><td> <td> " * n),
    "RTF": (bodies.from_text, lambda n: r"{\rtf1 " + r"Clear.\par " * n),
    "RTF, unclosed fonts": (bodies.from_text, lambda n: r"{\rtf1{\fonttbl" + r"\f1\fcharset0 " * n),
    "RTF, unclosed links": (bodies.from_text, lambda n: r"{\rtf1" + r'{\field{\*\fldinst{HYPERLINK "' * n),
    "CDA": (documents.read_xml, lambda n: cda_with("<paragraph>Clear.</paragraph>" * n)),
    "CDA, nested": (documents.read_xml, lambda n: cda_with("<content>a" * n + "</content>" * n)),
    "FHIR": (documents.read_json, fhir_with_observations),
    "DICOM SR": (
        radiologist_reports.read,
        lambda n: made.structured_report(content=[made.item("Finding", "Clear.")] * (n // 10)),
    ),
}


def parse(read: Callable[..., object], data: object) -> None:
    with suppress(BadMessage):
        read(data)


def scaling() -> None:
    print(f"CPU time for an input {LONG // SHORT} times as long, as a multiple (the least of five runs):")
    for name, (read, build) in SHAPES.items():
        runs = (partial(parse, read, build(count)) for count in (SHORT, LONG))
        short, long = (min(timeit.repeat(run, timer=time.process_time, repeat=5, number=1)) for run in runs)
        print(f"  {name}: {long / short:.1f} ({long * 1000:.0f} ms)")


def throughput(stack: str, count: int) -> None:
    with common.fresh_site(stack, CXRWEB_HL7_PORT=str(port := free_port())) as site:
        site.serve("--no-worker")
        site.query(ADD_CASES.format(count=count))
        until(lambda: listens(port))
        sent = [made.oru(number, REPORT) for number in range(1, count + 1)]
        with made.Sender(port) as sender:
            started = time.perf_counter()
            accepted = sum(sender.send(each)[0] == "AA" for each in sent)
            seconds = time.perf_counter() - started
        print(
            f"{accepted:,} accepted, {site.query(COUNT)} matched: {count / seconds:.0f} messages per second"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", choices=["embedded", "postgresql"], default="embedded")
    parser.add_argument("--messages", type=int, default=2000, help="0 measures only the parsers")
    options = parser.parse_args()
    scaling()
    if options.messages:
        throughput(options.stack, options.messages)


if __name__ == "__main__":
    main()
