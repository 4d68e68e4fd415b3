"""The set of images that the `train` command trains, calibrates and measures a model on."""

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
    """Chest X-rays that belong to none of the three classes, from the manifest or optional tables beside it.
    """
    unsuitable: list[Example]
    """Images of limbs, lateral views and CT slices, from an optional unsuitable.csv beside the manifest."""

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
        """Return a corpus in which one source is the whole "external" split, to simulate an unseen hospital.

        The corpus has no unsuitable images, so no gate is trained on it.
        """
        if all(each.source != source for each in self.examples):
            raise BadData(f"No image has the source '{source}'. Check the manifest's source column.")
        kept = [each for each in self.examples if each.source != source and each.split in ("train", "val")]
        unseen = [replace(each, split="external") for each in self.examples if each.source == source]
        others = [
            replace(each, split="external") if each.source == source else each
            for each in self.other_diseases
            if each.source == source or each.split in ("train", "val")
        ]
        return Corpus(f"{self.name} without {source}", kept + unseen, others, [])

    def usable(self, split: str) -> list[Example]:
        """Return the split's images, except those whose files show that they are not frontal chest X-rays."""
        return [example for example in in_split(self.examples, split) if not example.hold_reason]

    def chests(self, split: str) -> list[Example]:
        """Return the split's chest X-rays, including other diseases. The gate should accept all of them."""
        return [*self.usable(split), *in_split(self.other_diseases, split)]

    def check_trainable(self) -> None:
        train = self.usable("train")
        if absent := [label for label in LABELS if all(example.label != label for example in train)]:
            raise BadData(
                f"Training needs images of every class, and there are none of: {', '.join(absent)}."
            )
        if not self.usable("val"):
            raise BadData(
                "No images are left for validation. Add images, so that a class has at least two patients."
            )
        held_out = {each.patient for each in self.examples + self.other_diseases if each.split != "train"}
        if leaked := [each.name for each in self.chests("train") if each.patient in held_out]:
            raise BadData(
                f"The patient of {leaked[0]} is in 'train' and in another split, which would make the "
                "results look better than they are. Keep each patient's images in one split."
            )


def _with_splits(added: list[Example], known: list[Example]) -> list[Example]:
    """Assign splits to added images that have none. Known patients keep theirs, and new patients get one."""
    if any(each.split for each in added):
        return added
    splits = {each.patient: each.split for each in known}
    return [replace(each, split=splits.get(each.patient, each.split)) for each in assign_splits(added)]
