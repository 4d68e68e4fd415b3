"""Searches a DICOM node for studies and chest series, allowing for nodes that refuse or truncate queries."""

import re
from dataclasses import dataclass
from datetime import date

from pydicom.dataset import Dataset

from classifier.dicomnet import client
from classifier.imaging.dicom import tags
from classifier.imaging.dicom.hold_reasons import RADIOGRAPHIC_MODALITIES, why_no_chest_radiograph

RADIOGRAPHS = tuple(each for each in RADIOGRAPHIC_MODALITIES if each not in ("", "UNKNOWN"))
# In a study that also has CT or similar images, a series with one of these modalities is a dose sheet or a
# screenshot.
_UNSPECIFIC = {"OT", "SC", "UNKNOWN", ""}
_NO_IMAGES = {"SR", "PR", "KO", "DOC"}
_STUDY_KEYS = (
    *("StudyInstanceUID", "AccessionNumber", "StudyDate", "StudyTime", "ModalitiesInStudy"),
    *("PatientID", "PatientBirthDate"),
)
MINUTES_A_DAY = 24 * 60
# A response with fewer matches than this is assumed to be complete.
SMALLEST_LIMIT = 10
# A response with fewer matches than this causes no warning, even if its completeness cannot be checked.
SMALLEST_LIKELY_LIMIT = 50


@dataclass(frozen=True)
class Studies:
    found: list[Dataset]
    may_be_incomplete: bool


def _find_studies(link: client.Link, **keys: str) -> client.Matches:
    return link.find("STUDY", **dict.fromkeys(_STUDY_KEYS, "") | keys)


def by_accession(link: client.Link, accession: str) -> Studies:
    if re.search(r"[*?\\]", accession):  # DICOM would treat these characters as wildcards or separators.
        return Studies([], False)
    matches = _find_studies(link, AccessionNumber=accession)
    # Keep only exact matches, because some nodes also return numbers that start with the query.
    exact = [
        each
        for each in matches.found
        if tags.text(each, "AccessionNumber").casefold() == accession.casefold()
    ]
    is_crowded_out = not exact and len(matches.found) >= SMALLEST_LIKELY_LIMIT
    return Studies(exact, matches.is_cut_short or is_crowded_out)


def by_day(link: client.Link, day: date) -> Studies:
    return _DaySearch(link, day).run()


class _CannotSplit(Exception):
    """The query cannot be narrowed by time, because the node ignores time ranges or refuses all of them."""


class _DaySearch:
    """Lists a day's studies, narrowing the query by time and modality until every response is complete.

    A node that truncates a response at its limit may still report Success. The limit cannot be lower than the
    longest response so far. A shorter response is therefore complete, and a query with a response of that
    length must be split.
    """

    def __init__(self, link: client.Link, day: date) -> None:
        self._link, self._day = link, f"{day:%Y%m%d}"
        self._found: dict[str, Dataset] = {}
        self._longest = SMALLEST_LIMIT
        self._refusal: Exception | None = None
        self._has_named_a_limit = False
        self._was_answered = False

    def run(self) -> Studies:
        first = self._ask("")
        if self._is_whole(first):
            return Studies(list(self._found.values()), False)
        listed = len(self._found)
        is_whole = self._split_day("", first)
        has_limit = first is None or first.is_cut_short or len(self._found) > listed
        # Also search by modality, because a time range cannot find studies that have no study time.
        if has_limit or not is_whole:
            is_whole |= self._search_each_modality()
        if not is_whole and first and self._refusal and not self._ask(""):
            raise self._refusal  # The node refuses a query that it answered earlier, so it must be busy.
        has_limit |= len(self._found) > listed or self._longest >= SMALLEST_LIKELY_LIMIT
        return Studies(list(self._found.values()), has_limit and not is_whole)

    def _search_each_modality(self) -> bool:
        is_whole = True
        for modality in RADIOGRAPHS:
            answer = self._ask(modality)
            is_whole &= (
                self._is_whole(answer) or self._split_day(modality, answer) or self._is_believed(answer)
            )
            if self._refusal and not self._was_answered:
                raise self._refusal
        return is_whole

    def _is_believed(self, answer: client.Matches | None) -> bool:
        """Return whether a response can be trusted as complete, because this node reports its truncations.

        The evidence for that is that the node refuses the whole day's query, or reports it as truncated.
        """
        if answer is None or answer.is_cut_short or not self._has_named_a_limit:
            return False
        whole_day = self._ask("")
        return whole_day is None or whole_day.is_cut_short

    def _split_day(self, modality: str, answer: client.Matches | None) -> bool:
        try:
            is_whole = self._split(modality, answer, 0, MINUTES_A_DAY)
        except _CannotSplit:
            return False
        theirs = [
            each for each in self._found.values() if modality in ("", *tags.values(each, "ModalitiesInStudy"))
        ]
        return is_whole and bool(theirs) and all(tags.text(each, "StudyTime") for each in theirs)

    def _split(self, modality: str, answer: client.Matches | None, start: int, end: int) -> bool:
        """Query each half of a time range, recursively, and return whether all responses were complete."""
        if end - start < 2:
            return False
        middle = (start + end) // 2
        halves = {half: self._ask(modality, half) for half in ((start, middle), (middle, end))}
        is_unchanged = all(_uids(each) == _uids(answer) for each in halves.values())
        if is_unchanged and (answer or end - start < 4):
            raise _CannotSplit
        whole = [self._is_whole(part) or self._split(modality, part, *half) for half, part in halves.items()]
        return all(whole)

    def _ask(self, modality: str, minutes: tuple[int, int] | None = None) -> client.Matches | None:
        """Query the day's studies and return the matches, or None if the node refuses the query."""
        times = "-".join(map(_time_at, minutes or ()))
        try:
            answer = _find_studies(
                self._link, StudyDate=self._day, StudyTime=times, ModalitiesInStudy=modality
            )
        except (client.Busy, client.Rejected) as refusal:
            self._refusal, self._has_named_a_limit = refusal, True
            return None
        self._was_answered = True
        self._has_named_a_limit |= answer.is_cut_short
        self._longest = max(self._longest, len(answer.found))
        self._found |= {tags.text(each, "StudyInstanceUID"): each for each in answer.found}
        return answer

    def _is_whole(self, answer: client.Matches | None) -> bool:
        return answer is not None and not answer.is_cut_short and len(answer.found) < self._longest


def _time_at(minute: int) -> str:
    return "235959" if minute == MINUTES_A_DAY else f"{minute // 60:02}{minute % 60:02}00"


def _uids(answer: client.Matches | None) -> set[str] | None:
    return None if answer is None else {tags.text(each, "StudyInstanceUID") for each in answer.found}


def may_have_radiographs(study: Dataset) -> bool:
    return bool(
        _radiographic({str(each).upper() for each in tags.values(study, "ModalitiesInStudy")} or {""})
    )


def _radiographic(modalities: set[str]) -> set[str]:
    """Return those of a study's modalities whose series may hold an X-ray."""
    has_other_images = bool(modalities - set(RADIOGRAPHIC_MODALITIES) - _NO_IMAGES)
    return modalities.intersection(RADIOGRAPHIC_MODALITIES) - (_UNSPECIFIC if has_other_images else set())


def report_series(link: client.Link, study_uid: str) -> list[str]:
    """Return the UIDs of the study's series of structured reports."""
    matches = link.find("SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID="", Modality="SR")
    reports = (each for each in matches.found if tags.text(each, "Modality").upper() == "SR")
    return list(filter(None, dict.fromkeys(tags.text(each, "SeriesInstanceUID") for each in reports)))


def chest_series(link: client.Link, study_uid: str) -> list[str]:
    """Return the UIDs of the study's series that may hold a chest X-ray."""
    keys = dict.fromkeys(("SeriesInstanceUID", "Modality", "BodyPartExamined"), "")
    matches = link.find("SERIES", StudyInstanceUID=study_uid, **keys)
    if matches.is_cut_short or not matches.found:
        raise client.Rejected("The node did not list all of this study's series.")
    wanted = _radiographic({tags.text(each, "Modality").upper() for each in matches.found})
    chests = (
        each
        for each in matches.found
        if tags.text(each, "Modality").upper() in wanted and not why_no_chest_radiograph(each)
    )
    series_uids = list(dict.fromkeys(tags.text(each, "SeriesInstanceUID") for each in chests))
    if "" in series_uids:  # An empty UID in a C-MOVE could retrieve every series.
        raise client.Rejected("The node lists a series without its Series Instance UID.")
    return series_uids
