"""Measures the labelling rules' accuracy and speed on the Open-i reports, against a regex baseline."""

import argparse
import hashlib
import re
import tarfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from classifier.labels import ABSENT, PRESENT, UNCERTAIN
from classifier.radiology.incoming import MOST_CHARACTERS
from classifier.radiology.labelling import Labeller

INFECTION = {"Pneumonia", "Consolidation", "Airspace Disease", "Infiltrate"}
AIR_AND_FLUID = {"Hydropneumothorax", "Hemopneumothorax"}
HEADINGS = {
    "pneumonia": INFECTION,
    "opacity": INFECTION | {"Opacity"},
    "effusion": AIR_AND_FLUID | {"Pleural Effusion", "Hemothorax"},
    "pneumothorax": AIR_AND_FLUID | {"Pneumothorax"},
    "nodule": {"Nodule", "Mass"},
    "cardiomegaly": {"Cardiomegaly"},
    "edema": {"Pulmonary Edema"},
    "atelectasis": {"Pulmonary Atelectasis"},
}
POOLED = [code for code in HEADINGS if code != "pneumonia"]
BASELINE = {
    "pneumonia": "pneumonia|consolidat|air ?space disease|infiltrat",
    "opacity": "opaci|pneumonia|consolidat|air ?space disease|infiltrat",
    "effusion": "effusion|pleural fluid",
    "pneumothorax": "pneumothora",
    "nodule": r"nodule|\bmass",
    "cardiomegaly": "cardiomegaly|enlarged (heart|cardiac)|(heart|cardiac).{0,30}enlarge",
    "edema": "edema",
    "atelectasis": "atelecta|collapse",
}
BASELINE_NEGATION = re.compile(r"\b(no|not|without|negative for|free of|clear of|resolved|resolution)\b")
# Each of these is repeated up to the longest text that is accepted.
REPEATED = (
    "Small left effusion. No pneumothorax.\n",
    "no effusion, ",
    "effusion or ",
    "effusion resolved and ",
    "no pleural\n",
    "History: ",
    "Addendum: mass\n",
    "heart is ",
    "effusion: ",
    "a",
    " ",
    "\n",
    ".",
    "?",
    "1",
    "-",
    "- mass\n",
    "Exam: chest\n",
    "enhancing ",
)


class Report(NamedTuple):
    text: str
    body: str
    """The findings and the impression, without their headings."""
    positive: frozenset[str]

    @property
    def half(self) -> str:
        """Return "tuning" or "held-out". Reports with the same wording are always in the same half."""
        wording = " ".join(re.findall("[a-z]+", self.body.lower()))
        return "held-out" if hashlib.sha256(wording.encode()).digest()[0] % 2 else "tuning"


def read_reports(archive: Path) -> Iterator[Report]:
    with tarfile.open(archive) as files:
        for member in files:
            if not member.name.endswith(".xml") or not (file := files.extractfile(member)):
                continue
            root = ElementTree.parse(file).getroot()
            parts = {part.attrib["Label"]: part.text or "" for part in root.iter("AbstractText")}
            codes = [[term.strip() for term in (code.text or "").split("/")] for code in root.iter("major")]
            positive = {name for name, headings in HEADINGS.items() if headings & {code[0] for code in codes}}
            if any(code[0] in ("Cardiac Shadow", "Heart") and "enlarged" in code for code in codes):
                positive.add("cardiomegaly")
            text = "\n".join(f"{heading}: {part}" for heading, part in parts.items())
            yield Report(text, f"{parts['FINDINGS']} {parts['IMPRESSION']}", frozenset(positive))


def baseline(report: Report) -> dict[str, str]:
    """Return the findings that a sentence names with no negation before them."""
    return {
        code: PRESENT
        for sentence in report.body.lower().split(".")
        for code, pattern in BASELINE.items()
        if (found := re.search(pattern, sentence)) and not BASELINE_NEGATION.search(sentence, 0, found.end())
    }


def print_scores(
    title: str, reports: list[Report], found: list[dict[str, str]], uncertain: bool | None
) -> None:
    """Print a table in which an uncertain label counts as present or absent, or is left out if None."""
    meanings = {PRESENT: True, ABSENT: False, UNCERTAIN: uncertain}
    counts = Counter(
        (code, code in report.positive, meanings[labels.get(code, ABSENT)])
        for report, labels in zip(reports, found, strict=True)
        for code in HEADINGS
    )
    print(f"\n{title}\n| Finding | Positive reports | Precision | Recall | F1 |\n|---|---|---|---|---|")
    for name, codes in [*((code, [code]) for code in HEADINGS), ("All but pneumonia", POOLED)]:
        hits, missed, extra = (
            sum(counts[code, coded, labelled] for code in codes)
            for coded, labelled in ((True, True), (True, False), (False, True))
        )
        precision, recall = hits / max(hits + extra, 1), hits / max(hits + missed, 1)
        f1 = 2 * hits / max(2 * hits + missed + extra, 1)
        print(f"| {name} | {hits + missed} | {precision:.3f} | {recall:.3f} | {f1:.3f} |")


def seconds_for(labeller: Labeller, texts: list[str]) -> float:
    """Return the processor time of the fastest of three runs."""
    runs = []
    for _ in range(3):
        started = time.process_time()
        for text in texts:
            labeller.read(text)
        runs.append(time.process_time() - started)
    return min(runs)


def print_speed(labeller: Labeller, reports: list[Report]) -> None:
    print(
        f"\n{len(reports) / seconds_for(labeller, [report.text for report in reports]):,.0f} "
        "reports per second"
    )
    print(f"Seconds for {MOST_CHARACTERS:,} characters, and the ratio to a tenth of that length:")
    for unit in REPEATED:
        text = f"No effusion {unit * (MOST_CHARACTERS // len(unit))}"
        long, short = seconds_for(labeller, [text]), seconds_for(labeller, [text[: len(text) // 10]])
        print(f"  {unit!r:45} {long:.3f} {long / short:5.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="openi.tgz, an archive of Open-i's XML reports")
    parser.add_argument(
        "--half",
        choices=["tuning", "held-out"],
        default="tuning",
        help="use the held-out half only to report a figure, never while changing the rules",
    )
    options = parser.parse_args()
    reports = [report for report in read_reports(options.archive) if report.half == options.half]
    labeller = Labeller()
    with_text = [report for report in reports if report.body.strip()]
    unlabelled = sum(not labeller.read(report.text).labels for report in with_text)
    print(f"The {options.half} half has {len(reports)} reports, of which {len(with_text)} have text.")
    print(f"{unlabelled} of those are not recognised as reports. A missing label counts as absent.")
    found = [labeller.read(report.text).labels for report in reports]
    hedged = Counter(
        code in report.positive
        for report, labels in zip(reports, found, strict=True)
        for code in POOLED
        if labels.get(code) == UNCERTAIN
    )
    print(f"The coders coded {hedged[True]} of {hedged.total()} uncertain findings other than pneumonia.")
    print_scores("Rules, with uncertain counted as present", reports, found, uncertain=True)
    print_scores("Rules, with uncertain left out", reports, found, uncertain=None)
    print_scores("Baseline", reports, list(map(baseline, reports)), uncertain=True)
    print_speed(labeller, reports)


if __name__ == "__main__":
    main()
