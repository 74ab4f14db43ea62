"""Conditioning a linear Gaussian network, in square-root form and in time linear in its length.

Every variable is `mean + loadings @ z` for a standard normal z. An observation fixes one direction
of z. After each block of variables, z is rotated so that those still needed depend on a few of its
coordinates; the rest are independent of all that follows. Nothing is inverted, so a variance may
be zero. Where doubles would cancel, as under a vague prior, all is done again in decimals.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from decimal import Context, localcontext
from typing import Any, NamedTuple

import numpy as np

from bnx.inference.gaussian.arithmetic import EPSILON, Decimals, Doubles
from bnx.inference.gaussian.parts import Gaussian, Part
from bnx.inference.gaussian.state import Rounding, State
from bnx.inference.problem import AIM
from bnx.model.log_prob import LogProb
from bnx.tensor.factor import Array
from bnx.tensor.plan import OverBudgetError

NEGLIGIBLE = 1e-9
"""The rounding error, in sds, below which an answer counts as exact."""

_DOUBLE_COST, _DECIMAL_COST = 20, 2000  # of one multiplication, in table entries moved
_DECIMAL_SHARE = 0.02  # the share of the budget spent on decimals where doubles are good to `AIM`
_SPARE_DIGITS = 45


class Belief(NamedTuple):
    """`mean + loadings @ t + sd * noise`, where t is all that the non-Gaussian factors see."""

    mean: Array
    loadings: Array
    sd: Array


class Block(NamedTuple):
    """Its rows are the previous block's coordinates and then `names`, in terms of its own."""

    names: list[str]
    means: Any
    loadings: Any
    residuals: Any
    """The loadings on what nothing later depends on; of `names`, only if blocks are kept."""
    residual_sds: Any


class Conditioned(NamedTuple):
    evidence: LogProb
    """For each configuration, of the part's observed values."""
    beliefs: dict[str, Belief]
    lines: Array
    """(configurations, planes, rank + 1): the slopes along t, and then the value at t = 0."""
    errors: Array
    """For each configuration, how far rounding may have moved anything, in sds."""
    blocks: Sequence[Block] = ()
    """If kept: the joint distribution, which then stands in place of the beliefs."""

    @property
    def rank(self) -> int:
        """The length of t."""
        return int(self.lines.shape[2]) - 1


def condition(
    part: Part, wanted: Collection[str], in_doubles: bool = False, keeps_blocks: bool = False
) -> Conditioned:
    found, rounding, work = _filter(part, wanted, Doubles(), keeps_blocks)
    error = found.errors.max()
    allowed = part.problem.budget.work * (1 if error > AIM / 10 else _DECIMAL_SHARE)
    if in_doubles or _DECIMAL_COST * work > allowed or not (error or rounding.has_ties):
        return found
    digits = -1
    while digits < (needed := 2 * math.ceil(math.log10(min(rounding.loss.max(), 1e300)))):
        digits = needed + 2
        with localcontext(Context(prec=digits + _SPARE_DIGITS, traps=[])):
            found, rounding, _ = _filter(
                part, wanted, Decimals(digits + _SPARE_DIGITS), keeps_blocks
            )
    return found


def _filter(
    part: Part, wanted: Collection[str], numbers: Doubles, keeps_blocks: bool
) -> tuple[Conditioned, Rounding, float]:
    """Also returns the multiplications that it took."""
    planes, nodes = part.factors.planes, _ordered(part.nodes)
    lines_used = [node.mean for node in nodes] + [plane.line for plane in planes]
    uses = Counter(name for line in lines_used for name in line.slopes)
    evidence, rounding = part.evidence, Rounding(part.count)
    blocks: list[Block] = []
    active: list[str] = []
    means, loadings = numbers.zeros((part.count, 0)), numbers.zeros((part.count, 0, 0))
    lines = np.zeros((part.count, 0, 1))
    start, work, budget = 0, 0.0, part.problem.budget
    while start < len(nodes):
        chunk = nodes[start : start + max(24 if part.count < 64 else 4, len(active))]
        start += len(chunk)
        carried = loadings.shape[2]
        entries = part.count * (carried + len(active) + len(chunk)) * (carried + len(chunk))
        work += entries * len(chunk) / 2
        if 40 * entries > budget.memory or _DOUBLE_COST * work > budget.work:
            raise OverBudgetError(_DOUBLE_COST * work, 40 * entries, budget)
        state = State(numbers, rounding, part.given, active, (means, loadings), len(chunk))
        for node in chunk:
            if observed := state.add(node):
                evidence = evidence.times(observed)
            uses.subtract(node.mean.slopes.keys())
        active = [name for name in state.row if uses[name]]
        rows = state.rows(active)
        if start < len(nodes):
            basis = numbers.basis(state.loadings[:, rows])
        else:
            basis, lines = _span(part, state, numbers)
        means, loadings = state.means[:, rows], _product(state.loadings[:, rows], basis, numbers)
        new = [node.name for node in chunk if node.name in wanted and node.name in state.row]
        blocks.append(_block(state, carried, new, basis, numbers, keeps_blocks))
    errors = rounding.input_error if isinstance(numbers, Decimals) else EPSILON * rounding.loss
    may_be_certain = bool(planes) or not all(n.observed is None or n.sd.all() for n in nodes)
    found = Conditioned(evidence, {}, lines, errors * (errors > NEGLIGIBLE))
    if keeps_blocks or not blocks:
        return found._replace(blocks=blocks), rounding, work
    return found._replace(beliefs=_smooth(blocks, numbers, may_be_certain)), rounding, work


def _product(left: Any, right: Any, numbers: Doubles) -> Any:
    """NumPy does not fill an empty product of decimals."""
    return left @ right if left.shape[2] else numbers.zeros((*left.shape[:2], right.shape[2]))


def _span(part: Part, state: State, numbers: Doubles) -> tuple[Any, Array]:
    """An orthonormal basis for the planes, and each of them in that basis."""
    if not part.factors.planes:
        return numbers.zeros((part.count, state.loadings.shape[2], 0)), np.zeros((part.count, 0, 1))
    margins = [state.margin(plane.line) for plane in part.factors.planes]
    means, loadings = (np.stack(each, 1) for each in zip(*margins))
    lengths = numbers.norm(loadings)[:, :, None]
    # Directions that doubles cannot tell apart are one to the quadrature.
    directions = loadings / np.where(lengths > 0, lengths, 1)
    rank = Doubles().least_basis(directions.astype(float)).shape[2]
    basis = numbers.least_basis(directions)[:, :, :rank]
    return basis, np.dstack([_product(loadings, basis, numbers), means]).astype(float)


def _block(
    state: State, carried: int, names: list[str], basis: Any, numbers: Doubles, is_whole: bool
) -> Block:
    rows = [*range(carried), *state.rows(names)]
    loadings = _product(state.loadings[:, rows], basis, numbers)
    residuals = state.loadings[:, rows] - _product(loadings, basis.mT, numbers)
    sds = numbers.norm(residuals[:, carried:])
    residuals = residuals if is_whole else residuals[:, :carried].copy()
    return Block(names, state.means[:, rows], loadings, residuals, sds)


def _smooth(blocks: Sequence[Block], numbers: Doubles, may_be_certain: bool) -> dict[str, Belief]:
    """Carry the last block's coordinates, `mean + loadings @ t + root @ noise`, backwards."""
    count, _, rank = blocks[-1].loadings.shape
    mean, root = numbers.zeros((count, rank, 1)), numbers.zeros((count, rank, 0))
    loadings = numbers.zeros((count, rank, rank)) + np.eye(rank, dtype=int)
    beliefs: dict[str, Belief] = {}
    first = next((place for place, block in enumerate(blocks) if block.names), len(blocks))
    for block in reversed(blocks[first:]):
        mean = _product(block.loadings, mean, numbers) + block.means[:, :, None]
        loadings, root = (_product(block.loadings, x, numbers) for x in (loadings, root))
        carried = block.residuals.shape[1]
        sds = numbers.norm(np.dstack([root[:, carried:], block.residual_sds]))
        if may_be_certain:
            sds = sds * (sds > numbers.noise * numbers.norm(block.loadings[:, carried:]))
        found = (each.astype(float) for each in (mean[:, carried:, 0], loadings[:, carried:], sds))
        beliefs.update(zip(block.names, map(Belief, *(each.swapaxes(0, 1) for each in found))))
        root = np.concatenate([root[:, :carried], block.residuals], 2)
        root = _product(root, numbers.basis(root), numbers)
        mean, loadings = mean[:, :carried], loadings[:, :carried]
    return beliefs


def _ordered(nodes: Sequence[Gaussian]) -> list[Gaussian]:
    """Parents first, depth first and leaves at once, so that few variables are needed at a time."""
    by_name = {node.name: node for node in nodes}
    children = defaultdict(list)
    unknown = {node.name for node in nodes if node.observed is None}
    parents = {node.name: [name for name in node.mean.slopes if name in unknown] for node in nodes}
    waiting = {name: len(own) for name, own in parents.items()}
    for name, own in parents.items():
        for parent in own:
            children[parent].append(name)
    placed: dict[str, Gaussian] = {}
    later = [node.name for node in reversed(nodes)]
    while later:
        now = [later.pop()]
        while now:
            name = now[-1]
            if name in placed:
                now.pop()
            elif waiting[name]:
                now += [parent for parent in parents[name] if parent not in placed]
            else:
                placed[now.pop()] = by_name[name]
                for child in children.get(name, ()):
                    waiting[child] -= 1
                    (later if waiting[child] or child in children else now).append(child)
    return list(placed.values())
