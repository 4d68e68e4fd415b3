"""Files, folders and archives as one stream of entries, each a film to decode or a reason not to."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from classifier.imaging import sniffing
from classifier.imaging.archives import member_name, open_archive, read_member
from classifier.imaging.limits import Limits
from classifier.imaging.radiograph import Unreadable

# A picture's extension, or a name as DICOM exports give them: IM000001, I10, a UID.
_FILM_NAME = re.compile(
    r".*\.(dcm|dicom|dic|ima|png|jpe?g|jfif|tiff?|bmp|webp|hei[cf])|(i|im|img|cr|dx)?[_.-]?\d[\d.]*",
    re.IGNORECASE,
)
_SYSTEM_PATH = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|(\.DS_Store|Thumbs\.db|desktop\.ini)$)", re.IGNORECASE)
# IHE's Portable Data for Imaging profile keeps this folder for a disc's web pages.
_WEB_COPY_PATH = re.compile(r"(^|/)IHE_PDI/", re.IGNORECASE)

_WEB_COPY = "This belongs to the disc's web pages, whose pictures are copies of its DICOM films."
_CANNOT_OPEN = "The file or folder cannot be opened. Check that it exists and that you may read it."


@dataclass(frozen=True)
class Entry:
    """One file: a film's bytes, or why it is skipped (no film) or refused (it may have been one)."""

    name: str
    data: bytes = field(default=b"", repr=False)
    skipped: str = ""
    refused: str = ""
    head: bytes = field(default=b"", repr=False)
    """The start of a file that is skipped or refused, whose header may still name a patient.

    A structured report is here in full, because it may hold a vendor's result.
    """


def triage(name: str, data: bytes, *, on_disc: bool = False) -> Entry:
    """Sort a file that came among others. One named as a film is refused, not skipped, if it is none.

    `on_disc` says that it came in an archive or below a DICOMDIR, where reports are to be expected.
    """
    entry = _sorted(name, data, on_disc)
    if entry.data:
        return entry
    return replace(entry, head=data if sniffing.is_structured_report(data) else data[: sniffing.HEADER_REACH])


def _sorted(name: str, data: bytes, on_disc: bool) -> Entry:
    if _SYSTEM_PATH.search(name):
        return Entry(name, skipped=sniffing.SYSTEM_FILE)
    is_dicom = sniffing.film_format(data) == "DICOM"
    if _WEB_COPY_PATH.search(name) and not is_dicom:
        return Entry(name, skipped=_WEB_COPY)
    reason = sniffing.not_a_film(data)
    if not reason:
        return Entry(name, data)
    if reason in (sniffing.SYSTEM_FILE, sniffing.ICON, sniffing.DICOM_INDEX) or (is_dicom and on_disc):
        return Entry(name, skipped=reason)
    is_picture = reason == sniffing.UNSUPPORTED or (reason == sniffing.GIF and not on_disc)
    if (
        is_picture
        or reason in (sniffing.ZIP_ARCHIVE, sniffing.OTHER_ARCHIVE)
        or _FILM_NAME.fullmatch(name.split("/")[-1])
    ):
        return Entry(name, refused=reason)
    return Entry(name, skipped=reason)


def check_archive(file: BinaryIO, limits: Limits) -> int:
    """How many entries `walk_archive` will give. Raises Unreadable, having read the directory alone."""
    return len(open_archive(file, limits)[1])


def walk_archive(file: BinaryIO, limits: Limits) -> Iterator[Entry]:
    """A ZIP's files, one in memory at a time. Raises as `check_archive` does."""
    archive, members = open_archive(file, limits)
    for member in members:
        read = partial(read_member, archive, member)
        yield _among_others(_printable(member_name(member)), member.file_size, read, limits, on_disc=True)


def walk(path: Path, limits: Limits) -> Iterator[Entry]:
    """Each file at or below `path`, named from there. Whatever goes wrong is an entry's reason."""
    if path.is_dir():
        yield from _walk_folder(path, "", limits, on_disc=False, parents=frozenset())
    else:
        yield from _walk_file(path, _printable(path.name), limits, named_directly=True, on_disc=False)


def _walk_folder(
    folder: Path, prefix: str, limits: Limits, *, on_disc: bool, parents: frozenset[Path]
) -> Iterator[Entry]:
    try:
        children = sorted(folder.iterdir())
    except OSError:
        yield Entry(prefix or _printable(folder.name), refused=_CANNOT_OPEN)
        return
    on_disc = on_disc or any(child.name.upper() == "DICOMDIR" for child in children)
    parents |= {folder.resolve()}
    for child in children:
        name = prefix + _printable(child.name)
        if not os.path.isdir(child):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            yield from _walk_file(child, name, limits, named_directly=False, on_disc=on_disc)
        elif child.resolve() not in parents:  # A link may lead back up.
            yield from _walk_folder(child, name + "/", limits, on_disc=on_disc, parents=parents)


def _walk_file(
    path: Path, name: str, limits: Limits, *, named_directly: bool, on_disc: bool
) -> Iterator[Entry]:
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise Unreadable("This is not an ordinary file.")
        size = path.stat().st_size
        with path.open("rb") as file:
            is_archive = sniffing.is_archive(file.read(sniffing.HEAD_BYTES))
            file.seek(0)
            if is_archive:
                for entry in walk_archive(file, limits):
                    yield entry if named_directly else replace(entry, name=f"{name}/{entry.name}")
            elif named_directly:
                limits.check_film_bytes(size)
                yield Entry(name, file.read())
            else:
                yield _among_others(name, size, file.read, limits, on_disc=on_disc)
    except Unreadable as error:
        yield Entry(name, refused=str(error))
    except OSError:
        yield Entry(name, refused=_CANNOT_OPEN)


def _among_others(
    name: str, size: int, read: Callable[[int], bytes], limits: Limits, *, on_disc: bool
) -> Entry:
    data = b""
    try:
        # An oversized file's start is enough to tell a viewer's installer from a film.
        data = read(size + 1 if size <= limits.film_bytes else sniffing.HEADER_REACH)
        entry = triage(name, data, on_disc=on_disc)
        if entry.data:
            limits.check_film_bytes(size)
    except Unreadable as error:
        return Entry(name, refused=str(error), head=data)
    return entry


def _printable(name: str) -> str:
    """One spelling of accents, and no control character or undecodable byte for a database to choke on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "_", unicodedata.normalize("NFC", name))
