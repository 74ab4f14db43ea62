"""Loading a model for a command."""

import click

import bnx
from bnx.cli.messages import tell


def allowed_folders(ctx: click.Context | None = None) -> tuple[str, ...]:
    return tuple((ctx or click.get_current_context()).meta.get("allow_files") or ())


def load(path: str) -> "bnx.Network":
    network = bnx.load(path, allow_files=allowed_folders())
    tell(network.notes)
    return network
