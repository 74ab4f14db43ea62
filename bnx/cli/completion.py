"""Shell completion of variable and state names, from the model on the command line."""

from contextlib import suppress

import click

import bnx
from bnx.errors import BnxError


def _network(ctx: click.Context) -> "bnx.Network | None":
    # While an option waits for its value, click has not yet assigned the arguments.
    for path in (ctx.params.get("model"), ctx.params.get("old"), *ctx.args):
        if isinstance(path, str) and path != "-":
            with suppress(BnxError):
                return bnx.load(path, allow_files=ctx.meta.get("allow_files") or ())
    return None


def variables(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    network = _network(ctx)
    return [name for name in (network.names if network else ()) if name.startswith(typed)]


def statements(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Whole statements, since bash would put a space after a bare `Name=`."""
    network = _network(ctx)
    every = network.variables if network else ()
    found = (f"{variable.name}={state}" for variable in every for state in variable.states or [""])
    return [statement for statement in found if statement.startswith(typed)]


def queries(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return (statements if "=" in typed else variables)(ctx, parameter, typed)
