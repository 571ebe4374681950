from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from training.catalog.causal_lm import CausalLMParams
from training.engine.optimization import rate_factor
from training.engine.randomness import SampleOrder


@given(st.integers(1, 20), st.integers(0, 2**32 - 1), st.integers(0, 40))
def test_each_epoch_has_every_sample_once_wherever_a_run_picks_up(count, seed, position):
    whole = SampleOrder(count, seed).take(0, 60)
    assert sorted(whole[:count]) == sorted(whole[count : 2 * count]) == list(range(count))
    assert SampleOrder(count, seed).take(position, 20) == whole[position : position + 20]


def test_epochs_and_seeds_shuffle_differently():
    first = SampleOrder(50, seed=0).take(0, 50)
    assert first != SampleOrder(50, seed=0).take(50, 50)
    assert first != SampleOrder(50, seed=1).take(0, 50)


@pytest.mark.parametrize("schedule", ["cosine", "linear"])
def test_the_rate_rises_to_its_peak_and_falls_towards_zero(schedule):
    params = CausalLMParams(max_steps=100, warmup_steps=4, schedule=schedule)
    factors = [rate_factor(step, params) for step in range(1, 101)]
    assert factors[:5] == [0.25, 0.5, 0.75, 1, 1]
    assert all(before > after for before, after in pairwise(factors[4:]))
    assert factors[52] == pytest.approx(0.5) and 0 < factors[-1] < 0.02


def test_a_constant_rate_stays_at_its_peak():
    assert rate_factor(100, CausalLMParams(max_steps=100, schedule="constant")) == 1
