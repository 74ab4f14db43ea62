"""Sums and extremes of independent terms that have no closed form, found numerically."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple, cast

import numpy as np

from bnx.inference.moments import has_long_tail, leaf_tails
from bnx.inference.rewriting.closed_forms import BINOMIAL, LOGNORMAL, Term, times
from bnx.inference.rewriting.editing import Editor
from bnx.model.distributions.numerical.interpolation import TooRoughError, stated_error
from bnx.model.distributions.numerical.measure import Measure, add, greatest, mixture, of_density
from bnx.model.expression import Expression
from bnx.model.expression.analysis import linear, signature, terms_of, uses
from bnx.model.expression.nodes import ByState, Call, Constant, Number
from bnx.model.expression.tails import Tails, either, tails
from bnx.model.forms.base import DiscreteForm
from bnx.model.forms.derived import Extremum, Located, leaf_key, listed
from bnx.model.forms.numeric import Equation, Leaf, Numeric, Parametric
from bnx.model.forms.table import Table
from bnx.model.layout import Given

_SUM_COST, _TABLE_COST = 7e6, 1e6  # of a convolution, and of any other table
_WORK = 1e9  # allowed whatever the effort, so that a rerun on a share of it finds the same sum
_MAX_COUNT = 3000
_FEW = 10  # variables, whose states a grid can list


class _Partial(NamedTuple):
    """Some of the terms, and their joint effect."""

    measure: Measure
    terms: list[Term]


class _Leaf:
    """Equal to another with the same numbers, so that they share their tables."""

    def __init__(self, leaf: Leaf, given: Given) -> None:
        self.leaf, self.given = leaf, {name: given[name] for name in leaf.parents}
        self._key = leaf_key(leaf), tuple(map(float, self.given.values()))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Leaf) and self._key == other._key


@lru_cache(2048)
def _remembered(operation: Callable[..., Measure], *arguments: Any) -> Measure | None:
    with suppress(TooRoughError):
        return operation(*arguments)
    return None


def _once(operation: Callable[..., Measure], *arguments: Any) -> Measure:
    """Each rerun of a query, and each term like another, needs the same tables again."""
    if (found := _remembered(operation, *arguments)) is None:
        raise TooRoughError
    return found


def _of_leaf(own: _Leaf) -> Measure:
    leaf = own.leaf
    if isinstance(leaf, Equation):
        if not math.isfinite(value := float(leaf.expression.value_at(own.given))):
            raise TooRoughError
        return Measure.at(value)
    law = leaf.law(own.given)
    if not np.all(law.legal) or (
        law.is_count and (leaf.family != BINOMIAL or law.high > _MAX_COUNT)
    ):
        raise TooRoughError
    if law.is_count:
        counts = np.arange(law.high + 1)
        return Measure(None, -math.inf, counts, law.log_density(counts))
    try:
        found = of_density(law)
        return (
            replace(found, error=found.error + leaf.error) if isinstance(leaf, Located) else found
        )
    except TooRoughError:  # at an end that is not 0, where only each term's own table has digits
        if not isinstance(leaf, Extremum):
            raise
    terms = [_once(_of_leaf, _Leaf(term, own.given)) for term in leaf.terms]
    return _extreme(leaf.symbol, *zip(terms, leaf.counts))


def _extreme(symbol: str, *terms: tuple[Measure, int]) -> Measure:
    sign = 1 if symbol == "max" else -1
    return greatest([(measure.affine(sign), count) for measure, count in terms]).affine(sign)


def _step(measure: Measure) -> float | None:
    """That between its values, if they are all its multiples from 0 to the last."""
    atoms = np.sort(np.abs(measure.atoms))
    if measure.table or len(atoms) < 2 or not np.isfinite(measure.logs).all():
        return None
    is_even = np.allclose(atoms, atoms[1] * np.arange(len(atoms)), 1e-14, 0)
    return math.copysign(atoms[1], measure.atoms.sum()) if is_even else None


class Convolver:
    """Its terms name only variables that nothing else uses, and whose parents are all known."""

    def __init__(self, editor: Editor) -> None:
        self._editor, problem = editor, editor.problem
        self._measures: dict[str, Measure] = {}
        """Of the variables that it has added."""
        self._work = min(max(_WORK, problem.effort), problem.budget.work / 2)

    @cached_property
    def _is_wanted(self) -> bool:
        """Grids hold two terms as they are. A table cannot say if exp(sum) has a mean."""
        problem, forms = self._editor.problem, self._editor.forms
        numbers = [problem.network.numeric_form(v) for v in problem.unknown.values()]
        if sum(form.equation is None for form in numbers) < 3 and len(forms) < _FEW:
            return False
        may_grow = any(each.may_overflow for form in forms.values() for each in form.expressions)
        leaves = (leaf for form in numbers for leaf in form.leaves if isinstance(leaf, Parametric))
        may_grow |= any(leaf.kind is LOGNORMAL and leaf.parents for leaf in leaves)
        return not (may_grow and has_long_tail(problem))

    def joined(self, symbol: str, terms: Sequence[Term], owner: str) -> list[Term]:
        """As few terms as can be had with the same sum, `min` or `max`."""
        groups: dict[Hashable, list[Term]] = {}
        for factor, term in terms:
            groups.setdefault((factor, self._key(term)), []).append((factor, term))
        spread = [own for own in groups.values() if self._is_spread(own[0][1])]
        sums = sum(len(own).bit_length() + len(own).bit_count() - 1 for own in spread) - 1
        cost = len(spread) * _TABLE_COST + (sums * _SUM_COST if symbol == "+" else 0)
        if cost > self._work or not self._is_wanted:
            return list(terms)
        self._work -= max(cost, 0)
        found, left = list[_Partial](), list[Term]()
        for own in groups.values():
            try:
                measure = _once(
                    Measure.affine, self._measure(own[0][1], self._editor.given), own[0][0], 0.0
                )
                found.append(_Partial(measure, own))
            except TooRoughError:
                left += own
        for partial in _sums(found) if symbol == "+" else _extremes(symbol, found):
            if len(partial.terms) > 1 and (one := self._variable(symbol, partial, owner)):
                left.append(one)
            else:
                left += partial.terms
        return left

    def tabulated(self, name: str, owner: str) -> Term | None:
        """The same variable in a table, whose quantiles are quick."""
        with suppress(TooRoughError):
            measure = self._measure(Number(name), self._editor.given)
            return self._variable("+", _Partial(measure, [(1.0, Number(name))]), owner)
        return None

    def _is_spread(self, term: Expression) -> bool:
        forms = map(self._editor.forms.__getitem__, term.names)
        return any(isinstance(form, Numeric) and not form.is_count for form in forms)

    def _key(self, term: Expression) -> Hashable:
        """Equal for terms that have the same distribution."""
        if isinstance(term, Call):
            return term.symbol, len(term.names), *map(self._key, term.operands)
        if isinstance(term, ByState):
            return term.values.tobytes(), self._chances(term.names[0]).tobytes()
        if isinstance(term, Constant) or term.names[0] in self._editor.given:
            return signature(term)
        form = cast(Numeric, self._editor.forms[term.names[0]])
        guards = (
            self._key(ByState(n, at.tolist(), True)) for b in form.branches for n, at in b.guards
        )
        return len(form.parents), *map(leaf_key, form.leaves), *guards

    def _chances(self, name: str) -> Any:
        """Of a discrete variable's states."""
        given, form = self._editor.given, cast(DiscreteForm, self._editor.forms[name])
        if name in given:
            return np.eye(1, int(given[name]) + 1, int(given[name]))[0]
        return form.probabilities(given)

    def _by_state(self, name: str, given: Given, of: Callable[[Given], Measure]) -> Measure:
        if not np.isfinite(chances := self._chances(name)).all():
            raise TooRoughError
        states = np.flatnonzero(chances)
        parts = [(math.log(chances[at]), of({**given, name: np.asarray(at)})) for at in states]
        return _once(mixture, tuple(parts))

    def _measure(self, term: Expression, given: Given) -> Measure:
        forms, names = self._editor.forms, [name for name in term.names if name not in given]
        if isinstance(term, Number) and names:
            return self._measures.get(names[0]) or self._of_form(
                cast(Numeric, forms[names[0]]), given
            )
        if name := next((n for n in names if not isinstance(forms[n], Numeric)), None):
            return self._by_state(name, given, lambda own: self._measure(term, own))
        if term.symbol in ("min", "max"):
            return _once(
                _extreme, term.symbol, *((self._measure(x, given), 1) for x in term.operands)
            )
        if line := linear(term, names, given):
            varying = [
                (float(slope), cast(Expression, Number(n))) for n, slope in line.slopes.items()
            ]
            shift = float(line.constant)
        else:
            varying = [(c, own) for c, own in terms_of(term) if uses(own, names)]
            shift = sum(
                c * float(x.value_at(given)) for c, x in terms_of(term) if not uses(x, names)
            )
        factor, inner = varying[0] if varying else (0.0, term)
        if not math.isfinite(shift + factor) or varying[1:] or (factor and inner is term):
            raise TooRoughError
        if not factor:
            return _once(Measure.at, shift)
        return _once(Measure.affine, self._measure(inner, given), factor, shift)

    def _of_form(self, form: Numeric, given: Given) -> Measure:
        if name := next((parent for parent in form.parents if parent not in given), None):
            return self._by_state(name, given, lambda own: self._of_form(form, own))
        leaf = next(branch.leaf for branch in form.branches if branch.applies(given))
        return _once(_of_leaf, _Leaf(leaf, given))

    def _tails(self, symbol: str, terms: Sequence[Term]) -> Tails:
        known = {
            name: Tails(x.value, x.value).within(x.value, x.value)
            for name, x in self._editor.known.items()
        }
        by_key: dict[Hashable, Tails] = {}
        found = []
        for factor, term in terms:
            if (key := (factor, self._key(term))) not in by_key:
                for name in term.names:
                    form, anything = self._editor.forms[name], Tails(-math.inf, math.inf)
                    known |= {
                        parent: known.get(parent, anything) for parent in (name, *form.parents)
                    }
                    if isinstance(form, Numeric) and name not in self._editor.known:
                        known[name] = either([leaf_tails(leaf, known) for leaf in form.leaves])
                by_key[key] = tails(times(factor, term), known)
            found.append(by_key[key])
        return reduce(lambda one, other: one.of(symbol, other), found)

    def _variable(self, symbol: str, partial: _Partial, owner: str) -> Term | None:
        """A hidden variable with this distribution, if it is accurate enough."""
        editor, measure, table = self._editor, partial.measure, partial.measure.table
        if table is None:
            if (step := _step(measure)) is None:
                return None
            leaf: Leaf = listed(measure.logs[np.argsort(np.abs(measure.atoms))])
            self._measures[name := editor.add(owner, lambda own: Numeric.of(own, leaf))] = (
                measure.affine(1 / step)
            )
            return step, Number(name)
        try:
            error = measure.error + table.log_odds.error
        except TooRoughError:
            return None
        if 2 * stated_error(error) > (editor.problem.tolerance or math.inf):
            return None
        noise, origin = self._tails(symbol, partial.terms), table.warp.origin
        noise = noise.of("+", tails(Constant(-origin), {})) if origin else noise
        leaves: list[Leaf] = [Located.of(table, 1.0, Constant(origin), noise, error)]
        leaves += [Equation(Constant(atom)) for atom in measure.atoms.tolist()]
        options, count = [Numeric.of("", leaf) for leaf in leaves], len(leaves)
        if count == 1:
            name = editor.add(owner, lambda own: Numeric.of(own, leaves[0]))
        else:
            chances = np.exp(np.append(measure.log_weight, measure.logs))
            if chances.min() < 1e-290:
                return None
            selector = editor.add(owner, lambda own: Table(own, (), chances, 0), count)
            name = editor.add(
                owner, lambda own: Numeric.by_cases(own, selector, options, range(count))
            )
        self._measures[name] = measure
        return 1.0, Number(name)


def _extremes(symbol: str, groups: Sequence[_Partial]) -> Iterator[_Partial]:
    """Each group has the measure of one of its like terms."""
    spread = [group for group in groups if group.measure.table]
    terms = [term for group in spread for term in group.terms]
    counted = ((group.measure, len(group.terms)) for group in spread)
    if len(terms) > 1 and (found := _remembered(_extreme, symbol, *counted)):
        yield _Partial(found, terms)
        groups = [group for group in groups if not group.measure.table]
    yield from (_Partial(group.measure, [term]) for group in groups for term in group.terms)


def _sums(groups: Sequence[_Partial]) -> Iterator[_Partial]:
    """Densities with densities, and counts with those of the same step."""
    kinds: dict[float | None, list[_Partial]] = {}
    for measure, terms in groups:
        if measure.table or _step(measure):
            kinds.setdefault(_step(measure), []).extend(_doubled(measure, terms))
        else:
            yield from (_Partial(measure, [term]) for term in terms)
    for partials in kinds.values():
        # Terms alike in support and size make the smoothest sums.
        yield from _paired(sorted(partials, key=_likeness))


def _likeness(partial: _Partial) -> tuple[bool, bool, float]:
    if table := partial.measure.table:
        return table.low == 0, table.high < math.inf, table.bulk[1]
    return False, False, len(partial.measure.atoms)


def _sum(one: Measure, other: Measure) -> Measure | None:
    return None if len(one.atoms) + len(other.atoms) > _MAX_COUNT else _remembered(add, one, other)


def _doubled(measure: Measure, terms: list[Term]) -> Iterator[_Partial]:
    """Like terms, in batches whose sizes are powers of two."""
    size = 1
    while 2 * size <= len(terms) and (twice := _sum(measure, measure)):
        if len(terms) // size % 2:
            yield _Partial(measure, terms[:size])
            terms = terms[size:]
        measure, size = twice, 2 * size
    yield from (_Partial(measure, terms[at : at + size]) for at in range(0, len(terms), size))


def _paired(partials: list[_Partial]) -> list[_Partial]:
    """In a balanced tree. Each term of a pair that fails is tried once more, with the total."""
    failed: list[_Partial] = []
    while len(partials) > 1:
        waiting, partials = partials, []
        for one, other in zip(waiting[::2], waiting[1::2]):
            if found := _sum(one.measure, other.measure):
                partials.append(_Partial(found, one.terms + other.terms))
            else:
                failed += [one, other]
        partials += waiting[len(waiting) // 2 * 2 :]
    for one in failed:
        if partials and (found := _sum(partials[0].measure, one.measure)):
            partials[0] = _Partial(found, partials[0].terms + one.terms)
        else:
            partials.append(one)
    return partials
