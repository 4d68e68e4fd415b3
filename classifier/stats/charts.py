"""Draws charts as SVG data URIs, which can be shown on a page or embedded in a saved report."""

import base64
import io
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from classifier.labels import LABEL_NAMES, LABELS, PNEUMONIA, SIDE_NAMES
from classifier.stats.curves import CalibrationBin, Roc
from classifier.stats.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SQUARE = (4.6, 4.1)
WIDE = (9.2, 3.2)
# Lines also differ in dashes and markers, so that they can be told apart without colour.
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^"
LONGEST_NAME = 44
MOST_TICKS = 12

_styling = threading.Lock()


@dataclass(frozen=True)
class Theme:
    text: str
    grid: str
    accent: str
    classes: tuple[str, str, str]


SCREEN = Theme("#b4bfcc", "#2b3542", "#6cb6ff", ("#62c9ae", "#e8b95c", "#d597f0"))
PAPER = Theme("#222b36", "#d9dee5", "#1761b0", ("#117a62", "#9a6400", "#8a3cb0"))


def _chart(theme: Theme, size: tuple[float, float], draw: Callable[["Axes"], None]) -> str:
    import matplotlib  # Imported here because it is slow, and most pages have no chart.
    from matplotlib.figure import Figure

    colours = ("text.color", "axes.labelcolor", "xtick.color", "ytick.color")
    style = dict.fromkeys(colours, theme.text) | {
        "axes.edgecolor": theme.grid,
        "axes.grid": True,
        "grid.color": theme.grid,
        "legend.frameon": False,
        "font.size": 10,
        "svg.hashsalt": "cxrweb",
        "text.parse_math": False,  # A model's name may contain dollar signs.
    }
    svg = io.BytesIO()
    with _styling, matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=size)
        figure.subplots_adjust(0.7 / size[0], 0.55 / size[1], 1 - 0.2 / size[0], 1 - 0.12 / size[1])
        draw(figure.subplots())
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _unit_square(axes: "Axes", theme: Theme, x: str, y: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color=theme.text, linewidth=0.8)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02), xlabel=x, ylabel=y)


def _with_intervals(axes: "Axes", theme: Theme, points: Sequence[tuple[float, Estimate]]) -> None:
    known = [(x, e.value, e.low, e.high) for x, e in points if e.value is not None]
    if known:
        x, values, lows, highs = zip(*known, strict=True)
        axes.vlines(x, lows, highs, color=theme.accent, alpha=0.55)
        axes.plot(x, values, "o-", color=theme.accent, markersize=5)


def roc(curves: Mapping[str, Roc], theme: Theme) -> str:
    def draw(axes: "Axes") -> None:
        _unit_square(axes, theme, "1 \N{MINUS SIGN} specificity", "Sensitivity")
        drawn = {label: curve for label, curve in curves.items() if curve.auc is not None}
        for label, curve in drawn.items():
            index = LABELS.index(label if label in LABELS else PNEUMONIA)
            style = {
                "color": theme.classes[index],
                "linestyle": DASHES[index],
                "label": (LABEL_NAMES | SIDE_NAMES)[label],
            }
            axes.plot(curve.false_positive_rates, curve.sensitivities, **style)  # type: ignore[arg-type]
        if drawn:
            axes.legend(loc="lower right")

    return _chart(theme, SQUARE, draw)


def rocs(
    models: Mapping[str, Roc | None], theme: Theme, points: Mapping[str, tuple[float, float]] | None = None
) -> str:
    """Draw the ROC curves of several models for one finding.

    `points` maps a model's name to its sensitivity and specificity at its own threshold. A point is drawn
    even if the model has no curve.
    """

    def draw(axes: "Axes") -> None:
        _unit_square(axes, theme, "1 \N{MINUS SIGN} specificity", "Sensitivity")
        legend = {}
        styles = zip(models.items(), cycle((theme.accent, *theme.classes)), cycle(DASHES), cycle(MARKERS))
        for (name, curve), colour, dashes, marker in styles:
            label, drawn = _shortened(name), []
            if curve and curve.auc is not None:
                drawn += axes.plot(curve.false_positive_rates, curve.sensitivities, dashes, color=colour)
                label += f": {curve.auc:.2f}"
            if points and name in points:
                found, cleared = points[name]
                drawn += axes.plot(1 - cleared, found, marker, color=colour, zorder=3, clip_on=False)
            if drawn:
                legend[tuple(drawn)] = label
        axes.legend(list(legend), list(legend.values()), loc="lower right", fontsize=8.5, handlelength=3)

    return _chart(theme, SQUARE, draw)


def _shortened(name: str) -> str:
    """Cut out the middle of a long name, because versions of one product differ at the end."""
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[1 - half :]}"


def calibration(bins: Sequence[CalibrationBin], theme: Theme) -> str:
    def draw(axes: "Axes") -> None:
        _unit_square(axes, theme, "The model's confidence", "Proportion correct")
        _with_intervals(axes, theme, [(each.confidence, each.right) for each in bins])

    return _chart(theme, SQUARE, draw)


def period_axis(periods: Sequence[str]) -> list[str]:
    """Return every month ("2021-05") or year from the earliest period to the latest, including empty ones."""
    if not periods:
        return []
    unit = np.array(sorted(periods), "datetime64")
    return np.arange(unit[0], unit[-1] + 1).astype(str).tolist()


def trend(periods: Mapping[str, Estimate], theme: Theme) -> str:
    def draw(axes: "Axes") -> None:
        axis = period_axis(list(periods))
        _with_intervals(axes, theme, [(axis.index(period), kappa) for period, kappa in periods.items()])
        step = len(axis) // MOST_TICKS + 1
        axes.set_xticks(range(0, len(axis), step), axis[::step])
        lowest = min([0.0, *(kappa.low for kappa in periods.values() if kappa.low is not None)])
        axes.set(xlim=(-0.5, max(len(axis), 1) - 0.5), ylim=(lowest - 0.03, 1.03), ylabel="Kappa")

    return _chart(theme, WIDE, draw)


def learning(losses: Mapping[str, Sequence[float]], theme: Theme) -> str:
    def draw(axes: "Axes") -> None:
        for (name, values), colour, dashes in zip(losses.items(), theme.classes, DASHES, strict=False):
            axes.plot(values, dashes, color=colour, label=name)
        axes.set(xlabel="Epoch", ylabel="Loss", ylim=(0, None))
        axes.legend()

    return _chart(theme, WIDE, draw)
