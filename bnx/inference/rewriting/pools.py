"""Sums, products and extremes as flat lists of weighted operands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bnx.inference.rewriting.closed_forms import ONE, Term, times
from bnx.model.expression import Expression
from bnx.model.expression.analysis import terms_of
from bnx.model.expression.nodes import call, parts


@dataclass
class Pool:
    """The operands of one operator, however deep in equations they lie."""

    symbol: str
    terms: list[Term] = field(default_factory=list)
    shared: set[str] = field(default_factory=set)
    """The names in them that have other uses, or stand for equations."""
    is_changed: bool = False


def symbol_of(expression: Expression) -> str | None:
    """That of the pool which it makes."""
    symbol, varying = expression.symbol, [bool(each.names) for each in expression.operands]
    if symbol in ("*", "/"):
        return "*" if sum(varying) > 1 or (symbol == "/" and varying[1]) else "+"
    return symbol if symbol in ("min", "max") else "+" if symbol in ("+", "neg") else None


def operands_of(symbol: str, expression: Expression, weight: float = 1.0) -> Iterator[Term]:
    if symbol == "+":
        yield from terms_of(expression, weight)
    elif symbol == "*" and expression.symbol in ("*", "/"):
        for place, operand in enumerate(expression.operands):
            divides = place and expression.symbol == "/"
            yield from operands_of(symbol, operand, -weight if divides else weight)
    else:
        yield from ((weight, operand) for operand in parts(expression, symbol))


def assembled(symbol: str, terms: Sequence[Term]) -> Expression:
    def joined(operands: Sequence[Expression]) -> Expression:
        return call(symbol, *operands) if operands[1:] else operands[0] if operands else ONE

    if symbol == "+":
        return joined([times(weight, term) for weight, term in terms])
    above, below = ([term for weight, term in terms if weight == sign] for sign in (1, -1))
    return call("/", joined(above), joined(below)) if below else joined(above)
