"""The named ways to train. Safe to import without Keras."""

from dataclasses import dataclass

from classifier.imaging.preprocessing import Preprocessing


@dataclass(frozen=True)
class PaperRecipe:
    """Heidari et al. 2020: fixed blocks and a flattened head."""

    preprocessing: Preprocessing
    views: int = 2
    """Cached versions of each film: itself, and the rest augmented."""
    epochs: int = 200
    batch_size: int = 16
    learning_rate: float = 2e-5
    """The paper has batches of 4 at 1e-5. Four times the batch at twice the rate is three times as fast."""
    patience: int = 10
    seed: int = 0


@dataclass(frozen=True)
class LungRecipe:
    """The lungs alone, with the fourth and fifth blocks tuned."""

    preprocessing: Preprocessing = "lungs"
    views: int = 5
    """Augmented versions of a film that are cached, on average."""
    epochs: int = 8
    films_an_epoch: int = 3200
    batch_size: int = 8
    """The images in each step. Each is given in two augmented views."""
    learning_rate: float = 6e-5
    dropout: float = 0.2
    consistency: float = 2.0
    """The weight of the disagreement between an image's two views."""
    noisy_sources: tuple[str, ...] = ("nih",)
    """Their normals are left out, and their other images are used only as examples that are not COVID-19."""
    child_weight: float = 0.4
    other_disease_weight: float = 0.5
    """How often an image is drawn if it answers only whether it is COVID-19."""
    other_finding_weight: float = 1.0
    """The weight of an image with another finding, as a negative for pneumonia."""
    normal_kind_weight: float = 0.3
    """The weight of a normal image as a negative for COVID-19, so that its source is no sign of that."""
    bfloat16: bool = False
    """Faster on recent GPUs and on CPUs with AVX-512 BF16, and far slower elsewhere."""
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
