"""What the report says must be true, also of awkward results."""

import itertools
import re
import sys

import numpy as np
import pytest

from robustness.analysis import claims
from robustness.analysis.claims.evidence import (
    AtThreshold,
    Claim,
    ClaimEvidence,
    Evidence,
    Threshold,
)
from robustness.analysis.claims.obstacles import AtLevels, NoResult
from robustness.analysis.findings import find
from robustness.analysis.intervals import Estimate
from robustness.analysis.options import AnalysisOptions
from robustness.analysis.tables import sources
from robustness.report import analyze, answers, gist, page, tables, verdicts
from robustness.report.cautions import warnings_of
from robustness.report.claim_rows import renamed
from robustness.report.names import Names
from robustness.store import Result


def findings(store):
    return find(sources.read([store]), AnalysisOptions())


@pytest.mark.parametrize("crash", [0.52, -50.0])
def test_an_erratic_best_cell_does_not_deny_that_others_learn(make_store, crash):
    def score(trial):
        if trial.optimizer == "adafm":
            return Result("ok", 0.98, 0.5)
        return Result("ok", crash if trial.seed == 2 else 0.99, 0.5)

    found = findings(make_store({"adafm": {}, "rsgda": {}}, score=score))
    assert found.summary["rank"].isna().all()
    assert answers.ranking(found, "task").startswith("Nothing is ranked: s* is not shown")
    warning = next(one for one in warnings_of(found) if "nothing is ranked" in one)
    assert "counts as" in warning
    assert "Yet for adafm the whole interval" in warning
    assert verdicts.reason(found.claims[0].outcome) == "s* is not shown to be better than s₀."


def test_where_no_cell_learns_nothing_trained(make_store):
    found = findings(make_store({"adafm": {}}, score=lambda _: Result("ok", 0.5, 0.5)))
    assert answers.ranking(found, "task") == "Nothing trained, so nothing is ranked."
    assert not any("Yet" in one for one in warnings_of(found))


def test_a_reference_without_any_score_does_not_deny_that_others_learn(make_store):
    def score(trial):
        return Result("ok", 0.9, None) if trial.optimizer == "a" else Result("diverged", None, None)

    store = make_store({"a": {}, "b": {}}, score=score)
    found = find(sources.read([store]), AnalysisOptions(reference=("b",)))
    assert answers.ranking(found, "task").startswith("Nothing is ranked")
    assert any("no optimizer that may set s* has a score" in one for one in warnings_of(found))


def test_optimizers_that_tie_for_the_best_are_all_named(make_store):
    def score(trial):
        return Result("ok", 0.9 if trial.optimizer == "rsgda" else 1.0, 0.5)

    found = findings(make_store({"adafm": {}, "rsgda": {}, "tiada": {}}, score=score))
    assert "level with tiada)" in answers.yardstick(found, "task")


def test_scores_far_from_zero_keep_the_digits_that_differ(make_store):
    store = make_store({"a": {}}, score=lambda trial: Result("ok", 1239 + trial.seed / 4, 1234.0))
    found = findings(store)
    row = found.summary.to_dict("records")[0]
    assert tables.entry(row, "best_heldout") == ("1239.2", "[1238.3, 1240.2]")
    assert "s* = 1239.25 " in answers.yardstick(found, "task")
    assert "good at 1238.72" in answers.yardstick(found, "task")


def test_an_import_does_not_know_the_defaults(imported):
    rows = [
        {"optimizer": "adafm", "gamma": x, "lambda": y, "score": x * y}
        for x, y in itertools.product([0.1, 1], repeat=2)
    ]
    reason = verdicts.reason(findings(imported(rows, "--maximize")).claims[0].outcome)
    assert reason == "The store does not say what the defaults of adafm are."


@pytest.mark.slow
def test_an_imported_optimizer_may_lack_another_ones_hyperparameter(imported, tmp_path):
    rows = [
        {"optimizer": name, "lr": lr, "momentum": momentum, "score": -abs(np.log10(lr) + 2)}
        for name, momentum in [("adam", None), ("sgd", 0.5), ("sgd", 0.9)]
        for lr in (1e-3, 1e-2, 1e-1)
    ]
    store = imported(rows, "--maximize", "--param", "lr", "--param", "momentum")
    summary = analyze(store, tmp_path / "report").summary
    assert summary["good_share"].tolist() == pytest.approx([1 / 3, 1 / 3])
    assert summary["rank"].notna().all()


def test_another_reading_that_holds_in_this_window_only_says_so():
    def refuted(scope):
        lead = Evidence("lead", Estimate(-9, -10, -8), Threshold("above", 5), 5, scope=scope)
        return ClaimEvidence([lead])

    readings = {AtThreshold(0.8): refuted("window"), AtThreshold(0.95): refuted(None)}
    claim = Claim("wider", "task", "adafm", refuted(None), readings)
    assert verdicts.other_readings(claim) == (
        "Refuted at threshold 0.8 (within this window only) and at threshold 0.95."
    )


def test_warnings_and_obstacles_use_names(make_store):
    def is_done(trial):
        return trial.seed or trial.params["gamma"] < 100

    found = findings(make_store({"adafm": {}, "tiada": {}}, ["one", "two"], keep=is_done))
    call = Names({"adafm": "A<", "tiada": "R&", "one": "1st", "two": "2nd"}).plain
    reasons = [verdicts.reason(renamed(claim, call).outcome) for claim in found.claims]
    text = " ".join([*warnings_of(found, call), *reasons])
    assert not re.search(r"\b(adafm|tiada|two)\b", text)
    for words in ["2nd: scores are compared", "199 for A<; 100 for R&", "over 1st and 2nd"]:
        assert words in text
    waiting = Claim(
        "wider", "one", "adafm", ClaimEvidence([], [AtLevels(("two",), NoResult("tiada"))])
    )
    assert verdicts.reason(renamed(waiting, call).outcome).startswith("On 2nd: R& has no result")


def test_a_claim_that_trials_cannot_settle_does_not_hide_those_that_they_can(make_store):
    found = findings(make_store({"adafm": {}, "rsgda": {}}, seeds=2))
    assert {bool(step.remedy) for step in found.judgement.next_steps} == {True, False}
    assert "The cheapest step: " in page.render(found, [], Names())


def test_a_fourth_leader_is_named(make_store):
    def score(trial):
        return 0.9 + trial.seed / 1000 if trial.task == trial.optimizer.upper() else 0.6

    rates = {"gamma": [0.1, 1.0], "lambda": [0.1, 1.0]}
    found = findings(make_store(dict.fromkeys("abcd", rates), "ABCD", score=score))
    assert "b on 1, c on 1 and d on 1" in " ".join(gist.sentences(found, str))


NEW_CLAIM = """
from dataclasses import dataclass

from robustness.analysis.claims.evidence import Claim, Evidence, ClaimEvidence, Threshold
from robustness.analysis.claims.obstacles import Obstacle
from robustness.analysis.intervals import Estimate

ORDER = 15


@dataclass(frozen=True)
class ShortCurves(Obstacle):
    optimizers: tuple[str, ...]


def claims(context):
    lead = Evidence("early_gain", Estimate(3, 2, 4), Threshold("above", 1), 5, rival="b")
    outcome = ClaimEvidence([lead], [ShortCurves(("c", "d"))])
    yield Claim("faster", "task", context.subject, outcome, rivals=("b", "c"), axis="width")
"""


def test_a_new_claim_is_one_file(make_store, tmp_path, monkeypatch, request):
    (tmp_path / "faster.py").write_text(NEW_CLAIM)
    monkeypatch.setattr(claims, "__path__", [*claims.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop(f"{claims.__name__}.faster"))
    found = findings(make_store({"adafm": {}}))
    assert [claim.id for claim in found.claims[:2]] == ["untuned", "faster"]
    record = verdicts.record(found, found.claims[1])
    assert record["axis"] == "width"
    assert record["claim"] == 'adafm passes "faster" against b and c along width'
    assert record["reason"] == (
        "Its early gain less that of b is 3 [2, 4], and must be above 1; below -1 refutes it. "
        "Short curves (optimizers: c, d)."
    )
