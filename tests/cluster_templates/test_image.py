"""The Dockerfile and the pinned versions agree with pyproject.toml."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DOCKERFILE = (ROOT / "clusters" / "Dockerfile").read_text()
PINS = dict(re.findall(r"^(\S+)==(\S+)$", (ROOT / "clusters/constraints.txt").read_text(), re.M))


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE.replace("\\\n", ""), re.M)


@pytest.mark.parametrize("name", ["ray", "torch", "torchvision"])
def test_the_project_admits_the_pinned_version(name):
    [wanted] = [r for r in map(Requirement, PYPROJECT["project"]["dependencies"]) if r.name == name]
    assert PINS[name] in wanted.specifier


def test_the_project_admits_the_images_python():
    [version] = re.findall(r"^python:([\d.]+)-", instructions("FROM")[0])
    assert version in SpecifierSet(PYPROJECT["project"]["requires-python"])


@pytest.mark.parametrize("name", ["raycluster.yaml", "rayjob.yaml"])
def test_kuberay_is_told_the_images_ray(name):
    text = (ROOT / "clusters" / "kubernetes" / name).read_text()
    assert re.findall(r'rayVersion: "(.*)"', text) == [PINS["ray"]]


def test_the_build_is_given_what_it_copies_and_copies_what_pip_needs():
    copied = {source for line in instructions("COPY") for source in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert [source for source in copied if not (ROOT / source).exists()] == []
    packages = PYPROJECT["tool"]["setuptools"]["package-dir"].values()
    assert {"pyproject.toml", PYPROJECT["project"]["readme"], *packages} <= copied


def test_the_image_opens_no_port_holds_no_token_and_is_not_root():
    assert instructions("EXPOSE") == []
    assert "RAY_AUTH_MODE=token" in instructions("ENV")[0].split()
    assert "RAY_AUTH_TOKEN" not in DOCKERFILE
    assert instructions("USER")[-1] not in ("0", "root")
