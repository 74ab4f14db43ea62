"""`bnx learn`."""

import json
import time
from pathlib import Path
from typing import Any

import click

import bnx
from bnx.cli import completion, options
from bnx.cli.destination import extension_format, is_stream
from bnx.cli.messages import say
from bnx.cli.output import require_format, write
from bnx.errors import BnxError

_REPORT_SECONDS = 2.0


@click.command()
@options.model
@click.argument("data", type=click.Path())
@options.number("--prior-weight", "CASES", "What the model's own numbers are worth. Default: 1.")
@options.repeated("--only", "NAME", "Fit just this variable, or glob.", completion.variables)
@options.repeated("--fix", "NAME", "Leave this variable, or glob, as it is.", completion.variables)
@options.repeated("--ignore --keep", "COLUMN", "Pass over this column of the data, or glob.")
@options.integer("--max-iterations", help="Default: 2000.")
@options.memory
@options.allow_files
@options.output
def learn(model: str, data: str, output: str | None, **values: Any) -> None:
    """Fit a model's numbers to data.

    DATA is CSV, TSV, JSON Lines or Parquet, and cells may be missing. The output is the model's
    own file with only its numbers changed.

    \b
    Example:
      bnx learn clinic.yaml patients.csv --prior-weight 10 --fix Flu -o fitted.yaml
    """
    from bnx.render.learned import summary

    options.require_one_stdin(model, data)
    # The model's own text is kept, so a model in JSON stays JSON.
    as_json = bool(output and extension_format(output) == "json")
    require_format("json" if as_json else "yaml", output)
    last = time.monotonic()

    def report(iteration: int, log_likelihood: float) -> None:
        nonlocal last
        if time.monotonic() > last + _REPORT_SECONDS:
            last = time.monotonic()
            say(f"iteration {iteration}: log likelihood {log_likelihood:.3f}")

    folders = options.allowed_folders()
    learned = bnx.learn(model, data, report=report, allow_files=folders, **options.given(values))
    text = learned.text.lstrip("\ufeff").replace("\r", "")
    if as_json:
        try:
            json.loads(text)
        except ValueError:
            problem = f"the extension of {output} says json, but the fitted model is yaml"
            raise BnxError(problem) from None
    # Learning has already read the result from the model's own folder.
    if output and not is_stream(output) and Path(output).parent != Path(model).parent:
        try:
            bnx.loads(text, name=output, folder=Path(output).parent, allow_files=folders)
        except BnxError as error:
            error.add_note("write the fitted model beside the files that it names")
            raise
    write([learned.text.encode(errors="replace")], output)
    say(*"".join(summary(learned)).splitlines())
