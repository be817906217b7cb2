import functools
import gc
import json
import os
import sys
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import settings
from sweep.processes import EVEN_NICENESS, Shell, Watch, warm_python, watched_environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)
os.environ.update(EVEN_NICENESS)
# A stray call of Ray would otherwise start one with its defaults, which calls out.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
# An idle thread of torch's would spin while the one that it waits for has no core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# These take minutes. Begun last, they would leave one core idle at the end.
_SLOWEST = ["cluster", "tutorials", "local", "slurm", "compiled", "compare", "installed"]
_WARM_IMPORTS = [
    *("robustness.cli.app", "robustness.runner", "robustness.sweep.driver", "robustness.report"),
    *("ray.job_submission", "sklearn.datasets"),
]


def pytest_configure(config):
    """One warm Python serves all of xdist's workers."""
    if not hasattr(config, "workerinput"):
        config.add_cleanup((stack := ExitStack()).close)
        server = warm_python(watched_environment(), *_WARM_IMPORTS)
        os.environ["TESTS_WARMING"] = json.dumps(stack.enter_context(server))


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": at for at, name in enumerate(_SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _allocate_as_a_worker_does():
    from robustness.training.process import keep_freed_memory

    keep_freed_memory()


@pytest.fixture(scope="session", autouse=True)
def _render_in_this_process():
    """The other core runs tests too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("robustness.report.rendering._MOST_PROCESSES", 1)
        yield


@pytest.fixture(scope="session")
def cifar_subsets():
    folder = os.environ.get("ROBUSTNESS_TEST_DATA")
    if not folder:
        pytest.skip("ROBUSTNESS_TEST_DATA names no folder with cifar10-subset and cifar100-subset")
    return Path(folder)


@pytest.fixture(scope="session")
def fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _train_each_scorer_once():
    """A scorer follows from its data alone, and training one takes longer than most tests."""
    from robustness_workloads.scorers import Classifier

    train, kept = Classifier.trained_weights, {}

    def remembered(pixels, labels, seed):
        # Short, as each pack's audit of its workload reaches this table and spells out its keys.
        key = (pixels.shape, hash(pixels.tobytes()), hash(labels.tobytes()), seed)
        if key not in kept:
            with pytest.MonkeyPatch.context() as patch:
                if pixels.shape[-1] > 16:
                    # No test needs the convolutional scorer to be any good.
                    patch.setattr("robustness_workloads.scorers._TRAINING_STEPS", 20)
                kept[key] = train(pixels, labels, seed)
        return kept[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Classifier, "trained_weights", remembered)
        yield


@pytest.fixture(scope="session", autouse=True)
def _read_entry_points_once():
    """Each look-up opens a file of every installed package, and each study makes several."""
    look_up = metadata.entry_points
    remembered = functools.cache(lambda paths, **selection: look_up(**selection))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metadata, "entry_points", lambda **which: remembered((*sys.path,), **which))
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Compiled steps stay out of the user's cache, and none from an earlier run is used."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def warming():
    return json.loads(os.environ["TESTS_WARMING"])


@pytest.fixture
def watch(tmp_path):
    watch = Watch(tmp_path / "watch")
    yield watch
    assert not watch.lines("blocked")


@pytest.fixture
def warm(warming, watch, monkeypatch):
    """Meanwhile, `robustness` commands and Ray's processes start with their imports done."""
    for name, value in (watch.variables | warming).items():
        monkeypatch.setenv(name, value)
    return Shell(warming, dict(os.environ))


@pytest.fixture
def one_worker(monkeypatch):
    """For a local Ray, as under Slurm. A second would take longer to start than to help."""
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command that starts no Ray in this process, and returns its status and output."""
    from robustness.cli.app import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["robustness", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run
