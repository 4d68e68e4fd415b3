"""Parsing of a CDA document's XML, and extraction of the text of its sections."""

from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from classifier.radiology.incoming import BadMessage
from classifier.radiology.markup import Layout
from classifier.radiology.sections import BACKGROUND, Section, heading_for, joined
from classifier.radiology.values import one_line

__all__ = ["Element", "parse", "text_of_sections"]


def parse(source: str) -> Element:
    """Parse a CDA document, and drop the namespaces from its tags. Entity declarations are refused."""
    try:
        root = ElementTree.fromstring(source.lstrip("\ufeff \t\r\n"))
    except (ElementTree.ParseError, ValueError, LookupError):
        raise BadMessage("The XML is not well formed, or it declares entities.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "ClinicalDocument":
        raise BadMessage("The XML is not a CDA document. Its root element must be ClinicalDocument.")
    return root


def text_of_sections(document: Element) -> str:
    """Return the narrative text of every section under its heading.

    Coded entries are skipped, because they only repeat the narrative.
    """
    sections = []
    waiting = [
        (each, "") for each in reversed(document.findall("component/structuredBody/component/section"))
    ]
    while waiting:
        section, outer = waiting.pop()
        title, code = one_line(section.findtext("title", "")).rstrip(":"), section.find("code")
        heading = heading_for(title, "" if code is None else code.get("code", ""))
        heading = heading or (outer if outer in BACKGROUND else "")
        if (content := section.find("text")) is not None and (text := _text_of(content)).strip():
            sections.append(Section(heading, text if heading or not title else f"{title}: {text.lstrip()}"))
        waiting += [(each, heading) for each in reversed(section.findall("component/section"))]
    return joined(sections)


def _text_of(content: Element) -> str:
    layout, waiting = Layout(), [(content, False)]
    while waiting:
        element, is_end = waiting.pop()
        _lay_out(layout, element.tag, is_end)
        if is_end:
            layout.write("" if element is content else element.tail or "")
            continue
        waiting.append((element, True))
        if element.get("revised") != "delete":
            layout.write(element.text or "")
            waiting += [(child, False) for child in reversed(element)]
    return layout.text().strip()


def _lay_out(layout: Layout, tag: str, is_end: bool) -> None:
    if tag in ("paragraph", "list", "table"):
        layout.new_line(2)
    elif tag in ("br", "item", "tr"):
        layout.new_row()
    elif tag == "caption" and is_end:
        layout.end_label()
    elif tag in ("td", "th") and not is_end:
        layout.new_cell()
