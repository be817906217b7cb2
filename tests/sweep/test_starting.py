"""The parts of starting Ray that can be tried without a sweep."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import yaml
from sweep.processes import Process, finished, free_port, until

from robustness import RunError
from robustness.sweep import autoscaler, cluster, tuner

STARTS = "from robustness.sweep.cluster import local_ray\nwith local_ray(): print('started')"


def test_keys_are_hidden_from_python_but_not_from_c(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy")
    with pytest.raises(KeyboardInterrupt), tuner._keys_hidden_from_tune():
        assert "AWS_SESSION_TOKEN" not in os.environ
        assert subprocess.check_output(["printenv", "AWS_SESSION_TOKEN"]) == b"dummy\n"
        raise KeyboardInterrupt
    assert os.environ["AWS_SESSION_TOKEN"] == "dummy"


def test_the_launcher_file_is_that_of_this_clusters_monitor(tmp_path):
    types = {"head": {"resources": {"CPU": 1}}, "gpu": {"resources": {"GPU": 1}}}
    file, port = tmp_path / "launcher.yaml", str(free_port())
    file.write_text(yaml.safe_dump({"head_node_type": "head", "available_node_types": types}))
    (tmp_path / "monitor.py").write_text("import signal; print('up', flush=True); signal.pause()")
    options = [f"--gcs-address=127.0.0.1:{port}", f"--autoscaling-config={file}"]
    with Process([sys.executable, tmp_path / "monitor.py", *options], os.environ) as monitor:
        monitor.until(monitor.said)
        assert autoscaler._offered_here(port) == [{"GPU": 1}]
        assert autoscaler._offered_here("1") == "no monitor"


@pytest.mark.parametrize(
    ("last_words", "tries", "message"),
    [("timed out during startup", 3, "timed out 3 times.*load is"), ("no memory", 1, "no memory")],
)
def test_only_a_start_that_times_out_is_tried_again(
    tmp_path, monkeypatch, last_words, tries, message
):
    """A script stands in for the head, so no Ray starts."""
    script, folders = tmp_path / "head.py", tmp_path / "folders"
    noting = f"print(sys.argv[1], file=open({str(folders)!r}, 'a'), flush=True)"
    script.write_text(f"import sys; input(); {noting}; sys.exit({last_words!r})")
    monkeypatch.setattr(cluster.head, "__file__", str(script))
    before, said = os.environ.get("RAY_AUTH_TOKEN"), []
    with pytest.raises(RunError, match=message), cluster.local_ray(said.append):
        pass
    used = folders.read_text().split()
    assert len(set(used)) == tries == len(said) + 1 and not any(map(os.path.exists, used))
    assert os.environ.get("RAY_AUTH_TOKEN") == before


def test_an_interrupt_that_an_import_would_swallow_still_stops_the_start(tmp_path, monkeypatch):
    """A script stands in for the head, so no Ray starts."""
    (script := tmp_path / "head.py").write_text("input()")
    monkeypatch.setattr(cluster.head, "__file__", str(script))
    times = iter([1, 0])

    def swallow():
        with suppress(KeyboardInterrupt):
            if next(times):
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(cluster, "_forget_token", swallow)
    with pytest.raises(KeyboardInterrupt), cluster.local_ray():
        pass


@pytest.mark.ray
def test_a_ray_that_cannot_start_says_why(watch, short_folder):
    changes = {"SLURM_CPUS_ON_NODE": "many", "TMPDIR": str(short_folder)}
    status, said = finished([sys.executable, "-c", STARTS], watch.environment | changes)
    last = said.splitlines()[-1]
    assert status == 1 and "could not start Ray on this machine" in last and "'many'" in last
    assert not list(short_folder.iterdir())


@pytest.mark.ray
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_ray_that_is_still_starting_ends_with_its_driver(watch, short_folder, stop):
    environment = watch.environment | {"TMPDIR": str(short_folder)}
    with Process([sys.executable, "-c", STARTS], environment) as run:
        run.until(lambda: list(short_folder.glob("ray*/ray/session_2*/logs/gcs_server.out")))
        os.kill(run.pid, signal.Signals[stop])
        until(lambda: not run.family(), run.said)
        assert "started" not in run.said().splitlines()
    assert not list(short_folder.iterdir())
