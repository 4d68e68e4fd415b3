"""Everything that `train` learns from or measures on."""

from dataclasses import dataclass, replace
from pathlib import Path

from classifier.imaging.limits import Limits
from classifier.labels import LABELS, OTHER_FINDING
from classifier.sheets.label_sheets import Choices
from classifier.training.examples import BadData, Example, assign_splits, in_split, read_beside, read_examples

OTHER_FINDINGS_TABLE = "other_findings.csv"
OTHER_DISEASES = {OTHER_FINDINGS_TABLE: OTHER_FINDING, "tuberculosis.csv": "tuberculosis"}


@dataclass(frozen=True)
class Corpus:
    name: str
    examples: list[Example]
    other_diseases: list[Example]
    """Chest X-rays in none of the classes, from the manifest or from optional tables beside it."""
    unsuitable: list[Example]
    """Limbs, side views and CT slices, from an optional unsuitable.csv beside the manifest."""

    @classmethod
    def read(cls, path: Path, limits: Limits, choices: Choices | None = None) -> "Corpus":
        chests = read_examples(path, limits, choices=choices)
        for table, label in OTHER_DISEASES.items():
            chests += _with_splits(read_beside(path, table, limits, label), chests)
        unsuitable = read_beside(path, "unsuitable.csv", limits)
        return cls(
            path.resolve().name,
            [each for each in chests if each.label in LABELS],
            [each for each in chests if each.label not in LABELS],
            [replace(each, split=each.split or "train") for each in unsuitable],
        )

    def leaving_out(self, source: str) -> "Corpus":
        """A trial at an unseen hospital: the source is all of "external", and no gate is trained."""
        if all(each.source != source for each in self.examples):
            raise BadData(f"No film has the source '{source}'.")
        kept = [each for each in self.examples if each.source != source and each.split in ("train", "val")]
        unseen = [replace(each, split="external") for each in self.examples if each.source == source]
        others = [
            replace(each, split="external") if each.source == source else each
            for each in self.other_diseases
            if each.source == source or each.split in ("train", "val")
        ]
        return Corpus(f"{self.name} without {source}", kept + unseen, others, [])

    def usable(self, split: str) -> list[Example]:
        """Without the films whose own files say that they are no frontal chest."""
        return [example for example in in_split(self.examples, split) if not example.hold_reason]

    def chests(self, split: str) -> list[Example]:
        """What a gate must let through, whatever the disease."""
        return [*self.usable(split), *in_split(self.other_diseases, split)]

    def check_trainable(self) -> None:
        train = self.usable("train")
        if absent := [label for label in LABELS if all(example.label != label for example in train)]:
            raise BadData(f"Training needs films of every class, and there are none of: {', '.join(absent)}.")
        if not self.usable("val"):
            raise BadData("No films are left for validation. A class needs films of two patients or more.")
        held_out = {each.patient for each in self.examples + self.other_diseases if each.split != "train"}
        if leaked := [each.name for each in self.chests("train") if each.patient in held_out]:
            raise BadData(
                f"The patient of {leaked[0]} is in 'train' and in another split, which would flatter the "
                "results. Keep each patient's films in one split."
            )


def _with_splits(added: list[Example], known: list[Example]) -> list[Example]:
    """Give images that name no split their patient's split, and draw one for each new patient."""
    if any(each.split for each in added):
        return added
    splits = {each.patient: each.split for each in known}
    return [replace(each, split=splits.get(each.patient, each.split)) for each in assign_splits(added)]
