"""Splitting of an HL7 v2 message into segments and fields, and decoding of its escape sequences.

This does not use an HL7 library, because the available ones truncate a report at an unescaped delimiter or
reject messages that real systems send.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from classifier.radiology import values
from classifier.radiology.incoming import BadMessage

NO_HEADER = "The message does not start with a valid MSH segment."
_HEADER_REACH = 8192
_HEADER = re.compile(r"(?:^|[\r\n])[ \t]*+(MSH([!-/:-@\[-`{-~])[^\r\n]*+)")
_LINE = re.compile(r"([^\r\n]*+)(\r\n|[\r\n]|\Z)")
_SEGMENT_NAME = re.compile(r"[A-Z][A-Z0-9]{2}")
_AFTER_AN_OBSERVATION = re.compile(r"OB[XR]|NTE|ORC|PID|MSH|ADD|IPC|PRT|SPM|FT1|CTI|DSC|[BF]TS|Z..")
_CHARACTER_SETS = {
    **{f"8859/{part}": f"iso8859-{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)},
    **{"GB 18030-2000": "gb18030", "KS X 1001": "euc_kr", "BIG-5": "big5"},
}


@dataclass(frozen=True)
class Delimiters:
    field: str = "|"
    component: str = "^"
    repeat: str = "~"
    escape: str = "\\"
    subcomponent: str = "&"
    character_set: str = ""

    @cached_property
    def _sequences(self) -> re.Pattern[str]:
        mark = re.escape(self.escape)
        commands = r"\.(?:br|ce|fi|nf|(?:sp|sk|in|ti) ?[+-]?\d{0,3})"
        return re.compile(
            rf"{mark}([FSTREHN]|(?i:{commands})|X(?:[0-9a-fA-F]{{2}})++|[CM][0-9a-fA-F]{{4,6}}){mark}"
        )

    def unescaped(self, text: str) -> str:
        """Decode HL7 escape sequences. An escape character that does not start a valid sequence is kept."""
        return self._sequences.sub(self._meaning, text) if self.escape in text else text

    def _meaning(self, found: re.Match[str]) -> str:
        sequence = found[1]
        if sequence[0] == "X":
            return values.decoded(bytes.fromhex(sequence[1:]), self.character_set)
        if sequence[0] == ".":
            return {"br": "\n", "ce": "\n", "sp": "\n\n", "sk": " "}.get(sequence[1:3].lower(), "")
        delimiters = (self.field, self.component, self.subcomponent, self.repeat, self.escape)
        return dict(zip("FSTRE", delimiters, strict=True)).get(sequence, "")


@dataclass(frozen=True)
class Segment:
    fields: list[str] = field(repr=False)
    """The fields as they were sent, numbered as in the standard. Field 0 is the segment's name."""
    delimiters: Delimiters

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, number: int) -> str:
        value = self.fields[number] if number < len(self.fields) else ""
        return "" if value == '""' else value

    def components(self, number: int) -> list[str]:
        """Return the components of a field's first repeat."""
        first = self.raw(number).partition(self.delimiters.repeat)[0]
        return [self.delimiters.unescaped(each).strip() for each in first.split(self.delimiters.component, 9)]

    def value(self, number: int) -> str:
        return self.components(number)[0]

    def repeats(self, number: int) -> list[str]:
        """Return the first component of each of a field's repeats."""
        repeats = self.raw(number).split(self.delimiters.repeat, values.MOST_IDENTIFIERS)
        firsts = (each.partition(self.delimiters.component)[0] for each in repeats[: values.MOST_IDENTIFIERS])
        return [self.delimiters.unescaped(each) for each in firsts if each != '""']


def header_of(data: bytes) -> Segment:
    """Return the MSH segment, decoded as Latin-1 so that its fields can be echoed byte for byte."""
    start = data[:_HEADER_REACH].removeprefix(b"\xef\xbb\xbf").decode("latin-1")
    if not (found := _HEADER.search(start)):
        raise BadMessage(NO_HEADER)
    separator = found[2]
    _, stated, *rest = found[1].split(separator)
    # Some senders leave out the last delimiters, which they never use.
    marks = [*stated[:4], *"\0\1\2\3"[len(stated) :]]
    if not 2 <= len(stated) <= 5 or len(set(marks)) < 4 or not re.fullmatch(r"[!-/:-@\[-`{-~]+", stated):
        raise BadMessage(NO_HEADER)
    fields = ["MSH", separator, stated, *rest]
    declared = fields[18].partition(marks[1])[0].strip().upper() if len(fields) > 18 else ""
    component, repeat, escape, subcomponent = marks
    character_set = _CHARACTER_SETS.get(declared, "")
    return Segment(fields, Delimiters(separator, component, repeat, escape, subcomponent, character_set))


def segments_of(data: bytes) -> Iterator[Segment]:
    delimiters = header_of(data).delimiters
    for line in _whole_lines(values.decoded(data, delimiters.character_set), delimiters.field):
        fields = line.split(delimiters.field)
        if fields[0] == "MSH":
            fields.insert(1, delimiters.field)
        yield Segment(fields, delimiters)


def _whole_lines(text: str, separator: str) -> Iterator[str]:
    """Yield the text of each segment, appending ADD segments and stray lines to the segment before them."""
    parts: list[str] = []
    separators = 0
    for found in _LINE.finditer(text):
        line = found[1]
        start = line.lstrip(" \t")
        name = start[:3] if start[3:4] == separator else ""
        is_inside_text = bool(parts) and parts[0].startswith("OBX") and separators == 5
        if name == "ADD" and parts:
            line = start[4:]
            parts.append(line)
        elif (_AFTER_AN_OBSERVATION if is_inside_text else _SEGMENT_NAME).fullmatch(name):
            if parts:
                yield "".join(parts).rstrip("\n")
            parts, separators = [start], 0
        elif parts:
            parts += ["\n", line]
        separators += line.count(separator)
    if parts:
        yield "".join(parts).rstrip("\n")
