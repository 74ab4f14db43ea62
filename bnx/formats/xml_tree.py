"""XML as elements that know their offsets. Entities are refused, so nothing expands or loads."""

import html
import itertools
import re
from dataclasses import dataclass, field
from xml.parsers import expat

from bnx.formats.draft import FormatError, blanked

# The text is decoded already, and XMLBIF 0.2 opens with `<?XML`, which XML forbids.
_DECLARATION = re.compile(r"<\?xml\s[^<>\n]*\?>", re.I)
_MAX_DEPTH = 100


@dataclass
class Element:
    """Tags and the names of attributes are in lower case."""

    tag: str
    attributes: dict[str, str]
    at: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def find(self, tag: str) -> "Element | None":
        found = self.all(tag)
        if found[1:]:
            raise FormatError(found[1].at, f"<{self.tag}> has a second <{tag}>")
        return found[0] if found else None

    def one(self, tag: str) -> "Element":
        if child := self.find(tag):
            return child
        raise FormatError(self.at, f"<{self.tag}> needs a <{tag}>")

    def text_of(self, tag: str) -> str:
        return child.text if (child := self.find(tag)) else ""

    def attribute(self, name: str) -> str:
        if not self.attributes.get(name, "").strip():
            raise FormatError(self.at, f"<{self.tag}> needs the attribute `{name}`")
        return self.attributes[name].strip()


def read_xml(text: str, root: str) -> Element:
    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = parser.specified_attributes = True
    starts = list(itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
    stack = [Element("", {}, 0)]

    def here() -> int:
        return starts[min(parser.CurrentLineNumber, len(starts)) - 1] + parser.CurrentColumnNumber

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > _MAX_DEPTH:
            raise FormatError(here(), f"the nesting is deeper than the limit of {_MAX_DEPTH}")
        element = Element(tag.lower(), {k.lower(): v for k, v in attributes.items()}, here())
        stack[-1].children.append(element)
        stack.append(element)

    def refuse(name: str, *_: object) -> None:
        raise FormatError(here(), f"XML entities are not allowed; write out the text of &{name};")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda piece: stack[-1].pieces.append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(blanked(_DECLARATION, text).encode(errors="surrogatepass"), True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise FormatError(here(), f"this is not valid XML: {cause}") from None
    [top] = stack[0].children
    if top.tag != root:
        wanted = "XMLBIF's <BIF> or XDSL's <smile>"
        raise FormatError(top.at, f"this XML is a <{top.tag}>, not {wanted}")
    return top


def escaped(text: str) -> str:
    """Text for an element or a quoted attribute. XML has no way to write a control character."""
    return html.escape(re.sub(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text))


def tagged(tag: str, text: str, depth: int) -> str:
    """A line that holds one element, or nothing if there is no text."""
    return f"{'  ' * depth}<{tag}>{escaped(text)}</{tag}>\n" if text else ""
