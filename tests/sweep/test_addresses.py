"""Addresses that are misspelt, or where nothing answers."""

import pytest
from sweep.processes import ROBUSTNESS, finished, free_port
from sweep.studies import GatedStudy


@pytest.mark.parametrize(
    ("command", "address", "mend"),
    [
        ("run", "http://127.0.0.1:8265", "use `robustness submit"),
        ("run", "head", "write `auto` or HOST:PORT"),
        ("submit", "127.0.0.1:6379", "the URL of the cluster's Jobs API"),
    ],
)
def test_an_address_of_the_wrong_kind_is_refused(cli, tmp_path, command, address, mend):
    status, said = cli(command, "quickstart", "--out", tmp_path / "store", "--address", address)
    assert status == 2 and mend in said
    assert not (tmp_path / "store").exists()


def test_a_cluster_that_does_not_answer(cli, tmp_path):
    study, address = GatedStudy(tmp_path, packs=1), f"127.0.0.1:{free_port()}"
    status, said = cli("run", study.file, "--out", study.out, "--address", address)
    assert status == 1 and f"could not join a Ray cluster at {address}" in said


def test_a_jobs_api_that_does_not_answer(watch):
    command = [*ROBUSTNESS, "jobs", "--address", f"http://127.0.0.1:{free_port()}"]
    status, said = finished(command, watch.environment | {"RAY_AUTH_TOKEN": "dummy"})
    assert status == 1 and "no Jobs API answers" in said and "Traceback" not in said
