"""Finds the radiograph in its frame, so that margins and a viewer's panels never reach the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from classifier.imaging.lungs import Box, Point
from classifier.imaging.radiograph import Grey

Region = tuple[slice, slice]

_FLAT_WITHIN = 2
_SMALLEST_SIDE = 32
_SAMPLE_SIDE = 256
_SHADES = 256
# A panel's line is its background, a bar and a text colour. A radiograph's has dozens of shades.
_PANEL_SHADES = 3
_PANEL_DETAIL = 0.25
# Beside the largest picture, anything narrower than this is a thumbnail or a legend.
_THUMBNAIL_WIDTH = 0.35
# Air beside the body is as plain as a panel, and is left alone where it is no more than this.
_LEAST_PANEL_SHARE = 0.25


@dataclass(frozen=True)
class Frame:
    """Where the radiograph lies in a picture of `shape`."""

    region: Region
    shape: tuple[int, ...]

    @property
    def box(self) -> Box:
        (rows, columns), (height, width) = self.region, self.shape
        return columns.start / width, rows.start / height, columns.stop / width, rows.stop / height


def out_of_frame(points: Sequence[Point], frame: Box) -> list[Point]:
    """From fractions of the radiograph to fractions of the whole picture."""
    left, top, right, bottom = frame
    return [(left + x * (right - left), top + y * (bottom - top)) for x, y in points]


def into_frame(points: Sequence[Point], frame: Box) -> list[Point]:
    left, top, right, bottom = frame
    return [((x - left) / (right - left), (y - top) / (bottom - top)) for x, y in points]


def find_frame(picture: Grey) -> Frame:
    """Flat margins go first and exactly, so that a film gives the same pixels with them as without."""
    whole = slice(0, picture.shape[0]), slice(0, picture.shape[1])
    trimmed = _without_margins(picture, whole)
    inner = trimmed
    for axis in (1, 0, 1):
        inner = _without_panels(picture, inner, axis)
    if picture[inner].size > (1 - _LEAST_PANEL_SHARE) * picture[trimmed].size:
        return Frame(trimmed, picture.shape)
    return Frame(_without_margins(picture, inner), picture.shape)


def _narrowed(region: Region, axis: int, start: int, stop: int) -> Region:
    along = region[axis]
    if stop - start < _SMALLEST_SIDE:
        return region
    kept = slice(along.start + int(start), min(along.start + int(stop), along.stop))
    return (kept, region[1]) if axis == 0 else (region[0], kept)


def _without_margins(picture: Grey, region: Region) -> Region:
    """A margin may show as flat only once the one across it has gone, so this repeats."""
    before = None
    while region != before:
        before = region
        for axis in (0, 1):
            lines = np.moveaxis(picture[region], axis, 0)
            if np.ptp(lines[[0, -1]], axis=1).min() <= _FLAT_WITHIN:
                varied = np.flatnonzero(np.ptp(lines, axis=1) > _FLAT_WITHIN)
                region = _narrowed(region, axis, varied[0], varied[-1] + 1) if varied.size else region
    return region


def _without_panels(picture: Grey, region: Region, axis: int) -> Region:
    lines = np.moveaxis(picture[region], axis, 0)
    step, across = (max(1, side // _SAMPLE_SIDE) for side in lines.shape)
    sample = lines[::step, ::across]
    numbered = sample + _SHADES * np.arange(len(sample))[:, None]
    counts = np.bincount(numbered.ravel(), minlength=_SHADES * len(sample)).reshape(-1, _SHADES)
    detail = np.sort(counts, axis=1)[:, :-_PANEL_SHADES].sum(axis=1)
    edges = np.flatnonzero(np.diff(detail > _PANEL_DETAIL * detail.max(), prepend=False, append=False))
    if not edges.size:
        return region
    starts, stops = edges[::2], edges[1::2]
    # From the first wide run to the last, since a saturated mediastinum can part the two lungs.
    wide = stops - starts >= _THUMBNAIL_WIDTH * (stops - starts).max()
    return _narrowed(region, axis, max(0, (starts[wide][0] - 1) * step + 1), stops[wide][-1] * step)
