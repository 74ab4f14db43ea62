"""Replacing entries of a YAML file's mappings, and leaving every other character as it is."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from bnx.formats.yaml_tree import line_starts
from bnx.formats.yaml_writer import dump, inline
from bnx.model.reading import Path

_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?")
_COMMENT = re.compile(r"[ \t]+#.*")
_ONE_LINE = 72  # characters, past which nested mappings inside braces get a line for each entry


class Edit(NamedTuple):
    path: Path
    """Of a mapping."""
    key: str
    entries: Mapping[str, Any]
    """What takes the place of that key and its value."""
    inserts: bool = False
    """Whether the entries go before the key instead."""

    def applied(self, document: Any, depth: int = 0) -> Any:
        """The document with this edit, copied only along the path."""
        if depth < len(self.path):
            copy, step = document.copy(), self.path[depth]
            copy[step] = self.applied(document[step], depth + 1)
            return copy
        edited: dict[str, Any] = {}
        for key, value in document.items():
            edited |= self.entries if key == self.key else {}
            edited |= {key: value} if key != self.key or self.inserts else {}
        return edited


@dataclass(eq=False, slots=True)
class _Node:
    start: int
    stop: int
    column: int
    text: str | None = None
    is_mapping: bool = False
    is_flow: bool = False
    items: list["_Node"] = field(default_factory=list)
    """Of a mapping, keys and values in turn."""
    target: "_Node | None" = None
    """What an alias stands for."""
    _entries: dict[str, "_Entry"] | None = None

    @property
    def entries(self) -> dict[str, "_Entry"]:
        """Merged keys included."""
        if self.target:
            return self.target.entries
        if self._entries is None:
            pairs = zip(self.items[::2], self.items[1::2])
            own = {str((key.target or key).text): _Entry(self, key, value) for key, value in pairs}
            if merge := own.pop("<<", None):
                merged = merge.value.target or merge.value
                for other in [merged] if merged.is_mapping else merged.items:
                    own = other.entries | own
            self._entries = own
        return self._entries

    def plain(self) -> Any:
        node = self.target or self
        if node.is_mapping:
            return {key: entry.value.plain() for key, entry in node.entries.items()}
        return [item.plain() for item in node.items] if node.text is None else node.text


class _Entry(NamedTuple):
    holder: _Node
    key: _Node
    value: _Node


class Outline:
    """Where each entry of a sound file is written."""

    def __init__(self, text: str) -> None:
        self._text, self._aliases = text, list[_Node]()
        self._is_json = bool(re.match(r'\s*\{\s*"', text))
        starts = line_starts(text, "[\n\x85\u2028\u2029]")
        anchors, opened = dict[str, _Node](), [_Node(0, 0, 0)]
        event: Any
        for event in iter(yaml.CSafeLoader(text).get_event, None):
            if isinstance(event, yaml.CollectionEndEvent):
                node, end = opened.pop(), event.end_mark
                node.stop = starts[end.line] + end.column if node.is_flow else node.items[-1].stop
            elif isinstance(event, yaml.NodeEvent):
                marks: Any = event.start_mark, event.end_mark
                start, stop = (starts[min(m.line, len(starts) - 1)] + m.column for m in marks)
                if getattr(event, "style", None) in ("|", ">"):  # it takes in the closing newlines
                    stop = len(text) if marks[1].line == len(starts) else stop
                    stop = start + len(text[start:stop].rstrip())
                opened[-1].items.append(node := _Node(start, stop, marks[0].column))
                if isinstance(event, yaml.AliasEvent):
                    node.target = anchors[str(event.anchor)]
                    self._aliases.append(node)
                    continue
                if event.anchor:
                    anchors[event.anchor] = node
                if isinstance(event, yaml.ScalarEvent):
                    node.text = event.value
                elif isinstance(event, yaml.CollectionStartEvent):
                    node.is_mapping = isinstance(event, yaml.MappingStartEvent)
                    node.is_flow = bool(event.flow_style)
                    opened.append(node)
        self._root = opened[0].items[0]

    def _entry(self, path: Path, key: str) -> _Entry:
        node = self._root
        for step in path:
            node = node.target or node
            node = node.items[step] if isinstance(step, int) else node.entries[step].value
        return node.entries[key]

    def place(self, path: Path, key: str) -> int:
        """The same for entries that are written once, and shared by an alias or a merge."""
        return self._entry(path, key).key.start

    def value_place(self, path: Path, key: str) -> int:
        """The same for values that are written once."""
        value = self._entry(path, key).value
        return (value.target or value).start

    def edited(self, edits: Iterable[Edit]) -> str:
        changes = dict(map(self._change, edits))
        for alias in self._aliases:  # one whose anchor goes is written out
            assert alias.target
            loses_anchor = any(start <= alias.target.start < stop for start, stop in changes)
            if loses_anchor and not any(start <= alias.start < stop for start, stop in changes):
                changes[alias.start, alias.stop] = inline(alias.plain())
        return spliced(self._text, changes)

    def _change(self, edit: Edit) -> tuple[tuple[int, int], str]:
        holder, key, value = self._entry(edit.path, edit.key)
        stop = key.start if edit.inserts else value.stop
        line = self._text[key.start - key.column : key.start]
        margin = " " * (len(line) - len(line.lstrip()) if holder.is_flow else key.column)
        if holder.is_flow:
            joint = ", " if line.strip() else f",\n{margin}"
            parts = self._flow_entries(edit.entries, margin)
            return (key.start, stop), joint.join(parts) + joint * edit.inserts
        text = dump(edit.entries, key.column, depth=1).strip()
        if edit.inserts:
            return (key.start, stop), f"{text}\n{margin}"
        first, _, rest = text.partition("\n")
        if first.endswith((":", "|")) and (comment := _COMMENT.match(self._text, stop)):
            text, stop = f"{first}{comment[0]}\n{rest}", comment.end()
        return (key.start, stop), text

    def _flow_entries(self, entries: Mapping[str, Any], margin: str) -> Iterator[str]:
        for key, value in entries.items():
            text = self._inline(value, is_name=key in ("states", "parents"))
            items = value.values() if isinstance(value, dict) else ()
            if len(text) > _ONE_LINE and not all(isinstance(item, str) for item in items):
                lines = (f"\n{margin}  {each}" for each in self._flow_entries(value, margin + "  "))
                text = f"{{{','.join(lines)}}}"
            yield f"{self._inline(key, is_name=True)}: {text}"

    def _inline(self, value: Any, is_name: bool) -> str:
        if not self._is_json:
            return inline(value)
        return json.dumps(value if is_name else _with_numbers(value), ensure_ascii=False)


def _with_numbers(value: Any) -> Any:
    if isinstance(value, str):
        return json.loads(value) if _JSON_NUMBER.fullmatch(value) else value
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    return {key: _with_numbers(item) for key, item in value.items()}


def spliced(text: str, changes: Mapping[tuple[int, int], str]) -> str:
    """With the new text for each stretch of the old."""
    pieces, done = [], 0
    for (start, stop), new in sorted(changes.items()):
        pieces += [text[done:start], new]
        done = stop
    return "".join([*pieces, text[done:]])
