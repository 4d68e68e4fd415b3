"""Extraction of a report's text from the OBX segments of one order."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile

from classifier.radiology import bodies
from classifier.radiology.bodies import Body
from classifier.radiology.hl7.segments import Segment
from classifier.radiology.incoming import Unreadable
from classifier.radiology.sections import ADDENDUM, Section, heading_for, is_short_answer

_BODY_TYPES = ("TX", "FT", "ST", "ED", "RP", "")
_STATUS = re.compile(r"[ACDFIPRSUWX]")
_WORDS = re.compile(r"[^\W\d]{3}")
_UID = re.compile(r"\d++(\.\d++){2,}+")
_STUDY_UID = re.compile(r"113014|110180|(dicom )?study( instance)? ?uid|dicom study", re.IGNORECASE)


def _names(observation: Segment) -> list[str]:
    """Return the identifiers in OBX-3: any section suffix (IMP in `71020&IMP`), the code and the name."""
    code, name = [*observation.components(3), ""][:2]
    return [*reversed(code.split(observation.delimiters.subcomponent, 2)), name]


def study_uid(observation: Segment) -> str:
    """Return the Study Instance UID that this segment gives, or an empty string."""
    is_study = any(_STUDY_UID.fullmatch(name) for name in _names(observation))
    return next(filter(_UID.fullmatch, observation.components(5)), "") if is_study else ""


def is_part_of_the_body(observation: Segment) -> bool:
    return observation.value(2).upper() in _BODY_TYPES and not (
        _UID.fullmatch(observation.raw(5).strip()) or study_uid(observation)
    )


def is_addendum(observation: Segment) -> bool:
    return heading_for(*_names(observation)) == ADDENDUM


def with_whole_text(observation: Segment) -> Segment:
    """Repair an OBX segment whose text contains unescaped field separators, which shift the later fields."""
    fields = observation.fields
    statuses = (at for at in range(11, len(fields)) if _STATUS.fullmatch(fields[at]))
    status_at = next(statuses, 0)
    extra = status_at - 11 if status_at else len(list(takewhile(_WORDS.search, fields[6:])))
    if not extra:
        return observation
    separator = observation.delimiters.field
    text = separator.join(fields[5 : 6 + extra]).rstrip(separator)
    return Segment([*fields[:5], text, *fields[6 + extra :]], observation.delimiters)


def read(observations: Sequence[Segment], procedure: Sequence[str]) -> tuple[list[Section], Body]:
    """Return the readable sections of a report, and a `Body` with the reason to give if there are none.

    If any section is too long, no sections are returned. `procedure` holds the order's own code and name,
    which some systems repeat in OBX-3.
    """
    sections, failures = [], []
    runs = [list(run) for _, run in groupby(observations, _kind)]
    for run in runs:
        names = _names(run[0])
        heading, body = heading_for(*names), _body(run)
        if body.unreadable == Unreadable.TOO_LONG:
            return [], body
        if body.unreadable:
            failures.append(body)
        elif (
            len(runs) > 1 and not heading and names[-1] not in ("", *procedure) and is_short_answer(body.text)
        ):
            sections.append(Section("", f"{names[-1]}: {body.text}"))
        else:
            sections.append(Section(heading, body.text))
    return sections, bodies.why_none_is_readable(failures)


def _kind(observation: Segment) -> tuple[str, ...]:
    """Return a grouping key that is equal for consecutive segments of one text or one file."""
    names, value_type = _names(observation), observation.value(2).upper()
    if value_type in ("ED", "RP"):
        return value_type, *_encapsulated(observation)[:2]
    return "TX", heading_for(*names) or names[-1].rstrip("0123456789 ")


def _encapsulated(observation: Segment) -> tuple[str, str, str]:
    """Return the media type, the encoding and the data of an ED value."""
    parts = observation.raw(5).split(observation.delimiters.component, 4)
    if len(parts) < 5 and len(parts[-1]) < 20:  # The value is only a pointer, or has no data.
        return "/".join(parts), "", ""
    encoding = parts[-2].strip().lower() if len(parts) > 1 else ""
    return "/".join(parts[-4:-2]), encoding, parts[-1]


def _body(run: list[Segment]) -> Body:
    value_type = run[0].value(2).upper()
    if value_type == "RP":
        return bodies.reference_to(run[0].raw(5))
    if value_type != "ED":
        return bodies.from_text(_text(run[0], (each.raw(5) for each in run)))
    media_type, encoding, _ = _encapsulated(run[0])
    data = _text(run[0], (_encapsulated(each)[2] for each in run))
    if "pdf" in media_type.lower():
        return Body(unreadable=Unreadable.PDF)
    if encoding == "base64":
        return bodies.from_base64(data, media_type)
    if encoding == "hex":
        try:
            return bodies.from_bytes(bytes.fromhex("".join(data.split())), media_type)
        except ValueError:
            return Body(unreadable=Unreadable.DAMAGED)
    return bodies.from_text(data, media_type)


def _text(first: Segment, pieces: Iterable[str]) -> str:
    """Join OBX-5 values into one text.

    Each repetition starts a new line, and `^` and `&` are kept as text.
    """
    delimiters, lines = first.delimiters, list(pieces)
    if not _is_rtf(lines):  # Some systems do not escape the backslashes of RTF.
        lines = [delimiters.unescaped(each.replace(delimiters.repeat, "\n")) for each in lines]
    return "".join(_rtf_pieces(lines)) if _is_rtf(lines) else "\n".join(lines)


def _is_rtf(lines: list[str]) -> bool:
    return lines[0].lstrip().startswith("{\\rtf")


def _rtf_pieces(pieces: list[str]) -> Iterator[str]:
    """Yield the pieces of a split RTF document, restoring the line end after a final `par` or `line`.

    Other pieces are left as they are, because a split at a fixed length can fall inside a control word.
    """
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
        ends_a_line = piece.endswith(("\\par", "\\line")) and not following.startswith("d")
        yield f"{piece}\n" if ends_a_line else piece
