"""Plotting of the training history that a bundle's manifest records."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def draw_learning_curves(histories: Mapping[str, Mapping[str, Sequence[float]]], path: Path) -> None:
    """Save a figure with one column per training history, showing loss above and accuracy below."""
    figure = Figure(figsize=(1 + 3 * len(histories), 5), layout="constrained")
    rows = figure.subplots(2, len(histories), squeeze=False, sharex="col", sharey="row")
    for row, measure in zip(rows, ("loss", "accuracy"), strict=True):
        row[0].set_ylabel(measure)
        for axes, history in zip(row, histories.values(), strict=True):
            epochs = range(1, len(history[measure]) + 1)
            axes.plot(epochs, history[measure], ".-", label="train", markersize=3)
            axes.plot(epochs, history[f"val_{measure}"], ".-", label="val", markersize=3)
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
            axes.grid(alpha=0.3)
    for top, bottom, name in zip(*rows, histories, strict=True):
        top.set_title(name)
        bottom.set_xlabel("epoch")
    rows[0][0].legend()
    figure.savefig(path, dpi=90)
