"""Fitting a model's numbers to data, by expectation maximisation."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bnx.analysis.learn.curves import CurveFit
from bnx.analysis.learn.data import Data, bytes_held, usable
from bnx.analysis.learn.groups import Expected, Group, make_groups
from bnx.analysis.learn.rows import RowFit
from bnx.analysis.learn.text import ModelText
from bnx.analysis.learn.unknowns import Blocks, fitted_blocks
from bnx.errors import BnxError, ImpossibleEvidenceError, LimitError
from bnx.formats import loads
from bnx.inference.result import Record
from bnx.model.forms.base import Form, RowsForm
from bnx.model.network import Network, Variable
from bnx.model.partition import Partition
from bnx.model.query import parse_query
from bnx.named_files import Folders
from bnx.tensor.plan import Budget, OverBudgetError

Report = Callable[[int, float], None]

_CONVERGED = 1e-4  # a gain in the objective; one of 0.5 is a standard error in one number


@dataclass(frozen=True)
class Options:
    prior_weight: float | None = None
    """How many cases the model's own numbers are worth. None: one for rows, none for the rest."""
    only: Sequence[str] = ()
    fix: Sequence[str] = ()
    max_iterations: int = 2000
    budget: Budget = field(default_factory=Budget)
    report: Report = lambda *_: None
    """Hears each iteration's number and log likelihood."""
    folder: Path = field(default_factory=Path)
    """Where the files that the model names are looked for."""
    allow_files: Folders = ()

    def __post_init__(self) -> None:
        if not 0 <= (self.prior_weight or 0) < math.inf or self.max_iterations < 1:
            raise BnxError("the prior weight must be 0 or more, and the iterations 1 or more")


@dataclass(frozen=True, eq=False)
class Learned(Record):
    cases: int
    log_likelihood: tuple[float, float]
    """Before and after. Minus infinity if the model ruled a case out."""
    bic: float
    """The log likelihood after, less half of `free` times the logarithm of the total weight."""
    free: int
    """How many numbers were free to vary."""
    links: list[list[str]]
    """Each as its parent and its child."""
    ties: list[str]
    """In words, each set of places that were fitted as one."""
    objective: list[float]
    """After each iteration: the log likelihood plus the log prior."""
    converged: bool
    served: dict[str, int]
    """For each fitted variable, how many cases bear on it."""
    left: dict[str, str]
    """The variables that could not be fitted, and why."""
    moved: list[dict[str, Any]]
    """Every number that changed, largest move first."""
    gaps: list[str]
    """The numeric variables with missing values that others depend on."""
    text: str = field(repr=False)
    """The model's own file, with only its numbers changed."""
    model: Network = field(repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    """What the command says on standard error, such as the columns that it left out."""


def fit(network: Network, source: str, data: Data, options: Options) -> Learned:
    """`source` is the network's text. `data` may have been read for other links and numbers."""
    text, cases = ModelText(source), usable(network, data)
    chosen = _named(network, options.only) or set(range(len(network.names)))
    weight = 1.0 if options.prior_weight is None else options.prior_weight
    fits = _Fits(network, text, chosen - _named(network, options.fix), cases, weight)
    varied = {variable for fit in fits.curves for variable in fit.variables}
    held, memory = bytes_held(network, len(cases.lines)), options.budget.memory
    try:
        groups = make_groups(network, cases, varied, Budget(memory - held))
    except OverBudgetError as error:
        whole = OverBudgetError(error.work, error.memory + held, Budget(memory))
        raise LimitError(f"to sum over the missing cells, {whole}") from None
    with np.errstate(all="ignore"):
        most = options.max_iterations
        before, after, objective = _iterate(fits, groups, cases, most, options.report)
        moves = [move for fit in fits.every for move in fit.write(text)]
        result, free = text.result(), sum(fit.free for fit in fits.every)
        served, left = fits.served, fits.left
        del fits, text  # they are as large as the model that is about to be built
        name = "the fitted model"
        fitted = loads(result, name=name, folder=options.folder, allow_files=options.allow_files)
        written = _expect(groups, dict(enumerate(v.form for v in fitted.variables))).log_likelihood
    if not written >= after - 0.5 - 1e-5 * abs(after):
        raise BnxError(
            "the fitted numbers do not fit the file's layout: write out in full any row that "
            "leaves out several states, or that shares single numbers through an alias"
        )
    moves.sort(key=lambda move: -move.size)
    return Learned(
        len(cases.lines),
        (before, written),
        written - free / 2 * math.log(data.weights.sum()),
        free,
        [[parent, v.name] for v in network.variables for parent in v.parents],
        [],
        objective,
        len(objective) <= most,
        served,
        left,
        [{"variable": v, "number": n, "old": float(a), "new": float(b)} for v, n, a, b, _ in moves],
        _gaps(network, cases),
        result,
        fitted,
    )


def _gaps(network: Network, data: Data) -> list[str]:
    parents = {parent for own in network.parents for parent in own}
    missing = (v for v, own in data.numbers.items() if v in parents and np.isnan(own.low).any())
    return [network.names[variable] for variable in missing]


def _named(network: Network, items: Iterable[str]) -> set[int]:
    query = parse_query(network, items, range(len(network.names)))
    if query.events:
        raise BnxError(f"--only and --fix take variables, not {query.events[0].text!r}")
    return set(query.variables)


class _Fits:
    """Sorts the chosen variables by how they are fitted."""

    def __init__(
        self, network: Network, text: ModelText, chosen: Collection[int], data: Data, weight: float
    ) -> None:
        self.network = network
        self.left: dict[str, str] = {}
        forms = dict(enumerate(variable.form for variable in network.variables))
        tables = {v: form for v, form in forms.items() if isinstance(form, RowsForm)}
        blocks = {v: fitted_blocks(form, text) for v, form in forms.items() if v not in tables}
        places = {v: _places(network.variables[v], blocks.get(v, {}), text) for v in forms}
        held = {place for v, own in places.items() if v not in chosen for place in own}
        by_width: dict[int, dict[int, RowsForm]] = defaultdict(dict)
        fitted = []
        for variable in sorted(chosen):
            if why := _why_left(network.variables[variable], places[variable], held):
                self.left[network.names[variable]] = why
                continue
            fitted.append(variable)
            if variable in tables:
                by_width[network.sizes[variable]][variable] = tables[variable]
        counts = _case_counts(network, data)
        self.served = {network.names[variable]: counts[variable] for variable in fitted}
        self.rows = [RowFit(network, own, text, weight) for own in by_width.values()]
        tied = _tied({variable: blocks[variable] for variable in fitted if variable in blocks})
        self.curves = [CurveFit(network, own, weight) for own in tied]
        self.every: list[RowFit | CurveFit] = [*self.rows, *self.curves]

    def forms(self) -> dict[int, Form]:
        forms = dict(enumerate(variable.form for variable in self.network.variables))
        for fit in self.every:
            forms |= fit.forms()
        return forms


def _places(variable: Variable, blocks: Blocks, text: ModelText) -> set[object]:
    """Where its numbers are written. An alias has the place of its anchor."""
    if isinstance(variable.form, RowsForm) and variable.form_key != "table_file":
        return {text.identity(place.path) for place in variable.form.written.places}
    return {text.identity(parameter.path) for first, *_ in blocks.values() for parameter in first}


def _why_left(variable: Variable, places: set[object], held: set[object]) -> str | None:
    if variable.form_key == "table_file":
        return "its table is in another file; `bnx convert` brings it in"
    if not places:
        key = variable.form_key
        return f"`{key}` holds no constant or coefficient of the kinds that are fitted"
    is_shared = not held.isdisjoint(places)
    return "it shares its numbers with a variable that is fixed" if is_shared else None


def _tied(blocks: Mapping[int, Blocks]) -> Iterable[dict[int, Blocks]]:
    """The variables, in groups that share no number."""
    parts, first_use = Partition(), dict[object, int]()
    for variable, own in blocks.items():
        for key in own:
            parts.join(variable, first_use.setdefault(key, variable))
    groups: dict[int, dict[int, Blocks]] = defaultdict(dict)
    for variable, own in blocks.items():
        groups[parts.find(variable)][variable] = own
    return groups.values()


def _case_counts(network: Network, data: Data) -> dict[int, int]:
    """By variable, the usable cases with evidence on it or on a descendant via discrete ones."""
    below = {v: own.codes > 0 for v, own in data.states.items()}
    below |= {v: data.serves[v] for v in data.numbers}
    for variable in reversed(network.order):
        for parent in data.states.keys() & network.parents[variable]:
            below[parent] = below[parent] | (below[variable] & data.serves[variable])
    return {variable: int((own & data.serves[variable]).sum()) for variable, own in below.items()}


def _expect(groups: Sequence[Group], forms: Mapping[int, Form]) -> Expected:
    parts = [group.expect(forms) for group in groups]
    return Expected(
        math.fsum(part.log_likelihood for part in parts),
        min((part.impossible for part in parts if part.impossible is not None), default=None),
        {variable: own for part in parts for variable, own in part.counts.items()},
        {variable: own for part in parts for variable, own in part.weights.items()},
    )


def _iterate(
    fits: _Fits, groups: Sequence[Group], data: Data, most: int, report: Report
) -> tuple[float, float, list[float]]:
    """The log likelihood before and after, and the objective all along."""
    families = {family.variable: family for group in groups for family in group.families}
    expected = _expect(groups, fits.forms())
    before = expected.log_likelihood
    unobserved = (v for v, own in data.states.items() if not own.codes.any())
    hidden = any(fits.served.get(fits.network.names[v]) for v in unobserved)
    if hidden or expected.impossible is not None:
        for fit in fits.rows:
            if hidden:  # from rows that are all alike, EM would never tell its states apart
                fit.perturb(0.05, np.random.default_rng(0))
            if expected.impossible is not None:
                fit.perturb(1e-4)
        for curve in fits.curves:
            curve.widen_support(families)
        expected = _expect(groups, fits.forms())
    if expected.impossible is not None:
        error = ImpossibleEvidenceError()
        place = f"{data.name}:{data.lines[expected.impossible]}"
        advice = "`bnx infer --cases` names the cells"
        error.add_note(f"at {place}, whatever the fitted numbers ({advice})")
        raise error
    objective = [expected.log_likelihood + sum(fit.log_prior() for fit in fits.every)]
    while len(objective) <= most:
        for fit in fits.rows:
            fit.update(expected.counts)
        for curve in fits.curves:
            curve.update(families, expected.weights)
        expected = _expect(groups, fits.forms())
        report(len(objective), expected.log_likelihood)
        value = expected.log_likelihood + sum(fit.log_prior() for fit in fits.every)
        if value - objective[-1] < _CONVERGED and (len(objective) > 30 or not hidden):
            break
        objective.append(value)
    return before, expected.log_likelihood, objective
