"""The bnx model format, in YAML or JSON."""

from bnx.errors import Fault, ModelError
from bnx.formats.source import Source
from bnx.formats.structure import check_structure
from bnx.formats.yaml_tree import read_yaml
from bnx.model.reading import DocumentFault

VERSION = 1


def read_native(name: str, text: str) -> Source:
    source = read_yaml(name, text)
    if source.document is None:
        raise ModelError([Fault(name, 1, 1, "the model is empty; `bnx example` shows some")])
    return with_structure_checked(source)


def with_structure_checked(source: Source) -> Source:
    document = source.document
    version = document.get("bnx", "1") if isinstance(document, dict) else "1"
    if isinstance(version, str) and version not in ("", "1", "1.0"):
        message = f"this bnx reads format version {VERSION}, not {version}"
        advice = "; upgrade bnx" if version.isdigit() and version != "0" else ""
        raise source._replace(problems=[DocumentFault(("bnx",), message + advice)]).error()
    # What YAML could not read is reported once, not again for the gap that it left.
    damaged = {problem.path[:2] for problem in source.problems if problem.path[1:]}
    found = [problem for problem in check_structure(document) if problem.path[:2] not in damaged]
    usable = isinstance(document, dict) and isinstance(document.get("variables"), dict)
    return source._replace(document=document if usable else None, problems=source.problems + found)
