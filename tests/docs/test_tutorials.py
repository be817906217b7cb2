"""Each tutorial, followed in an empty folder. `reader` says how its studies are made small."""

import shutil

import pandas as pd
import pytest
from docs.manual import PAGES, ROOT
from docs.reader import follow

from robustness import load_trials


def test_the_files_to_save_are_those_in_examples():
    saved = [block for page in PAGES.values() for block in page.blocks if block.file]
    assert {"sign_gda.py", "digits.py", "digits.yaml"} <= {block.file for block in saved}
    for block in saved:
        assert block.code == (ROOT / "examples" / block.file).read_text(), block.place


@pytest.mark.slow
def test_from_an_empty_file_to_a_ranking(tmp_path):
    printed = follow(PAGES["new-optimizer.md"].blocks, tmp_path)
    assert "SignGDA keeps the contract" in printed
    summary = pd.read_csv(tmp_path / "results/quickstart/report/summary.csv")
    assert {"adafm", "SignGDA"} < set(summary["optimizer"])


@pytest.mark.slow
def test_a_model_of_ones_own(tmp_path):
    printed = follow(PAGES["new-workload.md"].blocks, tmp_path)
    assert "hours on one worker" in printed and "RingGAN keeps the contract" in printed
    assert (tmp_path / "results/digits/report/index.html").is_file()


@pytest.mark.slow
def test_a_change_of_the_problem(tmp_path):
    shutil.copy(ROOT / "examples/digits.py", tmp_path)
    follow(PAGES["change-the-problem.md"].blocks, tmp_path)
    best = load_trials(tmp_path / "results/widths").groupby("task")["score"].max()
    assert len(best) == 4 and best["digits@width=8"] < best["digits@width=512"]


@pytest.mark.ray
@pytest.mark.usefixtures("one_worker")
def test_the_classifier_learns_at_its_full_size_on_ray(tmp_path, warm):
    study = ROOT / "examples/digits.yaml"
    status, said = warm.start("run", study, "--out", tmp_path / "s").outcome()
    assert status == 0, said
    trials = load_trials(tmp_path / "s")
    assert trials["initial_score"].max() < 0.2 < 0.9 < trials["score"].max()
    assert (trials["pack_size"] > 1).all()
    assert (tmp_path / "s/report/figures/digits_heatmap.png").is_file()
