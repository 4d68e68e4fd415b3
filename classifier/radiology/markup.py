"""Conversion of HTML and RTF to plain text, in time that is linear in the length of the input."""

import html
import re

from striprtf.striprtf import rtf_to_text

# Python's own HTML parser takes quadratic time on unclosed tags in the versions that are supported.
_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<[!?][^<>]*+>|<(/?)([a-zA-Z][\w:.-]*+)([^<>]*+)>", re.DOTALL)
_BREAKING_TAG = re.compile(r"[<:](br|p|li|tr|h[1-6])[\s/>]|</div>\s*+<div", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"&#\d{8,}")
_HIDDEN = {"script", "style", "title", "del", "s", "strike"}
_LINES = {"br", "li", "tr", "dt", "div"}
_PARAGRAPHS = {"p", "pre", "table", "ul", "ol", "dl", "hr", "section", "blockquote", "caption"}
_HEADINGS = {f"h{level}" for level in range(1, 7)}
_CELLS = {"td", "th", "dd"}
_PICTURE_DATA = re.compile(r"[0-9a-fA-F]{64,}")


class Layout:
    """Collects the text of a marked-up document, in which only tags make line breaks."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._breaks = self._cells = 0

    def write(self, text: str, is_preformatted: bool = False) -> None:
        if text.strip() or (is_preformatted and "\n" in text):
            self._parts += ["\n" * self._breaks, text if is_preformatted else re.sub(r"\s+", " ", text)]
            self._breaks = 0
        elif text and self._parts and not self._breaks:
            self._parts[-1] += "" if self._parts[-1].endswith(" ") else " "

    def new_line(self, breaks: int = 1) -> None:
        self._breaks = max(self._breaks, breaks)

    def new_row(self) -> None:
        self._cells = 0
        self.new_line()

    def new_cell(self) -> None:
        """Start a table cell, so that a row reads like the template line "Pneumothorax: none"."""
        self._cells += 1
        if self._cells == 2:
            self.end_label()
        self.write(" ")

    def end_label(self) -> None:
        if self._parts:
            last = self._parts.pop().rstrip()
            self._parts += [last, " " if last.endswith((":", ".")) or not last else ": "]

    def text(self) -> str:
        return "\n".join(" ".join(line.split()) for line in "".join(self._parts).split("\n"))


def html_to_text(source: str) -> str:
    layout, position, hidden_by = Layout(), 0, ""
    # Plain text with a few words in bold keeps its own line breaks.
    is_preformatted = not _BREAKING_TAG.search(source)
    for tag in _TAG.finditer(source):
        if not hidden_by:
            layout.write(_unescaped(source[position : tag.start()]), is_preformatted)
        position = tag.end()
        is_end, name = bool(tag[1]), (tag[2] or "").lower().rpartition(":")[2]
        if hidden_by:
            hidden_by = "" if is_end and name == hidden_by else hidden_by
        elif name in _HIDDEN:
            hidden_by = "" if is_end or tag[3].endswith("/") else name
        else:
            is_preformatted = not is_end if name == "pre" else is_preformatted
            _lay_out(layout, name, is_end)
    if not hidden_by:
        layout.write(_unescaped(source[position:]), is_preformatted)
    return layout.text()


def _unescaped(text: str) -> str:
    """Replace character references, except numbers so long that Python refuses to parse them."""
    return html.unescape(_LONG_NUMBER.sub(" ", text)) if "&" in text else text


def _lay_out(layout: Layout, name: str, is_end: bool) -> None:
    if name in _HEADINGS and is_end:
        layout.end_label()
        layout.new_line()
    elif name in _PARAGRAPHS or name in _HEADINGS:
        layout.new_line(2)
    elif name in ("tr", "dt"):
        layout.new_row()
    elif name in _LINES:
        layout.new_line()
    elif name in _CELLS and not is_end:
        layout.new_cell()


def rtf_to_plain_text(source: str) -> str:
    """Return the text of an RTF document. Raise ValueError if it is damaged."""
    # striprtf's patterns for font tables and hyperlinks take more than linear time, and neither is needed.
    source = source.replace(r"\fonttbl", r"\*\fonts")
    source = re.sub(r"(?i)\\field\{", r"\\field {", _PICTURE_DATA.sub("", source))
    try:
        text = rtf_to_text(source, errors="replace")
    except (ValueError, TypeError, LookupError, OverflowError):
        raise ValueError("The RTF is damaged.") from None
    # striprtf ends each table cell with a bar.
    return "\n".join(line.removesuffix("|").replace("|", ": ", 1) for line in text.split("\n"))
