import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from robustness.report import analyze, gist
from robustness.report.screen import ScreenSection, fitted
from robustness.report.terminal import print_findings
from robustness.store import Result

PAGE = "/" + "far/" * 30 + "index.html"
FEW = {"gamma": [0.01, 1.0, 100.0], "lambda": [0.01, 1.0]}


def printed(report):
    console = Console(file=(text := io.StringIO()), width=80)
    print_findings(report.findings, console, report.names, PAGE)
    *lines, last = text.getvalue().splitlines()
    assert last == f"Report: {PAGE}"
    assert len(lines) + 2 <= 40 and max(map(cell_len, lines)) <= 80
    return " ".join(" ".join(lines).split())


@given(
    st.lists(st.lists(st.integers(1, 50), max_size=9), min_size=1, max_size=7), st.integers(13, 40)
)
def test_blocks_fit_and_each_entry_is_whole_or_counted(sizes, room):
    blocks = [
        ScreenSection(
            [[[Text(f"{at}.{entry}")] * size for entry, size in enumerate(own)]], f"of {at} x"
        )
        for at, own in enumerate(sizes)
    ]
    lines = [line.plain for line in fitted(blocks, room)]
    assert len(lines) <= room
    for at, own in enumerate(sizes):
        shown = [lines.count(f"{at}.{entry}") for entry in range(len(own))]
        assert all(count in (0, size) for count, size in zip(shown, own, strict=True))
        notes = [int(line.split()[1]) for line in lines if f"of {at} x" in line]
        assert sum(notes) == shown.count(0)


def test_a_small_study_is_told_in_full_and_by_its_names(make_store):
    report = analyze(make_store({"adafm": {}, "tiada": {}}, seeds=5), names={"tiada": "TiAda$_2$"})
    text = printed(report)
    assert text.startswith(
        "The defaults of adafm are enough on the one task. By good area, adafm ranks first on "
        "the one task, though budgets differ. On 5 seeds, the 4 claims about adafm come out as "
    )
    assert "1. adafm, 2. TiAda₂." in text and "… " not in text


@pytest.mark.slow
def test_a_large_study_with_long_labels_fits_too(make_store):
    tasks = [f"{'漢字 ' * 30}{at}" for at in range(7)]
    optimizers = {"adafm": FEW} | {f"{'long-' * 30}{at}": FEW for at in range(3)}

    def score(trial):
        lost = trial.trial_id[0] == "0"
        return Result("failed") if lost else 0.9 - trial.params["lambda"] / 9 + trial.seed / 99

    store = make_store(optimizers, tasks, score=score, keep=lambda one: one.trial_id[0] != "1")
    report = analyze(store, newcomers=list(optimizers)[1:], rivals=list(optimizers)[1:])
    text = printed(report)
    assert "missing trials count as bad" in gist.sentences(report.findings, str)[1]
    for words in [
        "provisional",
        "long-0 ranks",
        "The defaults of adafm are enough:",
        "warning: Few",
        "warnings in",
    ]:
        assert words in text


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({}, "There is only one optimizer to rank."),
        ({"score": lambda trial: 0.5}, "Nothing trained, so nothing is ranked."),
        ({"keep": lambda trial: False}, "No trial has a result yet."),
    ],
)
def test_one_task_has_no_transfer_to_test_and_says_nothing_twice(make_store, options, sentence):
    report = analyze(make_store({"adafm": FEW}, **options))
    text = printed(report)
    assert text.count(sentence) == 1
    assert "between these tasks: not tested. It needs two tasks" in text
    transfers = report.claims[-1]
    assert [transfers[key] for key in ("id", "adjusted", "p")] == [
        "transfers",
        "inconclusive",
        None,
    ]
