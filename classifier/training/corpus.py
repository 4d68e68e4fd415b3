"""Everything that `train` learns from or measures on."""

from dataclasses import dataclass, replace
from pathlib import Path

from classifier.imaging.limits import Limits
from classifier.labels import LABELS
from classifier.sheets.label_sheets import Choices
from classifier.training.examples import BadData, Example, in_split, read_beside, read_examples

OTHER_DISEASES = ("other_findings.csv", "tuberculosis.csv")


@dataclass(frozen=True)
class Corpus:
    name: str
    examples: list[Example]
    other_diseases: list[Example]
    """Chests in none of the classes, from optional tables beside the manifest."""
    unsuitable: list[Example]
    """Limbs, side views and CT slices, from an optional unsuitable.csv beside the manifest."""

    @classmethod
    def read(cls, path: Path, limits: Limits, choices: Choices | None = None) -> "Corpus":
        return cls(
            path.resolve().name,
            read_examples(path, limits, choices=choices),
            [each for table in OTHER_DISEASES for each in read_beside(path, table, limits)],
            read_beside(path, "unsuitable.csv", limits),
        )

    def leaving_out(self, source: str) -> "Corpus":
        """A trial at an unseen hospital: the source is all of "external", and no gate is trained."""
        if all(each.source != source for each in self.examples):
            raise BadData(f"No film has the source '{source}'.")
        kept = [each for each in self.examples if each.source != source and each.split in ("train", "val")]
        unseen = [replace(each, split="external") for each in self.examples if each.source == source]
        others = [each for each in self.other_diseases if each.source != source]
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
        held_out = {example.patient for example in self.examples if example.split != "train"}
        if leaked := [example.name for example in train if example.patient in held_out]:
            raise BadData(
                f"The patient of {leaked[0]} is in 'train' and in another split, which would flatter the "
                "results. Keep each patient's films in one split."
            )
