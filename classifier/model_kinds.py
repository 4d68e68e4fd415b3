"""The kinds of model, and what each can do.

Other code asks a version's `kind` about a capability, and never which kind it is. To add a kind, write one
subclass of `ModelKind` here. If it runs on this site, give it `marker_files`, `open` and `load`: installing,
storage, backups, shadow mode and every figure then work with it.

The web process imports this module, so the methods import what they need themselves.
"""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from classifier.network.packages import BadModel, Package

if TYPE_CHECKING:
    from classifier.network.results import Predictor


class ModelKind:
    """A source of scores. By default it gives one score per finding, and its results arrive from outside."""

    code: ClassVar[str]
    """What the database and the API call this kind."""
    description: ClassVar[str]

    scores_images: ClassVar[bool] = False
    """Whether it runs here. If not, its results do not depend on our decoder or our gate."""
    gives_classes: ClassVar[bool] = False
    """Whether its results are probabilities of the three classes, and not a score for each finding."""
    can_be_active: ClassVar[bool] = False
    """Whether it can give the result that clinicians see, which needs a gate and a heat map too."""
    can_be_trained: ClassVar[bool] = False
    """Whether a site can derive versions from it by training or with an operating point."""
    takes_sheets: ClassVar[bool] = False
    """Whether its results are imported from sheets."""

    marker_files: ClassVar[tuple[str, ...]] = ()
    """A folder that has any of these files holds a model of this kind."""
    needs_imagenet: ClassVar[bool] = False
    """Whether `load` needs the file with VGG16's ImageNet weights."""

    def open(self, folder: Path) -> Package:
        """Describe the model in this folder without running it, or raise `BadModel`."""
        raise NotImplementedError

    def load(self, folder: Path, imagenet: Path | None) -> "Predictor":
        """Return a function that scores an image. This runs in a process of its own, with one thread."""
        raise NotImplementedError

    @classmethod
    def of_folder(cls, folder: Path) -> "ModelKind":
        if not folder.is_dir():
            raise BadModel(f"{folder} is not a folder. Name the folder that holds the model's files.")
        kinds = [each for each in cls.all().values() if each.marker_files]
        # A folder can have a stray file of another kind, so the kind with the most files there is chosen.
        found = {each: sum((folder / name).is_file() for name in each.marker_files) for each in kinds}
        if not any(found.values()):
            expected = ", or ".join(" and ".join(each.marker_files) for each in kinds)
            raise BadModel(f"The folder holds no model. It must have {expected}.")
        return max(kinds, key=found.__getitem__)

    @classmethod
    def all(cls) -> dict[str, "ModelKind"]:
        return {each.code: each() for each in ModelKind.__subclasses__()}


class Vgg16(ModelKind):
    code, description = "vgg16", "VGG16"
    scores_images = gives_classes = can_be_active = can_be_trained = needs_imagenet = True
    marker_files = ("manifest.json",)

    def open(self, folder: Path) -> Package:
        from classifier.network.bundle import Bundle

        return Bundle.open(folder).package

    def load(self, folder: Path, imagenet: Path | None) -> "Predictor":
        from classifier.network.bundle import Bundle
        from classifier.network.scoring import Scorer

        assert imagenet
        return Scorer.load(Bundle.open(folder), imagenet, threads=1).classify


class Onnx(ModelKind):
    code, description = "onnx", "ONNX model"
    scores_images = True
    marker_files = ("model.onnx", "model.toml")

    def open(self, folder: Path) -> Package:
        from classifier.network.onnx_description import read_package

        return read_package(folder)

    def load(self, folder: Path, imagenet: Path | None) -> "Predictor":
        from classifier.network.onnx_model import OnnxModel

        return OnnxModel(folder)


class ImportedClasses(ModelKind):
    code, description = "imported_classes", "Three probabilities from a sheet"
    gives_classes = takes_sheets = True


class ImportedScores(ModelKind):
    code, description = "imported_scores", "Scores from a sheet"
    takes_sheets = True


class Vendor(ModelKind):
    code, description = "vendor", "A vendor's results"
