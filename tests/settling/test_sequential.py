"""The test that is looked at as seeds come in."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from simulation import frame
from simulation.fresh_seeds import SCENARIOS

from robustness.analysis.intervals.sequential import Look

SAMPLES = st.lists(st.integers(-99, 99), min_size=5, max_size=12, unique=True).map(np.array)


def test_it_is_the_t_interval_where_nothing_is_skewed():
    values = np.array([1.0, 2, 3, 4, 5])
    look, plain = Look.at(values, [], [], 4), stats.ttest_1samp(values, 0)
    assert look.estimate[1:] == pytest.approx(plain.confidence_interval(1 - 0.05 / 4))
    assert look.p_above(0) == pytest.approx(4 * plain.pvalue)


@settings(max_examples=20)
@given(values=SAMPLES, pilot=SAMPLES, feared=st.lists(st.integers(-999, 999), max_size=2))
def test_a_pilot_only_widens_it_and_p_is_five_percent_at_its_ends(values, pilot, feared):
    look = Look.at(values, pilot, feared, 4)
    value, lo, hi = look.estimate
    low, high = stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / 4)
    assert value == values.mean() and lo <= low + 1e-9 and hi >= high - 1e-9
    assert (look.p_above(lo), look.p_below(hi)) == pytest.approx((0.05, 0.05))
    mirrored = Look.at(-values, -pilot, [-one for one in feared], 4).estimate
    assert mirrored == pytest.approx((-value, -hi, -lo))


@given(values=SAMPLES, pilot=SAMPLES, feared=st.integers(-999, 999))
def test_a_fear_never_narrows_it(values, pilot, feared):
    calm, wary = (Look.at(values, pilot, one, 4).estimate for one in ([], [feared]))
    assert wary.lo <= calm.lo and wary.hi >= calm.hi


def test_a_feared_divergence_widens_only_its_own_side():
    values = np.resize([0.04, 0.05, 0.06], 39)
    calm, wary = (Look.at(values, [], feared, 4).estimate for feared in ([], [-0.9]))
    assert wary.lo < 0 < calm.lo and wary.hi == calm.hi


@pytest.mark.parametrize(
    ("claim", "name"),
    [("untuned on fresh seeds", "5% diverging anywhere"), ("beats on fresh seeds", "skewed")],
)
def test_repeated_looks_seldom_decide_a_planted_tie(claim, name):
    scenario = next(one for one in SCENARIOS if (one.claim, one.name) == (claim, name))
    assert max(frame.shares(scenario, "boundary", 30).values()) <= frame.most_allowed(30)


def test_fresh_seeds_settle_a_claim_about_levels():
    scenario = next(one for one in SCENARIOS if one.claim == "holds on fresh seeds")
    assert frame.shares(scenario, "true", 3)["supported"] == 1
