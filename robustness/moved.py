"""Keeps the first release's module names importable, such as `robustness.analysis.area`."""

import importlib
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_TABLES = "boxes budget curves defaults grids inference landscape plane scale scoring sources"
_MEASURES = "area heldout importance pairs profiles quality searches summary transfer"
_HOMES = {
    **{f"analysis.{name}": f"analysis.tables.{name}" for name in _TABLES.split()},
    **{f"analysis.{name}": f"analysis.measures.{name}" for name in _MEASURES.split()},
    "analysis.cautions": "report.cautions.tasks",
    "analysis.contests": "analysis.comparisons",
    "analysis.question": "analysis.options",
    "analysis.sampling": "report.cautions.sampling",
    "store.seal": "store.checksum",
    "store.tally": "store.progress",
    "store.turns": "store.locking",
    "store.upkeep": "store.compaction",
    "sweep.agenda": "sweep.pending",
}
# Today's name, and the one that it has in a moved module.
_RENAMED = {
    "AnalysisOptions": "Question",
    "Comparison": "Contest",
    "Comparisons": "Contests",
    "Lock": "Turn",
    "PROGRESS_COLUMNS": "TALLY_COLUMNS",
    "PendingTrials": "Agenda",
    "ScoreReader": "Scoring",
    "SearchProgress": "Progress",
    "StudyProgress": "Tally",
    "TaskGrids": "Layout",
    "TrialSummary": "Outcome",
    "has_checksum": "is_sealed",
    "locked": "turn_at",
    "with_checksum": "sealed",
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        return ModuleSpec(fullname, self) if package == __package__ and name in _HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        home = importlib.import_module(f"robustness.{_HOMES[module.__name__.partition('.')[2]]}")
        for name, value in vars(home).items():
            if not name.startswith("_"):
                vars(module).update({name: value, _RENAMED.get(name, name): value})
