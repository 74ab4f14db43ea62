"""A fitted MTE."""

from collections.abc import Iterator

import numpy as np

from bnx.inference.fit import MteFit
from bnx.model.distributions.explicit import ExplicitMte
from bnx.model.names import count
from bnx.render.density import columns_picture

_COLUMNS, _ROWS = 64, 6


def as_text(fit: MteFit) -> Iterator[str]:
    terms = sum(len(piece.terms) for piece in fit.fitted)
    yield f"{fit.variable}: {count(len(fit.fitted), 'piece')}, {count(terms, 'term')}\n"
    yield f"total variation  {fit.error:.2g}\n"
    yield f"KL divergence    {fit.kl:.2g}\n"
    yield f"largest error    {fit.largest_error:.2g}\n\n"
    with np.errstate(all="ignore"):
        yield from _picture(fit)
    yield "\nOn each piece the density is the sum of a * exp(b * (x - origin)).\n"
    for piece in fit.fitted:
        yield f"\nfrom {piece.low!r} to {piece.high!r}, origin {piece.origin!r}\n"
        for a, b in piece.terms.tolist():
            yield f"  a {a!r:<24} b {b!r}\n"


def _picture(fit: MteFit) -> Iterator[str]:
    """The fit, with the edges of its pieces marked on the axis and its error below."""
    fitted = ExplicitMte(fit.fitted)
    low, high = fitted.at_score(np.array([-3.0, 3.0])).tolist()
    edges = np.linspace(low, high, _COLUMNS + 1)
    for line in columns_picture(np.exp(fitted.log_masses(edges)), _ROWS):
        yield f"  {line}".rstrip() + "\n"
    marked = np.histogram(fitted.kinks, edges)[0]
    yield "  " + "".join("┴" if count else "─" for count in marked) + "\n"
    yield f"  {low:<{_COLUMNS // 2}.4g}{high:>{_COLUMNS // 2}.4g}\n"
    x = np.linspace(low, high, 8 * _COLUMNS)
    errors = abs(np.exp(fitted.log_density(x)) - fit.target.density(x)).reshape(_COLUMNS, -1).max(1)
    yield f"  {columns_picture(errors, 1)[0]}  error, up to {errors.max():.2g}\n"
