"""`robustness list`, `init` and `check`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from robustness.cli.shared import print_table
from robustness.errors import InputError, unknown

if TYPE_CHECKING:
    from robustness.plugins.checked import Finding

_WORDS = {True: "yes", False: "no", None: "-"}


def list_() -> None:
    """Show the optimizers, workloads and presets that are installed."""
    from robustness.plugins.catalog import PluginCatalog
    from robustness.plugins.plugin import installed
    from robustness.study.reading import presets

    catalog = PluginCatalog(Path.cwd())

    def defaults(kind: str, name: str) -> str:
        try:
            if kind == "optimizer":
                values = catalog.optimizer(name, name).hyperparameters()
            else:
                fields = catalog.workload(name, name).settings.model_fields
                values = {key: "?" if f.is_required() else f.default for key, f in fields.items()}
        except InputError as error:
            return f"broken: {error}"
        return ", ".join(f"{key}: {'null' if v is None else v}" for key, v in values.items())

    for kind in ("optimizer", "workload"):
        print(f"{kind.capitalize()}s")
        for name in sorted(installed(kind)):
            print(f"  {name:16} {defaults(kind, name)}")
    print("Presets")
    for name, path in presets().items():
        print(f"  {name:22} {path.read_text(encoding='utf-8').splitlines()[0].lstrip('# ')}")


def init(
    preset: Annotated[str, Argument(metavar="PRESET", help="The preset to copy.")] = "quickstart",
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write here, in place of standard output.")
    ] = None,
) -> None:
    """Print a commented study file to start from."""
    import sys

    from robustness.study.reading import presets

    if preset not in presets():
        raise InputError(unknown("preset", preset, presets()))
    content = presets()[preset].read_bytes()
    if out is None:
        sys.stdout.buffer.write(content)
        return
    try:
        with Path(out).open("xb") as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"--out: cannot create {out} ({error.strerror})") from None
    print(f"Wrote {out}")


def check(
    optimizer: Annotated[
        str,
        Argument(
            metavar="PLUG-IN",
            help="An optimizer or a workload: a name, file.py:Class or module:Class.",
        ),
    ],
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A setting of the workload. Repeats."),
    ] = None,
) -> None:
    """Say whether an optimizer or a workload keeps the contract, and whether it packs."""
    from robustness.plugins import checked

    if not settings and (findings := checked.recall(optimizer)):
        print("As found before on this machine, with the same code and the same torch:")
        is_sound = _print_of_optimizer(findings)
    else:
        is_sound = _check_anew(optimizer, settings or [])
    print(f"{optimizer} {'keeps' if is_sound else 'breaks'} the contract")
    if not is_sound:
        raise Exit(1)


def _check_anew(use: str, settings: list[str]) -> bool:
    # Imports leave no garbage worth the search, which would take a tenth of the time.
    gc.disable()
    import torch

    from robustness.plugins import checked
    from robustness.plugins.catalog import PluginCatalog
    from robustness.plugins.checking import Checker

    gc.freeze()
    gc.enable()
    if _is_workload(use):
        return _check_workload(use, settings)
    if settings:
        raise InputError(f"--set is for a workload's settings, and {use} is no workload")
    # The tasks are so small that threads would only wait for each other.
    torch.set_num_threads(1)
    PluginCatalog(Path.cwd()).optimizer(use, use)
    checked.keep(use, findings := list(Checker().check(use)))
    return _print_of_optimizer(findings)


def _is_workload(use: str) -> bool:
    from robustness.plugins.plugin import find, installed
    from robustness.training.workload import Workload

    if ":" not in use:
        return use in installed("workload") and use not in installed("optimizer")
    return issubclass(find(use, "optimizer", Path.cwd()).load(), Workload)


def _check_workload(use: str, settings: list[str]) -> bool:
    from robustness.plugins.checking_workload import check_workload

    found = check_workload(use, settings)
    answers = found.runs, found.repeats, found.packs, found.equal_in_a_pack
    print_table(
        ["runs", "repeats", "packs", "equal in a pack", "fastest step"],
        [[*map(_WORDS.get, answers), found.step or "-"]],
        text_columns=5,
    )
    for text in [f"Fault: {t}" for t in found.faults] + [f"Note: {t}" for t in found.notes]:
        print(text)
    return not found.faults


def _print_of_optimizer(findings: "list[Finding]") -> bool:
    print_table(
        ["task", "runs", "deterministic", "packs", "y feasible", "traceable"],
        [
            [f.task, *map(_WORDS.get, (f.runs, f.deterministic, f.packs, f.feasible, f.traceable))]
            for f in findings
        ],
        text_columns=6,
    )
    messages: dict[str, list[str]] = {}
    for finding in findings:
        for text in [f"Fault: {t}" for t in finding.faults] + [f"Note: {t}" for t in finding.notes]:
            messages.setdefault(text, []).append(finding.task)
    for text, tasks in messages.items():
        print(f"{text} [{'every task' if len(tasks) == len(findings) else ', '.join(tasks)}]")
    return not any(finding.faults for finding in findings)
