"""The syntax that Hugin's NET and Netica's DNE share: `head { key = value; ... }`, nested."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnx.formats.draft import FormatError, blanked

_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_STATEMENT = re.compile(
    rf'\s*+((?P<key>\w++)\s*+=(?P<value>(?:[^;{{}}"]++|{_STRING})*+)(?P<end>[;{{])'
    r'|(?P<head>[^;{}="]*+)\{|(?P<close>\})|;)'
)
_STRINGS = re.compile(_STRING)
_WORD = re.compile(rf'{_STRING}|[^\s,()"]+')
_ENTRY = re.compile(rf'{_STRING}|,|[^\s,()"]+')
_ESCAPE = re.compile(r"\\(\n[ \t]*(?:\\\|)?|.)")
_MAX_DEPTH = 100


class Attribute(NamedTuple):
    key: str
    """As the file spells it."""
    value: str
    at: int

    def words(self) -> list[str]:
        """The items of a list, however it nests."""
        self.check_parentheses()
        if '"' not in self.value:
            return self.value.replace("(", " ").replace(")", " ").replace(",", " ").split()
        return [_unquoted(word) for word in _WORD.findall(self.value)]

    def entries(self) -> list[str]:
        """The items of a flat list with commas, in which an empty one holds its place."""
        self.check_parentheses()
        groups: list[list[str]] = [[]]
        for word in _ENTRY.findall(self.value):
            if word == ",":
                groups.append([])
            else:
                groups[-1].append(_unquoted(word))
        return [word for group in groups for word in group or [""]] if groups != [[]] else []

    def check_parentheses(self) -> None:
        marks = np.frombuffer(_STRINGS.sub("", self.value).encode(errors="replace"), np.uint8)
        depths = np.where(marks[(marks == ord("(")) | (marks == ord(")"))] == ord("("), 1, -1)
        if depths.sum() or (depths.cumsum() < 0).any():
            raise FormatError(self.at, f"`{self.key}` has an unmatched parenthesis")


@dataclass
class Block:
    head: str
    at: int
    fields: dict[str, Attribute] = field(default_factory=dict)
    """By key, in lower case."""
    blocks: list["Block"] = field(default_factory=list)

    def words(self, key: str) -> list[str]:
        return self.fields[key].words() if key in self.fields else []

    def entries(self, key: str) -> list[str]:
        return self.fields[key].entries() if key in self.fields else []

    def text(self, key: str) -> str:
        return "".join(self.words(key))


def read_blocks(text: str, comment: str, keys: Collection[str]) -> Block:
    """The whole file as a block. `comment` is the pattern of one; `keys` bear on the model."""
    # An open string runs to the end, so that no later quote is tried again.
    text = blanked(re.compile(rf'({_STRING}|"(?s:.*))|{comment}'), text)
    stack, end = [Block("", 0)], 0
    while match := _STATEMENT.match(text, end):
        at, end = match.start(1), match.end()
        if match["close"]:
            if len(stack) == 1:
                raise FormatError(at, "this brace closes nothing")
            stack.pop()
        elif match["end"] == ";":
            _add(stack[-1], Attribute(match["key"], match["value"].strip(), at), keys)
        elif match[1] != ";":
            if len(stack) > _MAX_DEPTH:
                raise FormatError(at, f"the nesting is deeper than the limit of {_MAX_DEPTH}")
            stack[-1].blocks.append(block := Block(" ".join(match[1][:-1].split()), at))
            stack.append(block)
    if rest := text[end:].lstrip():
        found = rest.split(None, 1)[0][:40]
        message = f"expected `key = value;` or a block at {found!r}; is a ; or a quote missing?"
        raise FormatError(len(text) - len(rest), message)
    if stack[1:]:
        raise FormatError(stack[-1].at, "this block is never closed")
    return stack[0]


def _add(block: Block, entry: Attribute, keys: Collection[str]) -> None:
    key = entry.key.lower()
    # Otherwise the next field would be lost in this one. Only Hugin's expressions compare.
    if "=" in entry.value and key != "model_data" and "=" in _STRINGS.sub("", entry.value):
        raise FormatError(entry.at, f"`{entry.key}` lacks its closing ;")
    first = block.fields.setdefault(key, entry)
    # Hugin writes both HR_Html_Desc and HR_HTML_Desc.
    if first.value != entry.value and (first.key == entry.key or key in keys):
        raise FormatError(entry.at, f"`{entry.key}` is repeated")


def _unquoted(word: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        return {"\n": "", "n": "\n", "t": "\t", "r": ""}.get(escape[1][0], escape[1])

    return _ESCAPE.sub(meaning, word[1:-1]) if word.startswith('"') else word
