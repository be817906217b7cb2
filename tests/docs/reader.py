"""Follows a page as its reader would: saves its files, and runs its blocks in order.

Bash runs an `sh` block, and each `robustness` in it is the real command's `main`, called in this
process. To be quick, this differs from a reader's machine in three ways:

- A study is shrunk as it is read, to the sizes in `MOST`. Deep AUC loses its levels, and a GAN is
  scored on a few images.
- Trials train in this process, with no Ray.
- A report draws no figures.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from without_ray import train_pending

from robustness import runner
from robustness.cli.app import main
from robustness.plugins import sources
from robustness.study import reading

MOST = {"seeds": 1, "steps": 4, "eval_every": 4, "num": 4}
# A block that needs any other program is to be marked `console`.
PROGRAMS = ("cat", "cp", "grep", "head", "ls", "mkdir", "mv", "sed", "tail")
_LEAVES_THE_MACHINE = re.compile(
    r"\b(?!sqlite)\w+://|\baddress\b|\bimport ray\b|\bfrom ray\b|robustness (submit|jobs|logs|stop)"
)
_SHELL = """
set -eo pipefail
robustness() {
    printf '%s\\0' "$PWD" "$@" > "$NOTES/asked"
    echo >&$ASK
    read -r -u $ANSWER status
    cat "$NOTES/printed"
    return $status
}
"""


def _shrink(node):
    for child in node if isinstance(node, list) else ():
        _shrink(child)
    if isinstance(node, dict):
        if node.get("workload") == "wgan-gp":
            node |= {"eval_samples": "40", "reference_samples": "40"}
        if node.get("workload") == "auc":
            node.pop("vary", None)
        for key, value in node.items():
            if key in MOST and isinstance(value, str | int):
                node[key] = str(min(int(value), MOST[key]))
            _shrink(value)


@contextmanager
def reading_in(folder):
    def train(own, pending):
        train_pending(own._store, own._loaded, own._tasks, pending)

    def shrunk(*given):
        _shrink((document := overridden(*given)).content)
        return document

    overridden = reading.overridden
    with pytest.MonkeyPatch.context() as patch, chdir(folder):
        patch.setattr(reading, "overridden", shrunk)
        patch.setattr(runner._Sweeps, "train", train)
        patch.setattr("robustness.sweep.cluster.connected", lambda *_: pytest.fail("Ray started"))
        patch.setattr("robustness.report.gallery.plan", lambda *_: [])
        patch.syspath_prepend(folder)
        try:
            yield
        finally:
            for file in folder.glob("*.py"):
                sources.withdraw(file.stem)
                sys.modules.pop(file.stem, None)


def follow(blocks, folder):
    """Returns what was printed."""
    names, printed = {"__name__": "__main__"}, io.StringIO()
    with reading_in(folder), redirect_stdout(printed):
        for block in blocks:
            if block.file:
                Path(block.file).write_text(block.code)
            elif block.language in ("sh", "python"):
                assert not _LEAVES_THE_MACHINE.search(block.code), f"{block.place} needs a server"
                if block.language == "python":
                    exec(compile(block.code, block.place, "exec"), names)
                else:
                    status, said = _shell(block.code)
                    assert status == 0, f"{block.place}\n{said}"
                    print(said)
    return printed.getvalue()


def _shell(script):
    with tempfile.TemporaryDirectory() as notes, tempfile.TemporaryFile("w+") as said:
        for name in PROGRAMS:
            Path(notes, name).symlink_to(shutil.which(name))
        (asked, ask), (answer, answered) = os.pipe(), os.pipe()
        shell = subprocess.Popen(
            [shutil.which("bash"), "-c", _SHELL + script],
            env={"PATH": notes, "NOTES": notes, "HOME": str(Path.cwd())}
            | {"ASK": str(ask), "ANSWER": str(answer)},
            stdin=subprocess.DEVNULL,
            stdout=said,
            stderr=said,
            pass_fds=(ask, answer),
        )
        os.close(ask)
        os.close(answer)
        with shell, os.fdopen(asked) as requests, os.fdopen(answered, "w") as answers:
            for _ in requests:
                folder, *words, _ = Path(notes, "asked").read_text().split("\0")
                with Path(notes, "printed").open("w") as printed, chdir(folder):
                    print(_command(words, printed, said), file=answers, flush=True)
        said.seek(0)
        return shell.returncode, said.read()


def _command(words, printed, errors):
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(printed), redirect_stderr(errors):
        patch.setattr(sys, "argv", ["robustness", *words])
        with pytest.raises(SystemExit) as stop:
            main()
    printed.flush()
    errors.flush()
    return stop.value.code or 0
