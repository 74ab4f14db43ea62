"""A graph as source text for Graphviz and Mermaid. Names appear in quoted labels only."""

import re
from collections.abc import Iterator

from bnx.render.graph import COLOURS, DrawnGraph, DrawnNode
from bnx.render.lettering import printable

# All but letters, digits, spaces and joiners inside a word could be markup or Markdown to Mermaid.
# It also takes any line that holds "direction TB" for a statement, even inside quotes.
_MERMAID_SYNTAX = re.compile(r"[^\w .-]|(?<![^\W_])[ _.-]|[_.-](?![^\W_])|(?<=direction) ")


def _lines(node: DrawnNode) -> list[str]:
    return [node.name, *node.marks, *filter(None, [node.beyond])]


def as_dot(graph: DrawnGraph) -> Iterator[str]:
    yield f"digraph {_dot_text(graph.title)} {{\n"
    if graph.left_out:
        yield f"  label={_dot_text(graph.left_out)}\n"
    yield '  node [shape=box, fontname="Helvetica"]\n'
    for node in graph.nodes:
        fill, outline = COLOURS[node.role]
        style = f'style="filled{",rounded" * node.is_numeric}"'
        colours = f'fillcolor="{fill}", color="{outline}"{", penwidth=3" * node.is_queried}'
        yield f"  n{node.variable} [label={_dot_text(*_lines(node))}, {style}, {colours}]\n"
    for link in graph.links:
        yield f"  n{link.parent} -> n{link.child}{' [style=dashed]' * link.is_cut}\n"
    yield "}\n"


def _dot_text(*lines: str) -> str:
    # Graphviz expands backslash codes and HTML entities in a quoted label.
    escapes = {ord("\\"): "\\\\", ord('"'): '\\"', ord("&"): "&amp;"}
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'


def as_mermaid(graph: DrawnGraph) -> Iterator[str]:
    yield "flowchart TB\n"
    for node in graph.nodes:
        opening, closing = "()" if node.is_numeric else "[]"
        yield f"  n{node.variable}{opening}{_mermaid_text(*_lines(node))}{closing}\n"
    for link in graph.links:
        yield f"  n{link.parent} {'-.->' if link.is_cut else '-->'} n{link.child}\n"
    if graph.left_out:
        yield f"  note[{_mermaid_text(graph.left_out)}]\n  style note fill:none,stroke:none\n"
    for role, (fill, outline) in COLOURS.items():
        members = [node for node in graph.nodes if node.role == role]
        yield from _mermaid_class(role, f"fill:{fill},stroke:{outline},color:#1c2430", members)
    queried = [node for node in graph.nodes if node.is_queried]
    yield from _mermaid_class("queried", "stroke-width:3px", queried)


def _mermaid_class(name: str, style: str, members: list[DrawnNode]) -> Iterator[str]:
    if members:
        yield f"  classDef {name} {style}\n"
        yield f"  class {','.join(f'n{node.variable}' for node in members)} {name}\n"


def _mermaid_text(*lines: str) -> str:
    coded = (_MERMAID_SYNTAX.sub(lambda m: f"#{ord(m[0])};", printable(line)) for line in lines)
    return f'"{"<br>".join(coded)}"'
