"""The named ways to train. Safe to import without Keras."""

from dataclasses import dataclass

from classifier.imaging.preprocessing import Preprocessing


@dataclass(frozen=True)
class PaperRecipe:
    """Heidari et al. 2020: fixed blocks and a flattened head."""

    preprocessing: Preprocessing
    views: int = 8
    """Cached versions of each film: itself, and the rest augmented."""
    epochs: int = 200
    batch_size: int = 4
    learning_rate: float = 1e-5
    patience: int = 15
    seed: int = 0


@dataclass(frozen=True)
class LungRecipe:
    """The lungs alone, with the later blocks tuned and an averaged head."""

    preprocessing: Preprocessing = "lungs"
    first_tuned_block: int = 3
    epochs: int = 8
    batch_size: int = 32
    """Films a step, each in two looks."""
    learning_rate: float = 1e-4
    dropout: float = 0.2
    consistency: float = 2.0
    """The weight of the disagreement between a film's two looks."""
    one_sided_weight: float = 0.3
    """How much a source without normal films teaches normal against abnormal."""
    noisy_sources: tuple[str, ...] = ("nih",)
    noisy_weight: float = 0.5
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
