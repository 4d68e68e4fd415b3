"""Walks files, folders and archives, yielding each file's bytes or the reason not to decode it."""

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

# Matches a name with an image extension, or a typical name in a DICOM export, such as IM000001, I10 or a UID.
_FILM_NAME = re.compile(
    r".*\.(dcm|dicom|dic|ima|png|jpe?g|jfif|tiff?|bmp|webp|hei[cf])|(i|im|img|cr|dx)?[_.-]?\d[\d.]*",
    re.IGNORECASE,
)
_SYSTEM_PATH = re.compile(r"(^|/)(__MACOSX/|\._[^/]*$|(\.DS_Store|Thumbs\.db|desktop\.ini)$)", re.IGNORECASE)
# IHE's Portable Data for Imaging profile reserves this folder for a disc's web pages.
_WEB_COPY_PATH = re.compile(r"(^|/)IHE_PDI/", re.IGNORECASE)

_WEB_COPY = "This file is part of the disc's web pages, which only hold copies of its DICOM images."
_CANNOT_OPEN = (
    "The file or folder cannot be opened. Check that it exists and that you have permission to read it."
)


@dataclass(frozen=True)
class Entry:
    """One file, with either its bytes or the reason why it will not be decoded.

    A file is `skipped` if it is clearly not an X-ray, and `refused` if it may be one but cannot be used.
    """

    name: str
    data: bytes = field(default=b"", repr=False)
    skipped: str = ""
    refused: str = ""
    head: bytes = field(default=b"", repr=False)
    """The start of a skipped or refused file, kept because its header may identify a patient.

    A structured report is kept in full, because it may hold a vendor's result.
    """


def triage(name: str, data: bytes, *, on_disc: bool = False) -> Entry:
    """Decide whether to decode, skip or refuse one file of a batch.

    A file that is named like an X-ray but is not one is refused, not skipped, so that the user notices.
    `on_disc` means that the file came from an archive or from a folder with a DICOMDIR, where DICOM files
    without an image are normal and are skipped.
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
    """Return the number of entries that `walk_archive` will yield, or raise `Unreadable`.

    Only the archive's directory is read.
    """
    return len(open_archive(file, limits)[1])


def walk_archive(file: BinaryIO, limits: Limits) -> Iterator[Entry]:
    """Yield the files in a ZIP archive, holding only one in memory at a time.

    Raise `Unreadable` in the same cases as `check_archive`.
    """
    archive, members = open_archive(file, limits)
    for member in members:
        read = partial(read_member, archive, member)
        yield _among_others(_printable(member_name(member)), member.file_size, read, limits, on_disc=True)


def walk(path: Path, limits: Limits) -> Iterator[Entry]:
    """Yield an entry for each file at or below `path`, with its name relative to `path`.

    Errors are not raised. They are reported in the entry's `refused` field.
    """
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
        elif child.resolve() not in parents:  # Do not follow a symbolic link back to a parent folder.
            yield from _walk_folder(child, name + "/", limits, on_disc=on_disc, parents=parents)


def _walk_file(
    path: Path, name: str, limits: Limits, *, named_directly: bool, on_disc: bool
) -> Iterator[Entry]:
    try:
        if path.exists() and not path.is_file():  # Opening a named pipe would block for ever.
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
        # Read only the start of an oversized file. That is enough to tell an X-ray, which is refused, from
        # something like a viewer's installer, which is skipped.
        data = read(size + 1 if size <= limits.film_bytes else sniffing.HEADER_REACH)
        entry = triage(name, data, on_disc=on_disc)
        if entry.data:
            limits.check_film_bytes(size)
    except Unreadable as error:
        return Entry(name, refused=str(error), head=data)
    return entry


def _printable(name: str) -> str:
    """Normalise a name's accents, and replace characters that a database would reject with underscores."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "_", unicodedata.normalize("NFC", name))
