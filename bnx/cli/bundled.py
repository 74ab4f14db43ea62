"""`bnx example` and `bnx schema`."""

import click

import bnx
from bnx.cli import options
from bnx.cli.output import require_format, write
from bnx.errors import BnxError


@click.command()
@click.argument("name", required=False)
@options.output
def example(name: str | None, output: str | None) -> None:
    """List the bundled models, or print one.

    \b
    Example:
      bnx example sprinkler > sprinkler.yaml
    """
    from bnx.bundled import examples

    require_format("text" if name is None else "yaml", output)
    paths = examples()
    if name is None:
        column = max(map(len, paths)) + 2
        texts = (" ".join(bnx.load(p).document["description"].split()) for p in paths.values())
        lines = (f"{key:<{column}}{text.split('. ')[0]}\n" for key, text in zip(paths, texts))
        write(lines, output)
    elif path := paths.get(name.lower().removesuffix(".yaml")):
        write([path.read_text(encoding="utf-8")], output)
    else:
        from bnx.model.names import hint

        raise BnxError(f"there is no example {name!r}{hint(name, paths, 'examples')}")


@click.command()
@options.output
def schema(output: str | None) -> None:
    """Print the JSON Schema of model files.

    \b
    Example:
      bnx schema -o bnx.schema.json
    """
    from bnx.bundled import SCHEMA

    require_format("json", output)
    write([SCHEMA.read_text(encoding="utf-8")], output)
