"""BIF in bnlearn's dialect, which the most tools read."""

from collections.abc import Iterator

from bnx.formats.export import Export, Exported
from bnx.formats.renaming import identifier

_KEYWORDS = "default|discrete|network|probability|property|table|type|variable"
_NAME = identifier("v", _KEYWORDS)
_STATE = identifier("s", _KEYWORDS, also="0|[1-9][0-9]{,8}")


def write_bif(export: Export) -> Iterator[str]:
    export.require_discrete("BIF has no continuous variables")
    nodes = export.name(_NAME, _STATE)
    export.tabulate(nodes)
    export.note("BIF has no place for the description of", (n.name for n in nodes if n.description))
    return _text(export, nodes)


def _text(export: Export, nodes: list[Exported]) -> Iterator[str]:
    yield f"network {_NAME(export.network.name or 'unknown')} {{\n}}\n"
    for node in nodes:
        states = f"[ {len(node.states)} ] {{ {', '.join(node.states)} }}"
        yield f"variable {node.name} {{\n  type discrete {states};\n}}\n"
    for node in nodes:
        parents = ", ".join(parent.name for parent in node.parents)
        yield f"probability ( {node.name}{parents and ' | '}{parents} ) {{\n"
        for given, row in zip(node.combinations(), export.rows(node, ", ")):
            yield f"  ({', '.join(given)}) {row};\n" if given else f"  table {row};\n"
        yield "}\n"
