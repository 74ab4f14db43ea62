"""`bnx sample`."""

from collections.abc import Iterator
from typing import Any

import click

from bnx.cli import options
from bnx.cli.output import on_terminal, write


@click.command()
@options.model
@options.evidence
@options.integer("-n", "--count", least=0, required=True, help="How many cases.")
@options.variables
@options.seed
@options.budget
@options.files("csv", "tsv", "jsonl", "parquet")
def sample(model: str, form: str, output: str | None, **values: Any) -> None:
    """Draw cases, given any evidence.

    \b
    Examples:
      bnx sample clinic.yaml -n 1000 -o patients.csv
      bnx sample crop.yaml -n 5 -e Buy=no --seed 7 --format jsonl
    """
    from bnx.analysis.sampling import Columns, sample_blocks
    from bnx.cli.progress import progress
    from bnx.render.records import samples

    network, arguments = options.read_question(model, values)
    names, blocks = sample_blocks(network, **arguments)

    def counted() -> Iterator[Columns]:
        with progress("cases", shown=not on_terminal(output)) as advance:
            done = 0
            for block in blocks:
                done += (more := len(block[names[0]]))
                advance(more, done / arguments["count"])
                yield block

    write(samples(network, names, counted(), form), output)
