"""Works out which X-rays an algorithm's structured report is about."""

from collections.abc import Iterable, Iterator
from functools import cache

from more_itertools import first
from pydicom.dataset import Dataset

from classifier.dicomnet.roles import Role
from classifier.dicomnet.structured_reports import Item, items
from classifier.dicomnet.tables import FILM_CLASSES
from classifier.imaging.dicom import tags
from classifier.vendor_results import Image, is_side_view

_STORAGE = "1.2.840.10008.5.1.4.1.1."
VIEW = Role("DCM:111031", r"(image )?view")
_ILLUSTRATION = Role("DCM:130401 DCM:121200", r"visual (explanation|representation)|illustration of roi")
_LIBRARY = Role("DCM:111028", r"image library")
_LONGEST_UID = 64
_EARLIER = -1


def _uid(dataset: Dataset, keyword: str) -> str:
    return tags.text(dataset, keyword)[:_LONGEST_UID]


def _reference(dataset: Dataset) -> tuple[str, str]:
    return _uid(dataset, "ReferencedSOPInstanceUID"), _uid(dataset, "ReferencedSOPClassUID")


def _evidence(document: Dataset, keyword: str) -> Iterator[tuple[Image, str]]:
    for study in items(document, keyword):
        for series in items(study, "ReferencedSeriesSequence"):
            for uid, sop_class in map(_reference, items(series, "ReferencedSOPSequence")):
                yield (
                    Image(uid, _uid(study, "StudyInstanceUID"), _uid(series, "SeriesInstanceUID")),
                    sop_class,
                )


class Images:
    """The X-rays that a report is about, excluding the product's own overlays and earlier studies' images."""

    def __init__(self, root: Item) -> None:
        self._root, document = root, root.dataset
        self._below, self._places = cache(self._references_below), cache(self._places_below)
        study = _uid(document, "StudyInstanceUID")
        current = list(_evidence(document, "CurrentRequestedProcedureEvidenceSequence"))
        listed = [*_evidence(document, "PertinentOtherEvidenceSequence"), *current]
        places = {image.identifier: image for image, _ in listed}
        studies = {image.study_uid for image, _ in current or listed}
        studies = {study} if study in studies else studies
        self._earlier = {uid for uid, image in places.items() if image.study_uid not in studies}

        in_content = self._below(root)
        self.classes = {image.identifier: sop_class for image, sop_class in listed} | in_content
        for keyword in ("SourceImageSequence", "ReferencedImageSequence"):
            self.classes |= dict(map(_reference, items(document, keyword)))
        usable = {uid: kind for uid, kind in self.classes.items() if uid and uid not in self._earlier}
        captures = [uid for uid, kind in usable.items() if f"{kind}.".startswith(f"{_STORAGE}7.")]
        originals = [
            uid for uid, kind in usable.items() if kind in FILM_CLASSES or not kind.startswith(_STORAGE)
        ]
        # Secondary captures are assumed to be the product's overlays, unless the report lists no other image.
        chosen = sorted(set(originals) - set(captures)) or sorted(in_content.keys() & captures) or captures
        # The evidence may list the whole study, whereas an image library lists what was analysed.
        libraries = filter(_LIBRARY.fits, root.children)
        if any(not self._below(each).keys().isdisjoint(chosen) for each in libraries):
            chosen = [uid for uid in chosen if uid in in_content]
        side_views = {
            uid
            for item in root.walk()
            if any(VIEW.fits(each) and is_side_view(each.text) for each in item.children)
            for uid in (self._below(item) if len(self._below(item)) == 1 else ())
        }
        self.images = tuple(
            Image(uid, place.study_uid, place.series_uid, uid in side_views)
            for uid in chosen
            for place in [places.get(uid, Image(uid, study))]
        )
        self._positions = {uid: position for position, uid in enumerate(chosen)}

    def _references_below(self, item: Item) -> dict[str, str]:
        """Return the SOP class of each object that the item or its descendants refer to, by its UID."""
        if _ILLUSTRATION.fits(item):
            return {}
        found = dict(map(_reference, items(self._target_of(item).dataset, "ReferencedSOPSequence")))
        for child in item.children:
            found |= self._below(child)
        return found

    def _target_of(self, item: Item) -> Item:
        """Return the item that this one refers to by position, or the item itself if it is not a reference.

        A Chest CAD SR refers to the entries of its image library in this way.
        """
        path = tags.values(item.dataset, "ReferencedContentItemIdentifier")
        target = self._root if path else item
        for number in path[1:]:
            if not isinstance(number, int) or not 0 < number <= len(target.children):
                return item
            target = target.children[number - 1]
        return target

    def _places_below(self, item: Item) -> set[int]:
        """Return the indices of the X-rays that an item refers to, with `_EARLIER` for an earlier study's."""
        known = (uid for uid in self._below(item) if uid in self._positions or uid in self._earlier)
        return {self._positions.get(uid, _EARLIER) for uid in known}

    def positions_in(self, evidence: Iterable[Item]) -> tuple[int, ...] | None:
        """Return the indices of the X-rays that these items refer to, or None if all are of earlier studies.

        The first item is the statement itself, whose own references take precedence over those of its group.
        """
        below = list(map(self._places, evidence))
        places = first(below, set()) - {_EARLIER} or set().union(*below)
        return None if places == {_EARLIER} else tuple(sorted(places - {_EARLIER}))
