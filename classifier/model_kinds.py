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
    """The base class of model kinds.

    By default, a kind gives one score per finding, and its results are computed elsewhere and imported.
    """

    code: ClassVar[str]
    """The name of this kind in the database and the API."""
    description: ClassVar[str]

    scores_images: ClassVar[bool] = False
    """Whether CXRweb runs the model itself. If not, its results do not depend on CXRweb's decoder or gate."""
    gives_classes: ClassVar[bool] = False
    """Whether its results are probabilities of the three classes, as opposed to one score per finding."""
    can_be_active: ClassVar[bool] = False
    """Whether it can be the active model, whose results clinicians see.

    That requires a gate and a heat map.
    """
    can_be_trained: ClassVar[bool] = False
    """Whether a site can create new versions of it, by training or by setting an operating point."""
    takes_sheets: ClassVar[bool] = False
    """Whether its results are imported from spreadsheets."""

    marker_files: ClassVar[tuple[str, ...]] = ()
    """A folder that has any of these files holds a model of this kind."""
    needs_imagenet: ClassVar[bool] = False
    """Whether `load` needs the file with VGG16's ImageNet weights."""

    def open(self, folder: Path) -> Package:
        """Describe the model in this folder without running it, or raise `BadModel`."""
        raise NotImplementedError

    def load(self, folder: Path, imagenet: Path | None) -> "Predictor":
        """Return a function that scores an image. This is called in a separate, single-threaded process."""
        raise NotImplementedError

    @classmethod
    def of_folder(cls, folder: Path) -> "ModelKind":
        if not folder.is_dir():
            raise BadModel(f"{folder} is not a folder. Name the folder that holds the model's files.")
        kinds = [each for each in cls.all().values() if each.marker_files]
        # A folder may hold a stray file of another kind, so choose the kind with the most marker files
        # present.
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
