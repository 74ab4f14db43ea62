"""Where the nodes of a graph go, and how its links run between them."""

from collections.abc import Sequence
from typing import NamedTuple

import graphlay

from bnx.errors import LimitError
from bnx.render.graph import DrawnGraph

MAX_NODES, MAX_LINKS = 500, 1000
_MAX_WAYPOINTS = 10_000  # one for each layer that a link passes; they are most of the work
_PAGE_WIDTH = 1500
_GAPS = {"layer_gap": 48, "node_gap": 24, "dummy_gap": 16, "isolated_gap": 24}
_ADVICE = "lower --max-nodes, or draw with --format dot"

XY = tuple[float, float]


class Placement(NamedTuple):
    width: float
    height: float
    corners: list[XY]
    """The top left of each node."""
    routes: list[list[XY]]
    """For each link, from the parent's outline to the child's, in level and upright steps."""


def check_size(graph: DrawnGraph) -> None:
    if len(graph.nodes) > MAX_NODES or len(graph.links) > MAX_LINKS:
        raise LimitError(
            f"the graph has {len(graph.nodes):,} variables and {len(graph.links):,} links, but at "
            f"most {MAX_NODES:,} and {MAX_LINKS:,} are laid out; {_ADVICE}"
        )


def lay_out(graph: DrawnGraph, sizes: Sequence[XY]) -> Placement:
    """Downwards; or rightwards, if the graph is too wide for a page and that makes it narrower."""
    boxes = graphlay.Graph()
    for node, (width, height) in zip(graph.nodes, sizes):
        boxes.node(f"n{node.variable}", width=width, height=height)
    for link in graph.links:
        boxes.edge(f"n{link.parent}", f"n{link.child}")
    down = _layered(boxes, sizes, "topbottom")
    if down.width <= _PAGE_WIDTH:
        return down
    return min(down, _layered(boxes, sizes, "leftright"), key=lambda layout: layout.width)


def _layered(boxes: graphlay.Graph, sizes: Sequence[XY], direction: str) -> Placement:
    spacing = {**_GAPS, "isolated_max_columns": 6}
    limits = {"max_dummies": _MAX_WAYPOINTS}
    options = {"direction": direction, "spacing": spacing, "limits": limits}
    try:
        found = graphlay.layout(boxes, options=options)
    except graphlay.GraphlayError as error:
        raise LimitError(f"the graph cannot be laid out ({error}); {_ADVICE}") from None
    low, high = found.bounds["min"], found.bounds["max"]

    def placed(at: dict[str, float]) -> XY:
        return at["x"] - low["x"], at["y"] - low["y"]

    centres = (placed(node["center"]) for node in found.nodes)
    corners = [(x - width / 2, y - height / 2) for (x, y), (width, height) in zip(centres, sizes)]
    routes = [list(map(placed, edge["points"])) for edge in found.edges]
    return Placement(*placed(high), corners, routes)
