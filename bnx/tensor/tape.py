"""A program as a flat list of sums of products, which skips zeros and computes equal entries once.

Real tables are full of both, and which entries of a step are zero, or equal in every case, follows
from the fixed factors alone. A row holds one number for each case, and is Σ w·a, Σ w·a·b or a / b
over earlier rows. The backward pass is more such rows (Darwiche 2003).
"""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from bnx.tensor.factor import Array, Axes
from bnx.tensor.instructions import Indices, Instruction, Operation, Tape
from bnx.tensor.tree import Scope, Tree, entries

_SMALL = 256  # entries
_RESCALE_AFTER = 120.0  # nats of evidence, at the most that a typical case holds


class _Block(NamedTuple):
    """Consecutive rows, which one later block reads."""

    start: int
    size: int
    needs_adjoint: bool
    nats: float = 0.0


class _Pattern(NamedTuple):
    """Each entry is `scale` times a row of the block; or just `scale`, if no case differs."""

    axes: Axes
    scale: Array
    """Flat, as is `row`."""
    row: Indices | None = None
    block: _Block = _Block(0, 0, False)


class _Sums(NamedTuple):
    """out[o] = Σ w · Π operand[place], with one term for each element of these arrays."""

    out: _Block
    o: Indices
    w: Array
    operands: Sequence[tuple[_Block, Indices]]


class _Rescaling(NamedTuple):
    out: _Block
    operand: _Block
    divisor: int


def make_tape(
    tree: Tree,
    scopes: Sequence[Axes],
    sizes: Sequence[int],
    fixed: Sequence[Array | None],
    joints: Collection[int],
    gradients: Collection[int],
) -> tuple[Tape, float]:
    """The tape, and the logarithm of a constant factor of its totals.

    Its parameters are the entries of the inputs in `gradients`, which are of weight · log total.
    For each case it takes the entries of the other inputs that are None in `fixed`, and a weight.
    It gives the joints, the factors of the total, and last the largest factor by which a loss to
    underflow could have grown.
    Raises `FloatingPointError` if a product of the fixed factors underflows.
    """
    builder = _Builder(sizes, [entries(scopes[node], sizes) for node in gradients])
    blocks, patterns = dict(zip(gradients, builder.parameters)), {}
    for node, (axes, values) in enumerate(zip(scopes, fixed)):
        if values is not None:
            patterns[node] = _Pattern(axes, np.ravel(values))
            continue
        count = entries(axes, sizes)
        if node not in blocks:
            blocks[node] = builder.new(count, node in joints, math.log(count))
        patterns[node] = _Pattern(axes, np.ones(count), np.arange(count), blocks[node])
    weights = builder.new(1).start
    with np.errstate(under="raise"):
        for node, left, right, out in _steps(tree, joints):
            patterns[node] = builder.step(patterns.pop(left), patterns.pop(right), tuple(out))
    [root] = patterns.values()
    tape = builder.finish(root, weights, [blocks[node] for node in joints])
    return tape, math.log(root.scale[0] or 1)


def _steps(tree: Tree, joints: Collection[int]) -> list[tuple[int, int, int, Scope]]:
    """Each step's node, its operands, and the axes of its result.

    For one joint, the path from it to the root is turned round. The cliques stay the same, and with
    that input taken last the backward pass is one step.
    """
    steps = {n: (n, *pair, tree.scopes[n]) for n, pair in enumerate(tree.pairs, tree.inputs)}
    if len(joints) != 1:
        return list(steps.values())
    above = {
        a: (n, b) for n, left, right, _ in steps.values() for a, b in permutations((left, right))
    }
    path = list(joints)
    while path[-1] in above:
        path.append(above[path[-1]][0])
    root = path.pop()
    outside = above[path[-1]][1]
    turned = []
    for node, below in pairwise(reversed(path)):
        turned.append((node, outside, above[below][1], tree.scopes[below]))
        outside = steps.pop(node)[0]
    last = root, outside, path[0], steps.pop(root)[-1]
    return [*steps.values(), *turned, last]


class _Builder:
    def __init__(self, sizes: Sequence[int], parameters: Sequence[int]) -> None:
        self._sizes, self._finds_equals, self._rows = sizes, not parameters, 0
        self.parameters = [self.new(size, True) for size in parameters]
        self._gradients = self.new(self._rows)
        self._instructions: list[Instruction] = []
        self._history: list[_Sums | _Rescaling] = []

    def new(self, size: int, needs_adjoint: bool = False, nats: float = 0.0) -> _Block:
        self._rows += size
        return _Block(self._rows - size, size, needs_adjoint, nats)

    def step(self, a: _Pattern, b: _Pattern, out: Axes) -> _Pattern:
        clique = tuple(dict.fromkeys(out + a.axes + b.axes))
        shape = tuple([self._sizes[axis] for axis in clique])
        entry_a, entry_b = (_entries(shape, tuple(map(clique.index, p.axes))) for p in (a, b))
        count, w = math.prod(shape[: len(out)]), a.scale[entry_a] * b.scale[entry_b]
        operands = [
            (p.block, p.row[e]) for p, e in ((a, entry_a), (b, entry_b)) if p.row is not None
        ]
        if not operands:
            return _Pattern(out, w.reshape(count, -1).sum(1))
        if len(operands) == 1 and len(w) == count:  # with nothing to sum, the weights wait
            return _Pattern(out, w, operands[0][1], operands[0][0])
        o, scale, row = np.arange(len(w)) // (len(w) // count), np.ones(count), np.arange(count)
        if self._finds_equals and _has_no_repeats(a, b, w):
            scale = w.reshape(count, -1).sum(1)
            w = w / scale[o]
        elif self._finds_equals:
            spans = [block.size for block, _ in operands]
            terms = np.ravel_multi_index([places for _, places in operands], spans)
            scale, row, o, terms, w = _distinct_sums(count, o, terms, w)
            operands = [(b, own) for (b, _), own in zip(operands, np.unravel_index(terms, spans))]
            if len(operands) == 2 and 2 * len((unique := np.unique_inverse(terms)).values) < len(
                terms
            ):
                pairs, places = unique
                own = [(b, own) for (b, _), own in zip(operands, np.unravel_index(pairs, spans))]
                products = self._sums(len(pairs), np.arange(len(pairs)), np.ones(len(pairs)), own)
                operands = [(products, places)]
        block = self._sums(int(row.max()) + 1, o, w, operands)
        # Rescaling a large block is dear, and a smaller one may follow.
        is_due = block.nats > _RESCALE_AFTER * (1 if block.size <= _SMALL else 1.5)
        return _Pattern(out, scale, row, self._rescaled(block) if is_due else block)

    def _sums(
        self, size: int, o: Indices, w: Array, operands: Sequence[tuple[_Block, Indices]]
    ) -> _Block:
        blocks = [block for block, _ in operands]
        out = self.new(size, any(b.needs_adjoint for b in blocks), sum(b.nats for b in blocks))
        self._history.append(_Sums(out, o, w, operands))
        self._emit(out, o, w, [block.start + places for block, places in operands])
        return out

    def _emit(self, out: _Block, o: Indices, w: Array | None, reads: Sequence[Indices]) -> None:
        operation = Operation.SUM if len(reads) == 1 else Operation.PRODUCTS
        w = np.ones(len(o)) if w is None else w
        self._instructions.append(Instruction(operation, *out[:2], o, reads[0], reads[-1], w))

    def _divide(self, out: _Block, rows: Indices, divisors: Indices | int) -> None:
        own = np.arange(out.size), rows, np.broadcast_to(divisors, out.size)
        self._instructions.append(
            Instruction(Operation.QUOTIENT, *out[:2], *own, np.ones(out.size))
        )

    def _rescaled(self, block: _Block) -> _Block:
        """Divided by its sum, which becomes a factor of the total."""
        total, out = self.new(1), self.new(block.size, True)
        self._emit(total, np.zeros(block.size, np.intp), None, [_rows([block])])
        self._divide(out, _rows([block]), total.start)
        self._history.append(_Rescaling(out, block, total.start))
        return out

    def _backward(self, root: _Block, weights: int) -> tuple[dict[int, _Block], list[_Block]]:
        """By the start of a block, its adjoint; and the sum of the adjoint at each rescaling."""
        adjoints, growths = {root.start: _Block(weights, 1, False)}, []
        for record in reversed(self._history):
            if not record.out.needs_adjoint:
                continue
            above = adjoints[record.out.start]
            if isinstance(record, _Rescaling):
                adjoints[record.operand.start] = own = self.new(above.size)
                self._divide(own, _rows([above]), record.divisor)
                growths.append(self.new(1))
                self._emit(growths[-1], np.zeros(own.size, np.intp), None, [_rows([own])])
                continue
            operands = sorted(record.operands, key=lambda operand: operand[0].size)
            wanted = [each for each in operands if each[0].needs_adjoint]
            for operand in wanted:
                block, places = operand
                others = [each[0].start + each[1] for each in operands if each is not operand]
                # The last adjoint may take its block's place, which keeps the rows in cache.
                if operand is wanted[-1] and block.start > weights:
                    own = block
                elif block.start < self._gradients.start:
                    own = block._replace(start=self._gradients.start + block.start)
                else:
                    own = self.new(block.size)
                adjoints[block.start] = own
                self._emit(own, places, record.w, [above.start + record.o, *others])
        return adjoints, growths

    def finish(self, root: _Pattern, weights: int, joints: list[_Block]) -> Tape:
        assert root.row is not None
        total = self._sums(1, np.zeros(1, np.intp), np.sign(root.scale), [(root.block, root.row)])
        adjoints, growths = self._backward(self._rescaled(total), weights)
        factors = [each.divisor for each in self._history if isinstance(each, _Rescaling)]
        rows, by_joint = _rows(joints), _rows([adjoints[block.start] for block in joints])
        owners = np.arange(len(joints)).repeat([block.size for block in joints])
        masses, sums = self.new(len(rows)), self.new(len(joints))
        self._emit(masses, np.arange(len(rows)), None, [rows, by_joint])
        self._emit(sums, owners, None, [_rows([masses])])
        self._divide(first := self.new(len(rows)), _rows([masses]), sums.start + owners)
        copied = np.concatenate([factors, _rows(growths)])
        last = len(copied) - len(growths)
        self._emit(self.new(last + 1), np.arange(len(copied)).clip(max=last), None, [copied])
        terms = sum(len(each.out) for each in self._instructions)
        parameters, inputs = self._gradients.size, weights + 1 - 2 * self._gradients.size
        return Tape(self._instructions, parameters, inputs, first.start, self._rows, terms)


def _has_no_repeats(a: _Pattern, b: _Pattern, w: Array) -> bool:
    """Whether a step has no zeros, and no sign of equal sums, so that a search would be wasted."""
    distinct = (len(set(p.scale.tolist())) if p.row is None else p.block.size for p in (a, b))
    return bool(w.all()) and all(own == len(p.scale) for own, p in zip(distinct, (a, b)))


def _rows(blocks: Collection[_Block]) -> Indices:
    return np.concatenate([np.arange(0), *(np.arange(b.start, b.start + b.size) for b in blocks)])


def _entries(shape: tuple[int, ...], dimensions: tuple[int, ...]) -> Indices:
    """For each entry of a clique, the entry of an operand that has these of its dimensions."""
    return (_small_entries if math.prod(shape) <= _SMALL else _small_entries.__wrapped__)(
        shape, dimensions
    )


@lru_cache(maxsize=1024)
def _small_entries(shape: tuple[int, ...], dimensions: tuple[int, ...]) -> Indices:
    own = [shape[at] for at in dimensions]
    places = np.arange(math.prod(own)).reshape(own).transpose(np.argsort(dimensions))
    spread = [size if at in dimensions else 1 for at, size in enumerate(shape)]
    return np.broadcast_to(places.reshape(spread), shape).ravel()


def _distinct_sums(count: int, o: Indices, terms: Indices, w: Array) -> tuple[Any, ...]:
    """Each of `count` sums as a multiple of a distinct one, whose weights add up to 1.

    Returns the multiples, the distinct sum of each, and `o`, `terms` and `w` for the distinct sums.
    """
    span, kept = int(terms.max()) + 1, np.flatnonzero(w)
    keys, which = np.unique(o[kept] * span + terms[kept], return_inverse=True)
    o, terms = np.divmod(keys, span)
    w = np.asarray(np.bincount(which, w[kept], len(keys)), float)
    lengths = np.bincount(o, minlength=count)
    # Padded to one length, so that equal sums are equal byte strings.
    padded = np.zeros((count, 2, max(1, lengths.max())))
    place = np.arange(len(o)) - (lengths.cumsum() - lengths)[o]
    padded[o, 0, place], padded[o, 1, place] = terms, w
    scale = padded[:, 1].max(1)
    padded[o, 1, place] = w = w / scale[o]
    strings = padded.reshape(count, -1).view(f"V{padded[0].nbytes}").ravel()
    _, first, row = np.unique(strings, return_index=True, return_inverse=True)
    # In the tensor's own order, neighbouring rows read the same operands, which then stay in cache.
    first, row = np.unique_inverse(first[row])
    kept, sums = first[row[o]] == o, padded[:, 1].sum(1)
    return scale * sums, row, row[o[kept]], terms[kept], (w / sums[o])[kept]
