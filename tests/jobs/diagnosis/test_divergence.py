import numpy as np
import pytest

from jobs.diagnosis import divergence


def points_of(values, every=1):
    points = np.zeros(len(values), [("step", "i8"), ("time", "i8"), ("value", "f8")])
    points["step"], points["value"] = every * np.arange(1, len(values) + 1), values
    points["time"] = 500 * points["step"]
    return points


def find(values, every=1, is_final=True):
    return divergence.find(points_of(values, every), float(np.median(values[:5])), is_final)


def learning(count, seed=0, noise=0.1):
    return (2 + 8 / np.sqrt(np.arange(1, count + 1))) * np.random.default_rng(seed).lognormal(0, noise, count)


@pytest.mark.parametrize(("broken", "word"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_a_value_that_is_no_number(broken, word):
    assert find([*learning(119), broken]) == divergence.Divergence(120, 60, 118, f"became {word} at step 120")


def test_with_sparse_points_only_the_last_good_one_is_trusted():
    assert find([*learning(11), np.nan], every=10).healthy_until == 110


def test_the_climb_before_an_overflow_is_not_healthy():
    assert find([*learning(100), 50, 1e4, 1e20, np.nan]).step == 101


def test_a_loss_that_goes_up_and_stays():
    found = find([*learning(200, noise=0), *[9.0] * 50])
    assert found.step == 201 and "has run away since step 201" in found.words


@pytest.mark.parametrize("seed", range(10))
def test_noisy_learning_with_spikes_never_diverges(seed):
    values = learning(600, seed, noise=0.5)
    values[300:315] *= 20
    assert not any(find(values[:count]) for count in range(5, 600, 7))


def test_a_spike_that_is_on_its_way_down():
    assert not find([*learning(200), *np.linspace(30, 10, 300)])


def test_a_slow_rise_is_dated_from_its_foot():
    assert 120 < find([*(3 / (1 + np.arange(120) / 30)), *(0.6 * 1.02 ** np.arange(140))]).step <= 130


def test_a_nan_counts_only_if_it_lasts():
    assert not find([np.nan])
    assert not find([*learning(50), np.nan, np.nan], is_final=False)
    assert not find([*learning(50), np.nan, np.nan, np.nan, 3])
    assert find([*learning(50), np.nan, 3, np.nan, np.nan, np.nan], is_final=False).step == 53


def test_a_zero_is_a_nan_only_where_the_gradients_are():
    loss = points_of([3, 2, 1, 0, 0])
    assert divergence.find(divergence.unmasked(loss, points_of([np.inf, 1, *[np.nan] * 3])), 3).step == 3
    assert not divergence.find(divergence.unmasked(loss, points_of([np.inf, 1, 1, 0, 0])), 3, is_final=True)


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["eval/loss", "train/loss", "loss"], "loss"),
        (["val_loss", "train/aux_loss", "train/loss"], "train/loss"),
        (["Loss/train", "Loss/test"], "Loss/train"),
        (["loss_scale", "eval/loss", "accuracy"], None),
    ],
)
def test_which_series_is_the_loss(names, chosen):
    assert divergence.loss_among(names) == chosen
