import pickle
import subprocess
import sys

import pytest
from harness import curve, shared_trainer

from robustness import InputError
from robustness.plugins.catalog import load_study

MINE = """\
from robustness import Optimizer
from parts.scaling import SCALE

class Mine(Optimizer):
    defaults = {"gamma": 1, "lambda": 0.01, "inner": 2, "kind": "no", "flip": False, "cap": None}

    def step(self, problem, x, y, state, hp, t):
        import lazily
        return x + SCALE * lazily.SHIFT, y, state
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "scaling.py").write_text("from .base import BASE\nSCALE = BASE\n")
    (tmp_path / "parts" / "base.py").write_text("BASE = 2\n")
    (tmp_path / "lazily.py").write_text("SHIFT = 3\n")
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path


def load(project, use="mine.py:Mine", keys=""):
    text = f"tasks: [quadratic]\noptimizers: {{o: {{use: '{use}', {keys}}}}}"
    (project / "study.yaml").write_text(text)
    return load_study(project / "study.yaml")


def moved(loaded):
    trainer = shared_trainer({"workload": "quadratic", "start": [0, 0], "steps": 1})
    (result,) = trainer.train(
        loaded.optimizers["o"].load(), loaded.study.cells("quadratic", "o"), 0
    )
    return curve(result, "x1")[1]


def code(loaded):
    return loaded.study.optimizers["o"].code


@pytest.mark.parametrize("use", ["mine.py:Mine", "mine:Mine"])
@pytest.mark.parametrize(
    ("file", "text"), [("parts/base.py", "BASE = 4"), ("lazily.py", "SHIFT = 6")]
)
def test_an_edit_to_any_local_module_changes_the_code_and_what_runs(project, use, file, text):
    before = load(project, use)
    assert moved(before) == 6
    (project / file).write_text(text)
    after = load(project, use)
    assert code(after) != code(before)
    assert (moved(after), moved(before)) == (12, 6)


def test_comments_line_ends_and_the_folder_are_no_part_of_the_code(project):
    before = code(load(project))
    (project / "mine.py").write_bytes(("\ufeff# Mine\n" + MINE).replace("\n", "\r\n").encode())
    assert code(load(project.rename(project.with_name("moved")))) == before


def test_the_defaults_decide_the_types(project):
    keys = "gamma: 1e-4, inner: 1e1, kind: no, flip: no, cap: [~, 5, 1e-3]"
    cells = load(project, keys=keys).study.cells("quadratic", "o")
    assert [repr(cell["cap"]) for cell in cells] == ["None", "5", "0.001"]
    assert [repr(cells[0][k]) for k in ("gamma", "inner", "kind", "flip")] == [
        "0.0001",
        "10",
        "'no'",
        "False",
    ]


@pytest.mark.slow
def test_a_plug_in_travels_without_its_files(project, tmp_path_factory):
    sent = pickle.dumps(load(project).optimizers["o"])
    project.rename(project.with_name("gone"))
    program = (
        "import pickle, sys; kind = pickle.load(sys.stdin.buffer).load();"
        "print(kind().step(None, 1, 0, {}, {}, 1)[0])"
    )
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    done = subprocess.run(
        [sys.executable, "-c", program], input=sent, capture_output=True, cwd=elsewhere
    )
    assert done.stdout == b"7\n", done.stderr.decode()


@pytest.mark.parametrize(
    ("use", "text", "message"),
    [
        ("mine.py:Mime", MINE, "unknown class 'Mime'; did you mean 'Mine'"),
        ("mine.py", MINE, "say which class"),
        ("mine.py:SCALE", MINE, "is not a class"),
        ("mine.py:A", "class A: pass", "subclasses neither"),
        ("mine.py:A", "x = 1\nclass A(:\n", r"mine.py, line 2"),
        ("mine.py:A", "x = 1\ny = x / 0\n", r"ZeroDivisionError.*mine.py, line 2: y = x / 0"),
        ("mine.py:A", "import sys\nsys.exit(3)\n", "SystemExit"),
        ("nowhere.at.all:A", "", "No module named 'nowhere'"),
        ("mine.py:Mine", MINE.replace("None}", "print}"), "defaults may hold only"),
    ],
)
def test_a_plug_in_that_cannot_be_loaded(project, use, text, message):
    (project / "mine.py").write_text(text)
    with pytest.raises(InputError, match=f"optimizers.o: .*{message}"):
        load(project, use)


CELL = """\
from robustness import Optimizer
def shift():
    return SHIFT
class Mine(Optimizer):
    def step(self, problem, x, y, state, hp, t):
        return x + 2 * shift(), y, state
"""


def test_a_notebooks_class_is_known_by_its_code_and_the_globals_it_uses():
    def loaded(notebook):
        return load_study({"tasks": ["quadratic"], "optimizers": {"o": {"use": notebook["Mine"]}}})

    def run(cell):
        exec(cell, notebook := {"__name__": "__main__", "SHIFT": 1})
        return notebook

    notebook = run(CELL)
    first = code(loaded(notebook))
    assert code(loaded(run("\n# again\n" + CELL))) == first
    assert code(loaded(run(CELL.replace("2 *", "3 *")))) != first
    notebook["SHIFT"] = 5
    assert code(loaded(notebook)) != first
    assert moved(loaded(notebook)) == 10


@pytest.mark.parametrize(
    "cell",
    [
        "class Config: pass\nconfig = Config(); config.k = 1\ndef shift(): return config.k",
        "class Shift:\n def get(self): return 1\nshift = Shift().get",
        "import functools\nshift = functools.partial(lambda k: k + 1, 0)",
        "import functools\ndef loud(f):\n @functools.wraps(f)\n def g(): return f() + 1\n return g"
        "\nshift = loud(shift)",
        "import torch\n@torch.no_grad()\ndef shift(): return 1",
    ],
)
def test_an_edit_to_whatever_a_notebooks_class_calls_changes_its_code(cell):
    def run(text):
        exec(CELL + text, notebook := {"__name__": "__main__", "SHIFT": 0})
        keys = {"tasks": ["quadratic"], "optimizers": {"o": {"use": notebook["Mine"]}}}
        return code(load_study(keys))

    assert run(cell) == run(cell) != run(cell.replace("1", "2"))


def test_a_users_code_in_another_folder_counts_and_travels(project, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    library = tmp_path_factory.mktemp("lab") / "labcore.py"
    head = f"import sys\nsys.path.insert(0, {str(library.parent)!r})\nfrom labcore import"
    (project / "mine.py").write_text(MINE.replace("from parts.scaling import", head))
    found = []
    for scale in (1, 20):
        library.write_text(f"SCALE = {scale}")
        found.append(load(project))
    library.unlink()
    assert code(found[0]) != code(found[1])
    assert [moved(loaded) for loaded in found] == [3, 60]


def test_an_entry_point_of_another_distribution(project, monkeypatch):
    (record := project / "theirs-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[robustness.optimizers]\ntheirs = mine:Mine\n")
    monkeypatch.syspath_prepend(project)
    assert moved(load(project, "theirs")) == 6


def test_an_imported_class_has_the_same_code_each_time(project, monkeypatch):
    (project / "imported.py").write_text(MINE)
    monkeypatch.syspath_prepend(project)
    keys = {"tasks": ["quadratic"], "optimizers": {"o": {"use": __import__("imported").Mine}}}
    assert code(load_study(keys)) == code(load_study(keys)) == code(load(project))
