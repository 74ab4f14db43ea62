"""Bayesian networks: `load` a model, then `infer` its posteriors."""

from importlib import import_module
from typing import TYPE_CHECKING

from bnx.errors import BnxError, ImpossibleEvidenceError, LimitError, ModelError
from bnx.version import __version__ as __version__

if TYPE_CHECKING:
    from bnx.analysis.cases import infer_cases
    from bnx.analysis.checks import run_checks
    from bnx.analysis.convert import convert
    from bnx.analysis.diff import diff
    from bnx.analysis.explain import explain
    from bnx.analysis.learn import learn
    from bnx.analysis.sampling import sample
    from bnx.formats import load, loads
    from bnx.inference import Result, infer, plan
    from bnx.inference.fit import fit_mte
    from bnx.inference.most_probable import most_probable
    from bnx.inference.repeated import compile
    from bnx.model.network import Network
    from bnx.model.tables import expand_cpt
    from bnx.render.pictures import draw, report

__all__ = [
    "BnxError",
    "ImpossibleEvidenceError",
    "LimitError",
    "ModelError",
    "Network",
    "Result",
    "compile",
    "convert",
    "diff",
    "draw",
    "expand_cpt",
    "explain",
    "fit_mte",
    "infer",
    "infer_cases",
    "learn",
    "load",
    "loads",
    "most_probable",
    "plan",
    "report",
    "run_checks",
    "sample",
]

# Imported on first use, so that `bnx --help` does not wait for NumPy.
_HOMES = {
    "Network": "bnx.model.network",
    "Result": "bnx.inference",
    "draw": "bnx.render.pictures",
    "compile": "bnx.inference.repeated",
    "convert": "bnx.analysis.convert",
    "expand_cpt": "bnx.model.tables",
    "fit_mte": "bnx.inference.fit",
    "diff": "bnx.analysis.diff",
    "explain": "bnx.analysis.explain",
    "infer_cases": "bnx.analysis.cases",
    "learn": "bnx.analysis.learn",
    "most_probable": "bnx.inference.most_probable",
    "run_checks": "bnx.analysis.checks",
    "sample": "bnx.analysis.sampling",
    "infer": "bnx.inference",
    "load": "bnx.formats",
    "loads": "bnx.formats",
    "plan": "bnx.inference",
    "report": "bnx.render.pictures",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'bnx' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]
