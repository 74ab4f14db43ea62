"""How large a model is, and how much its compact forms save."""

import math

from bnx.model.names import count
from bnx.model.network import Network


def measure(network: Network) -> dict[str, int]:
    sizes = network.sizes
    rows = (math.prod(sizes[parent] for parent in parents) for parents in network.parents)
    return {
        "variables": len(sizes),
        "numeric_variables": len(network.numeric),
        "links": sum(map(len, network.parents)),
        "numbers": sum(variable.form.numbers for variable in network.variables),
        "table_entries": sum(size * height for size, height in zip(sizes, rows)),
    }


def summary(size: dict[str, int]) -> str:
    text = f"{count(size['variables'], 'variable')}, {count(size['links'], 'link')}; "
    text += count(size["numbers"], "number")
    if size["numeric_variables"]:  # no table could hold those
        return text
    entries = count(size["table_entries"], "table entry", "table entries")
    return f"{text} {'stands' if size['numbers'] == 1 else 'stand'} for {entries}"
