"""Finds the X-ray within an image, so that blank margins and a viewer's panels can be cropped off."""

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
# A row or column of a viewer's panel has about three shades (background, bar and text), whereas one of an
# X-ray has dozens.
_PANEL_SHADES = 3
_PANEL_DETAIL = 0.25
# A region that is narrower than this fraction of the widest one is taken to be a thumbnail or a legend.
_THUMBNAIL_WIDTH = 0.35
# The air beside the body looks as plain as a panel, so panels are cropped only if they cover at least this
# fraction of the image.
_LEAST_PANEL_SHARE = 0.25


@dataclass(frozen=True)
class Frame:
    """The region that the X-ray occupies within an image of size `shape`."""

    region: Region
    shape: tuple[int, ...]

    @property
    def box(self) -> Box:
        (rows, columns), (height, width) = self.region, self.shape
        return columns.start / width, rows.start / height, columns.stop / width, rows.stop / height


def out_of_frame(points: Sequence[Point], frame: Box) -> list[Point]:
    """Convert points from fractions of the frame to fractions of the whole image."""
    left, top, right, bottom = frame
    return [(left + x * (right - left), top + y * (bottom - top)) for x, y in points]


def into_frame(points: Sequence[Point], frame: Box) -> list[Point]:
    left, top, right, bottom = frame
    return [((x - left) / (right - left), (y - top) / (bottom - top)) for x, y in points]


def find_frame(picture: Grey) -> Frame:
    """Return the region that holds the X-ray, without uniform margins or a viewer's panels.

    Margins are trimmed first and exactly, so an X-ray gives the same pixels with or without them.
    """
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
    """Trim uniform rows and columns from the edges of a region.

    This repeats until nothing changes, because trimming one margin can make a perpendicular one uniform.
    """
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
    # Keep everything from the first wide run of detail to the last, because a saturated mediastinum can
    # separate the two lungs into two runs.
    wide = stops - starts >= _THUMBNAIL_WIDTH * (stops - starts).max()
    return _narrowed(region, axis, max(0, (starts[wide][0] - 1) * step + 1), stops[wide][-1] * step)
