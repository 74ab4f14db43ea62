"""Everything that can be found wrong with a model file without a query."""

import os
from pathlib import Path

from bnx.formats import build_source, parse
from bnx.formats.source import read_text
from bnx.inference.legality import undefined_forms
from bnx.model.network import Network
from bnx.model.reading import DocumentFault
from bnx.named_files import Folders
from bnx.tensor.plan import Budget


def validate(
    path: str | os.PathLike[str], allow_files: Folders = (), max_memory: float = Budget().memory
) -> Network:
    """`load`, and also read the checks and find forms that are undefined where it matters."""
    name, text = read_text(path)
    source = parse(name, text)
    network = build_source(source, Path(path).parent, allow_files)
    if found := undefined_forms(network, max_memory).items():
        raise source.error(DocumentFault(("variables", key), why, True) for key, why in found)
    if "checks" in network.document:
        from bnx.analysis.checks import read_checks

        read_checks(network, name, text)
    return network
