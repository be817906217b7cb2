"""The commands that need no Ray, called as the shell calls them."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import torch

from robustness.cli.app import main
from robustness.study.reading import presets

ROOT = Path(__file__).parents[2]


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("robustness.sweep.cluster.connected", lambda *_: pytest.fail("Ray started"))

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["robustness", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    threads = torch.get_num_threads()
    yield call
    torch.set_num_threads(threads)


def test_help_loads_nothing_heavy():
    program = "import sys, robustness.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    modules = set(loaded.stdout.split())
    assert "typer" in modules
    assert not modules & {"torch", "ray", "pandas", "pyarrow", "numpy", "pydantic"}


@pytest.mark.parametrize("preset", presets())
@pytest.mark.slow
def test_a_preset_plans_without_its_data_and_so_does_its_copy(command, preset, monkeypatch):
    monkeypatch.setattr("robustness_workloads.datasets.load", lambda *_: pytest.fail("loaded"))
    assert command("init", preset, "--out", "mine.yaml")[0] == 0
    plans = [json.loads(command("plan", study, "--json")[1]) for study in (preset, "mine.yaml")]
    assert plans[0] == plans[1]
    assert plans[0]["trials"] == sum(row["trials"] for row in plans[0]["rows"]) > 0


def test_init_overwrites_nothing(command):
    Path("mine.yaml").write_text("precious")
    assert command("init", "quickstart", "--out", "mine.yaml")[0] == 2
    assert Path("mine.yaml").read_text() == "precious"


def test_list(command):
    status, text = command("list")
    assert status == 0
    assert all(name in text for name in ("adafm-coord", "wgan-gp", "paper-auc", "delta: 0.001"))


def test_measure_gives_hours_and_memory(command):
    status, text = command(
        "plan", "quickstart", "--only=auc", "--only=adafm", "--measure", "--json"
    )
    row, *levels = json.loads(text)["rows"]
    assert (status, len(levels)) == (0, 2)
    assert json.loads(text)["hours"] == pytest.approx(3 * row["hours"]) != 0
    assert row["memory_bytes"] > row["pack_size"] * 2115 * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.yaml"], "missing.yaml: no such file"),
        (["quickstrat"], "did you mean 'quickstart'"),
        (["quickstart", "--set", "optimizers.adafm.delta=0.4"], "optimizers.adafm.delta"),
        (["quickstart", "--set", "tasks.auc.batch_size=9999"], "tasks.auc: batch_size"),
        (
            ["quickstart", "--set=tasks.auc.precision=tf32", "--set=resources.gpus_per_pack=0"],
            "tasks.auc.precision: a CPU has no tf32",
        ),
        (["quickstart", "--only", "adam"], "--only: unknown task or optimizer"),
        (["quickstart", "--out", "a-file/below"], "--out: cannot write"),
        (["quickstart", "--out", "a-file"], "--out: cannot write"),
    ],
)
def test_bad_input_exits_2_before_ray_starts(command, arguments, message):
    Path("a-file").touch()
    status, text = command("run", *arguments)
    assert (status, text.startswith("error: ")) == (2, True)
    assert message in text


@pytest.mark.slow
def test_check_exits_1_and_points_at_the_line(command):
    source = (ROOT / "examples" / "sign_gda.py").read_text()
    Path("mine.py").write_text(source.replace("gx.sign()", "gx.sing()"))
    status, text = command("check", "mine.py:SignGDA")
    assert status == 1
    assert "(mine.py, line 9: x = x - " in text


def test_check_takes_a_workload_too(command):
    source = (ROOT / "examples" / "digits.py").read_text()
    Path("mine.py").write_text(source.replace(", drop_last=True", ""))
    status, text = command("check", "mine.py:Digits", "--set", "steps=30")
    assert status == 1
    assert "Digits.batches (mine.py, line 17) gave" in text and "drop_last=True" in text


def test_version(command):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert command("--version") == (0, f"robustness {project['version']}\n")


def test_bash_completes_commands_and_flags_once_completion_is_installed(tmp_path):
    script = """
        robustness --install-completion >&2 && source ~/.bashrc
        offers() {
            COMP_WORDS=(robustness "$@") COMP_CWORD=$#
            $(complete -p robustness | grep -o '_\\w*completion') robustness && echo $COMPREPLY
        }
        offers stat; offers export --tens
    """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"HOME": str(tmp_path), "PATH": path}
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["status", "--tensorboard"], done.stderr
