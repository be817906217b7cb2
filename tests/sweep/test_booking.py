"""What a pack books, given a cluster's nodes and what its autoscaler offers."""

import pytest
import yaml

from robustness.errors import InputError
from robustness.study.file import Resources
from robustness.sweep import autoscaler, nodes
from robustness.sweep.nodes import Booking

CPUS, GPUS = {"CPU": 4}, {"CPU": 8, "GPU": 2}


@pytest.fixture
def book(monkeypatch):
    def book(present, offered, **resources):
        said = []
        monkeypatch.setattr(nodes, "_nodes", lambda: [{"Resources": kind} for kind in present])
        monkeypatch.setattr(autoscaler, "offered", lambda: offered)
        return nodes.book(Resources(**resources), False, said.append), " ".join(said)

    return book


def test_a_share_never_spans_two_gpus():
    assert [Booking(1, share).fits(GPUS) for share in (1, 0.5, 0.4, 0.1, 0)] == [2, 4, 4, 8, 8]


def test_by_default_a_pack_takes_a_gpu_if_one_is_to_be_had(book):
    assert book([CPUS], []) == (Booking(1, 0), "")
    assert book([CPUS, GPUS], []) == (Booking(1, 1), "")
    booking, said = book([CPUS], [GPUS])
    assert booking == Booking(1, 1) and "Waiting for the autoscaler" in said


@pytest.mark.parametrize("offered", [[], [CPUS]])
def test_a_gpu_that_nothing_offers_is_refused(book, offered):
    with pytest.raises(InputError, match=r"0\.5 GPU, but no node has more than 4 CPU or 0 GPU"):
        book([CPUS], offered, gpus_per_pack=0.5)


def test_an_autoscaler_that_does_not_say_what_it_offers_is_waited_for(book):
    booking, said = book([CPUS], None, gpus_per_pack=1)
    assert booking == Booking(1, 1) and "Waiting" in said
    booking, said = book([CPUS], None)
    assert booking == Booking(1, 0) and "set resources.gpus_per_pack" in said


def test_a_launcher_file_offers_the_node_types_that_may_be_added(tmp_path):
    types = {
        "head": {"resources": CPUS},
        "gpu": {"resources": GPUS, "max_workers": 8},
        "retired": {"resources": {"GPU": 8}, "max_workers": 0},
    }
    file = tmp_path / "launcher.yaml"
    assert autoscaler.kinds_in(file) is None
    file.write_text(yaml.safe_dump({"head_node_type": "head", "available_node_types": types}))
    assert autoscaler.kinds_in(file) == [GPUS]
