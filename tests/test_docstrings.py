"""Each public name says what it takes, returns and raises, and has an example that runs."""

import contextlib
import doctest
import inspect
import re
import shutil

import pytest
from without_ray import train_pending

import robustness
from robustness.replaying import Replay
from robustness.report import Report
from robustness.runner import Run
from robustness.training.steps.choice import StepRequest

RETURNED = [Replay, Report, Run]
PUBLIC = {name: getattr(robustness, name) for name in robustness.__all__}
PUBLIC |= {kind.__name__: kind for kind in RETURNED}
PUBLIC |= {
    f"{kind.__name__}.{name}": member
    for kind in RETURNED
    for name, member in vars(kind).items()
    if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
}


def continued(thing, name, namespace):
    """The namespace after the examples of its docstring, which must hold some."""
    test = doctest.DocTestParser().get_doctest(thing.__doc__ or "", namespace, name, None, None)
    assert test.examples, f"{name} has no example"
    said = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(test, out=said.append, clear_globs=False).failed, "".join(said)
    return test.globs


@pytest.fixture(scope="module")
def first_example(tmp_path_factory):
    """The folder and the names that the package's own example leaves. Packs train here."""

    def train(sweeps, pending):
        train_pending(
            sweeps._store, sweeps._loaded, sweeps._tasks, pending, request=StepRequest("plain")
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("robustness.runner._Sweeps.train", train)
        with contextlib.chdir(folder := tmp_path_factory.mktemp("examples")):
            namespace = continued(robustness, "robustness", {"__name__": "__main__"})
        yield folder, namespace


@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs(name, first_example, tmp_path, monkeypatch):
    folder, namespace = first_example
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    continued(PUBLIC[name], name, namespace)


def listed(thing, heading):
    section = re.search(rf"^{heading}:\n((?: .*\n)+)", inspect.getdoc(thing), re.MULTILINE)
    return re.findall(r"^    (\w+):", section[1], re.MULTILINE) if section else []


@pytest.mark.parametrize("name", [k for k, one in PUBLIC.items() if inspect.isfunction(one)])
def test_a_function_says_what_it_takes_returns_and_raises(name):
    function = PUBLIC[name]
    arguments = [one for one in inspect.signature(function).parameters if one != "self"]
    assert listed(function, "Args") == arguments
    assert "\nReturns:\n" in inspect.getdoc(function)
    assert "InputError" in listed(function, "Raises")


# A user only subclasses or catches these.
_NOT_CALLED = {"Game", "InputError", "Minimization", "RunError", "TaskSettings"}


@pytest.mark.parametrize(
    "name", [k for k, one in PUBLIC.items() if inspect.isclass(one) and k not in _NOT_CALLED]
)
def test_a_class_says_what_it_holds(name):
    kind = PUBLIC[name]
    heading = "Attributes" if kind in RETURNED else "Args"
    assert listed(kind, heading) == list(inspect.signature(kind).parameters)
