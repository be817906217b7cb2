"""Forming packs, and deciding to compile them."""

import math

from hypothesis import given
from hypothesis import strategies as st

from robustness.plugins.catalog import load_study
from robustness.study.packing import compiled_from_bytes, form_packs, packable_groups, tapered


def study_of(points, steps=100):
    axis = {"log": [1e-3, 1], "num": points}
    content = {"tasks": ["quadratic"], "grid": {"gamma": axis, "lambda": axis}}
    study = load_study(content | {"optimizers": ["adafm"]}).study
    task = study.tasks["quadratic"].model_copy(update={"steps": steps})
    return study.model_copy(update={"tasks": {"quadratic": task}})


GROUPS = packable_groups(study_of(9).trials())


@given(size=st.integers(1, 100), workers=st.integers(1, 9))
def test_tapering_keeps_every_trial_in_its_place(size, workers):
    packs = form_packs(GROUPS, {"quadratic": size}, workers)
    cut = tapered(packs, workers, {"quadratic": size})
    assert [trial for pack in cut for trial in pack] == [trial for pack in packs for trial in pack]
    assert all(pack in packs or 5 * len(pack) >= size for pack in cut)
    assert tapered(packs, workers, {}) == packs


def test_the_last_packs_are_the_smallest():
    packs = tapered(form_packs(GROUPS, {"quadratic": 41}, 2), 2, {"quadratic": 41})
    assert [len(pack) for pack in packs] == [40, 40, 20, 20, 20, 21, 20, 21, 10, 10, 10, 11]


def test_a_short_study_compiles_only_a_large_step():
    assert compiled_from_bytes(study_of(9, 400), "quadratic", "auto") == 0
    assert 1e6 < compiled_from_bytes(study_of(2, 100), "quadratic", "auto") < 1e8
    assert compiled_from_bytes(study_of(2, 1), "quadratic", True) == 0
    assert compiled_from_bytes(study_of(9, 400), "quadratic", False) == math.inf
