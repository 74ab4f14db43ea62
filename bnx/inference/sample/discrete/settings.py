"""How large a search is, and the count of work done."""

from typing import NamedTuple, Self

from bnx.errors import LimitError
from bnx.tensor.plan import Budget


class Settings(NamedTuple):
    exact_share: float = 0.1
    """Of the default effort: the work up to which nothing is sampled."""
    clique: int = 1 << 15
    """The most entries in the product that sums out one variable."""
    gate_table: int = 1 << 8
    """The most entries of a gate that is held as a table."""
    chains: int = 128
    """Annealed Gibbs chains in one search, beside those that start in a chosen state."""
    sweeps: int = 8
    draws: int = 1024
    """From each proposal that a search tries."""
    components: tuple[int, ...] = (1, 3, 3)
    """In the mixture of each round of fitting."""

    def enlarged(self) -> Self:
        """For several times the work."""
        return self._replace(
            clique=4 * self.clique,
            chains=2 * self.chains,
            sweeps=2 * self.sweeps,
            draws=3 * self.draws,
            components=(*self.components, 2 * self.components[-1]),
        )


DEFAULT = Settings()


class Cost(NamedTuple):
    """Of a pass over some draws."""

    fixed: float = 0.0
    each: float = 0.0
    memory: float = 0.0
    """Bytes for each draw."""

    def plus(self, *others: "Cost") -> "Cost":
        return Cost(*map(sum, zip(self, *others)))

    def of(self, count: float) -> float:
        return self.fixed + self.each * count


class Meter:
    def __init__(self, budget: Budget) -> None:
        self.budget, self.spent = budget, 0.0

    def spend(self, work: float) -> None:
        """Before the work is done, so that it may be refused."""
        self.spent += work
        if self.spent > self.budget.work:
            raise LimitError(f"it would pass --max-work, which is {self.budget.work:.0e}")
