import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
