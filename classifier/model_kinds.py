"""The kinds of model, and what each can do.

Other code asks a version's `kind` about a capability, and never which kind it is. To add a kind, write one
subclass of `ModelKind` here.
"""

from typing import ClassVar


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

    @classmethod
    def all(cls) -> dict[str, "ModelKind"]:
        return {each.code: each() for each in ModelKind.__subclasses__()}


class Vgg16(ModelKind):
    code, description = "vgg16", "VGG16"
    scores_images = gives_classes = can_be_active = can_be_trained = True


class Onnx(ModelKind):
    code, description = "onnx", "ONNX model"
    scores_images = True


class ImportedClasses(ModelKind):
    code, description = "imported_classes", "Three probabilities from a sheet"
    gives_classes = takes_sheets = True


class ImportedScores(ModelKind):
    code, description = "imported_scores", "Scores from a sheet"
    takes_sheets = True


class Vendor(ModelKind):
    code, description = "vendor", "A vendor's results"
