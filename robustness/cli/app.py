"""The `robustness` command: its subcommands and exit statuses."""

import importlib.util
import sys

import typer

from robustness.errors import InputError, RunError

app = typer.Typer(
    help="Measure how sensitive minimax optimizers are to their hyperparameters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app(prog_name="robustness")
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


for _name, _module, _function in [("analyze", "analyze", "analyze"), ("import", "exchange", "import_"), ("export", "exchange", "export")]:
    if importlib.util.find_spec(f"robustness.cli.{_module}"):
        app.command(_name)(getattr(importlib.import_module(f"robustness.cli.{_module}"), _function))
