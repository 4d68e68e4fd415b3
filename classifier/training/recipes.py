"""The named training configurations. This module can be imported without Keras."""

from dataclasses import dataclass

from classifier.imaging.preprocessing import Preprocessing


@dataclass(frozen=True)
class PaperRecipe:
    """Settings for the method of Heidari et al. 2020: a head on a frozen VGG16's flattened features."""

    preprocessing: Preprocessing
    views: int = 2
    """The number of cached versions of each image: the original, plus augmented copies."""
    epochs: int = 200
    batch_size: int = 16
    learning_rate: float = 2e-5
    """The paper uses batches of 4 at 1e-5. Batches of 16 at twice that rate train three times as fast."""
    patience: int = 10
    seed: int = 0


@dataclass(frozen=True)
class LungRecipe:
    """Settings for the default method, which crops images to the lungs and tunes VGG16's blocks 4 and 5."""

    preprocessing: Preprocessing = "lungs"
    views: int = 5
    """The average number of augmented views that are cached per image."""
    epochs: int = 8
    films_an_epoch: int = 3200
    batch_size: int = 8
    """The number of images in each step. Each is given in two augmented views."""
    learning_rate: float = 6e-5
    dropout: float = 0.2
    consistency: float = 2.0
    """The weight of the loss term that penalises disagreement between an image's two views."""
    noisy_sources: tuple[str, ...] = ("nih",)
    """Sources with unreliable labels.

    Their normal images are unused, and the rest train only the COVID-19 output.
    """
    child_weight: float = 0.4
    other_disease_weight: float = 0.5
    """The relative sampling rate of images that are used only to train the COVID-19 output."""
    other_finding_weight: float = 1.0
    """The weight of an image with another finding, as a negative for pneumonia."""
    normal_kind_weight: float = 0.3
    """The weight of a normal image as a COVID-19 negative.

    This stops its source from being taken for COVID-19.
    """
    bfloat16: bool = False
    """Whether to train in bfloat16.

    It is faster on recent GPUs and AVX-512 BF16 CPUs, and far slower elsewhere.
    """
    seed: int = 0


Recipe = PaperRecipe | LungRecipe
DEFAULT_RECIPE = "lungs"
RECIPES: dict[str, Recipe] = {
    "lungs": LungRecipe(),
    "paper": PaperRecipe("paper"),
    "paper-filters": PaperRecipe("filters"),
    "paper-plain": PaperRecipe("plain"),
    "paper-unaugmented": PaperRecipe("paper", views=1),
}
