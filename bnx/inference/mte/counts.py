"""Which counts go on a `Lattice`, in place of a node for every value.

A sum over a piece needs the summand to be smooth between the cuts. That holds for any factor of one
count. With two, the inner sum may depend on the outer count's last digits, as in A + 2·B == 1000.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from bnx.inference.leaves import equations_in, is_count
from bnx.inference.mte.settings import Tuning
from bnx.inference.overflow import atomless
from bnx.inference.problem import Problem
from bnx.model.expression import Expression
from bnx.model.expression.analysis import occurrences, terms_of, uses
from bnx.model.expression.atoms import has_atoms
from bnx.model.expression.nodes import Call, Number
from bnx.model.forms.numeric import Numeric


class Grading(NamedTuple):
    graded: set[str]
    rippled: set[str]
    """The other numbers whose distributions may show the steps of a graded count."""


def grading(
    problem: Problem, spans: Mapping[str, float], must_grade: bool, settings: Tuning
) -> Grading:
    """`spans` has the width of each prior with an axis. With `must_grade`, all that can be are."""
    network, least = problem.network, 0 if must_grade else settings.graded_span
    forms = {name: network.numeric_form(problem.unknown[name]) for name in spans}
    wanted = {
        n for n, form in forms.items() if spans[n] > least and any(map(is_count, form.leaves))
    }
    while wanted:
        found, unfit, grainy = _traced(problem, wanted, spans)
        if not must_grade:  # every value is then exact, and may well be affordable
            unfit |= grainy
            narrow = {name for name in wanted if spans[name] < settings.rippling_span}
            rippling = network.ancestors(network.number[name] for name in found.rippled)
            unfit |= {name for name in narrow if network.number[name] in rippling}
        if not unfit:
            return found
        wanted -= {
            network.names[v] for v in network.ancestors(network.number[name] for name in unfit)
        }
    return Grading(set(), set())


def _traced(
    problem: Problem, wanted: Collection[str], gridded: Collection[str]
) -> tuple[Grading, set[str], set[str]]:
    """What follows from grading these counts; the variables that forbid it; and the grainy ones,
    whose many point masses an axis can only show as a density."""
    network, continuous = problem.network, atomless(problem)
    whole = {network.names[v] for v, value in problem.values.items() if value == round(value)}
    graded, rippled, unfit, grainy = set[str](), set[str](), set[str](), set[str]()
    for variable in problem.relevant:
        name, form = network.names[variable], network.variables[variable].form
        parents = set(problem.unknown_parents(variable))
        counts = parents & graded
        if parents & grainy:
            unfit.add(name)
        if not isinstance(form, Numeric):
            found = network.discrete_form(variable).switches(counts) if len(counts) > 1 else []
            unfit |= {name for each in found if not _moves_evenly(each.expression, counts)}
            continue
        equations = equations_in(form)
        is_whole = len(equations) + sum(map(is_count, form.leaves)) == len(form.leaves)
        is_whole &= all(_is_whole(each, whole) for each in equations)
        is_whole &= all(occurrences(e, parents) == len(parents & {*e.names}) for e in equations)
        whole |= {name} if is_whole else set()
        if name not in gridded:
            pass
        elif is_whole and (name in wanted or any(uses(each, counts) for each in equations)):
            graded.add(name)
        elif parents & (graded | rippled) and not form.is_count:
            rippled.add(name)
            grainy |= {name for each in equations if _is_grainy(each, counts, continuous)}
        is_sum = is_whole and len(equations) == len(form.leaves)
        if len(counts) > 1 and not is_sum and name not in grainy:
            unfit.add(name)
    unfit |= {name for name in grainy if network.number[name] in problem.regions}
    return Grading(graded, rippled), unfit, grainy


def _is_whole(expression: Expression, whole: Collection[str]) -> bool:
    """Whether it is a whole number that moves by at most 1 when one of its variables does."""
    if isinstance(expression, Number):
        return expression.names[0] in whole
    if isinstance(expression, Call):
        is_even = expression.symbol in ("+", "neg", "min", "max", "abs")
        return is_even and all(_is_whole(each, whole) for each in expression.operands)
    values = np.asarray(getattr(expression, "values", None) if expression.names else 0.0)
    values = values if expression.names else expression.value_at({})
    return bool(np.all(values == np.round(values)))


def _moves_evenly(expression: Expression, counts: Collection[str]) -> bool:
    """Whether it has at most one of the counts, or only a multiple of their sum or difference."""
    if sum(name in counts for name in expression.names) < 2:
        return True
    terms = [(abs(size), term) for size, term in terms_of(expression) if uses(term, counts)]
    is_plain = all(isinstance(term, Number) and size == terms[0][0] for size, term in terms)
    return is_plain and len({term.names for _, term in terms}) == len(terms)


def _is_grainy(expression: Expression, counts: Collection[str], continuous: set[str]) -> bool:
    if not isinstance(expression, Call):
        return uses(expression, counts)
    operands = expression.operands[expression.symbol == "if" :]
    if expression.is_step or not any(_is_grainy(each, counts, continuous) for each in operands):
        return False
    is_choice = expression.symbol in ("if", "min", "max")
    return is_choice or all(has_atoms(each, continuous) for each in operands)
