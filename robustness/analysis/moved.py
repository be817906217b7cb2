"""Keeps the first release's flat module names importable, such as `robustness.analysis.area`."""

import importlib
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_TABLES = "boxes budget curves defaults grids inference landscape plane scale scoring sources"
_MEASURES = "area heldout importance pairs profiles quality searches summary transfer"
_HOMES = {
    **{name: f"analysis.tables.{name}" for name in _TABLES.split()},
    **{name: f"analysis.measures.{name}" for name in _MEASURES.split()},
    "cautions": "report.cautions.tasks",
    "contests": "analysis.comparisons",
    "question": "analysis.options",
    "sampling": "report.cautions.sampling",
}
_RENAMED = {
    "Comparison": "Contest",
    "Comparisons": "Contests",
    "AnalysisOptions": "Question",
    "ScoreReader": "Scoring",
    "SearchProgress": "Progress",
    "TaskGrids": "Layout",
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.rpartition(".")
        return ModuleSpec(fullname, self) if package == __package__ and name in _HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        home = importlib.import_module(f"robustness.{_HOMES[module.__name__.rpartition('.')[2]]}")
        for name, value in vars(home).items():
            if not name.startswith("_"):
                vars(module).update({name: value, _RENAMED.get(name, name): value})
