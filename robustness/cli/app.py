"""The `robustness` command: its subcommands and exit statuses."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from robustness.cli import (
    analyze,
    doctor,
    exchange,
    figure,
    installed,
    jobs,
    plan,
    replay,
    run,
    status,
)
from robustness.cli import next as next_
from robustness.errors import InputError, RunError

app = typer.Typer(
    help="Measure how sensitive optimizers are to their hyperparameters.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(plan.plan)
app.command()(status.status)
app.command()(status.repair)
app.command()(replay.replay)
app.command()(analyze.analyze)
app.command()(figure.figure)
app.command("next")(next_.next_)
app.command()(run.compare)
app.command()(installed.check)
app.command()(doctor.doctor)
app.command("import")(exchange.import_)
app.command()(exchange.export)
app.command()(jobs.submit)
app.command()(jobs.jobs)
app.command()(jobs.logs)
app.command()(jobs.stop)
app.command(hidden=True)(jobs.run_submitted)
app.command("list")(installed.list_)
app.command()(installed.init)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"robustness {metadata.version('minimax-robustness')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # torch and matplotlib make millions of lasting objects. Searching them for garbage, again and
    # again and once more at exit, would add seconds to every command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="robustness")
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
