"""Adds the files of a batch in order. New images are committed in groups, which is much faster."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from classifier.imaging import sniffing
from classifier.imaging.sources import Entry
from classifier.models import Case, Copy, Upload
from classifier.services.cases import intake, result_files
from classifier.services.cases.intake import Arrival, Sender, turn_away
from classifier.services.shared.errors import Refusal

# A group ends once it has this many files or bytes. This limits its memory use and how long it holds the case
# lock.
GROUP_FILES = 20
GROUP_BYTES = 16_000_000

Sent = tuple[Sender, Entry]


def add(sent: Iterable[Sent]) -> Iterator[Upload]:
    """Add the files, and yield each file's upload once it is committed.

    The `Sender` objects must be identical except for the details that the user typed.
    """
    for group in _groups(sent):
        for are_images, run in groupby(group, lambda each: _is_image(each[1])):
            if are_images:
                yield from _add_images([Arrival.of(sender, entry.name, entry.data) for sender, entry in run])
            else:
                yield from (_add_other(*each) for each in run)


def _groups(sent: Iterable[Sent]) -> Iterator[list[Sent]]:
    """Yield each group as soon as it is full, so that no further large file is read before it is stored."""
    group: list[Sent] = []
    for each in sent:
        group.append(each)
        size = sum(len(entry.data) + len(entry.head) for _, entry in group)
        if len(group) == GROUP_FILES or size >= GROUP_BYTES:
            yield group
            group = []
    yield group


def _is_image(entry: Entry) -> bool:
    return not (entry.skipped or entry.refused or sniffing.is_structured_report(entry.data))


def _add_images(arrivals: Sequence[Arrival]) -> Iterator[Upload]:
    hashes = [each.upload.sha256 for each in arrivals]
    known = {
        sha256
        for kind in (Case, Copy)
        for sha256 in kind._default_manager.filter(sha256__in=hashes).values_list("sha256", flat=True)
    }

    def is_first_of_its_file(arrival: Arrival) -> bool:
        is_known = arrival.upload.sha256 in known
        known.add(arrival.upload.sha256)
        return not is_known

    for are_new, members in groupby(arrivals, is_first_of_its_file):
        run = list(members)
        if are_new and intake.submit_new(run):
            yield from (each.upload for each in run)
        else:
            yield from map(_add_alone, run)


def _add_alone(arrival: Arrival) -> Upload:
    try:
        return intake.submit(arrival)[0]
    except Refusal as refusal:
        path = arrival.upload.path
        return turn_away(arrival.sender, path, Upload.Outcome.REFUSED, str(refusal), arrival.data)


def _add_other(sender: Sender, entry: Entry) -> Upload:
    if result := result_files.read(data := entry.data or entry.head):
        if_unused = Upload.Outcome.REFUSED if entry.refused else Upload.Outcome.SKIPPED
        return result_files.submit(sender, entry.name, data, result, if_unused)
    if entry.skipped:
        return turn_away(sender, entry.name, Upload.Outcome.SKIPPED, entry.skipped, entry.head)
    if entry.refused:
        return turn_away(sender, entry.name, Upload.Outcome.REFUSED, entry.refused, entry.head)
    return _add_alone(Arrival.of(sender, entry.name, entry.data))
