import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from sweep.processes import Watch

from robustness.cli.app import main


@pytest.fixture
def watch(tmp_path):
    watch = Watch(tmp_path / "watch")
    yield watch
    assert not watch.lines("blocked")


@pytest.fixture
def short_folder():
    """For Ray's sockets, whose paths pytest's own folders are too long for."""
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command that starts no Ray in this process, and returns its status and output."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["robustness", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run
