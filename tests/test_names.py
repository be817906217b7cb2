"""A class's name says which class it is, and a released name that changed still imports."""

import ast
import importlib
import pickle
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RELEASED = [
    ("analysis.area", "good_area", "good_area"),
    ("analysis.cautions", "about_task", "about_task"),
    ("analysis.contests", "Contests", "Comparisons"),
    ("analysis.grids", "Layout", "TaskGrids"),
    ("analysis.intervals", "jackknife", "jackknife"),
    ("analysis.measures", "best_of", "best_of"),
    ("analysis.quality", "Contest", "Comparison"),
    ("analysis.question", "Question", "AnalysisOptions"),
    ("analysis.sampling", "about_searches", "about_searches"),
    ("analysis.scoring", "Scoring", "ScoreReader"),
    ("analysis.searches", "Progress", "SearchProgress"),
    ("analysis.sources", "read", "read"),
    ("exchange.outcomes", "Outcome", "ImportedResult"),
    ("exchange.request", "Request", "ImportOptions"),
    ("planning", "Estimate", "CostEstimate"),
    ("store.seal", "is_sealed", "has_checksum"),
    ("store.seal", "sealed", "with_checksum"),
    ("store.tally", "Outcome", "TrialSummary"),
    ("store.tally", "Tally", "StudyProgress"),
    ("store.turns", "Turn", "Lock"),
    ("store.turns", "turn_at", "locked"),
    ("store.upkeep", "compact", "compact"),
    ("study.grids", "Grid", "GridDefinition"),
    ("sweep.agenda", "Agenda", "PendingTrials"),
    ("training.problem", "Layout", "FlatLayout"),
]


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for file in [*ROOT.glob("robustness/**/*.py"), *ROOT.glob("workloads/**/*.py")]:
        for owner in ast.walk(ast.parse(file.read_bytes())):
            for node in ast.iter_child_nodes(owner):
                # The contract asks each workload for a `Settings` of its own.
                if isinstance(node, ast.ClassDef) and not (
                    node.name == "Settings" and isinstance(owner, ast.ClassDef)
                ):
                    places[node.name].append(f"{file.relative_to(ROOT)}:{node.lineno}")
    assert {"Workload", "DeepAUC"} <= places.keys()
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


@pytest.mark.parametrize(("module", "released", "today"), RELEASED)
def test_a_released_name_imports_and_unpickles(module, released, today):
    found = getattr(importlib.import_module(f"robustness.{module}"), released)
    assert found.__name__ == today
    assert pickle.loads(f"crobustness.{module}\n{released}\n.".encode()) is found


def test_a_name_that_never_was_does_not_import():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("robustness.analysis.areas")
