import pytest
import torch

from training.catalog.durations import Timing, parse_duration
from training.catalog.masked_lm import MaskedLMParams
from training.engine.encoders.stepping import make_optimizer, schedule


def one_step(optimizer, rate_now, **params):
    matrix, vector = torch.tensor([[3.0, 4.0]]), torch.tensor([2.0])
    matrix.grad, vector.grad = torch.tensor([[1.0, -2.0]]), torch.tensor([5.0])
    params = MaskedLMParams(optimizer=optimizer, epsilon=1e-12, **params)
    groups = [
        {"params": [matrix], "weight_decay": params.weight_decay},
        {"params": [vector], "weight_decay": 0},
    ]
    made = make_optimizer(params, groups, 0.1)
    for group in made.param_groups:
        group["lr"] = rate_now
    made.step()
    return [*matrix[0].tolist(), vector.item()]


def test_decoupled_decay_follows_the_schedule_but_not_the_peak_rate():
    shrunk = [weight * (1 - 0.5 * 0.2) for weight in (3, 4, 2)]
    expected = [shrunk[0] - 0.05, shrunk[1] + 0.05, shrunk[2] - 0.05]
    assert one_step("decoupled_adamw", 0.05, weight_decay=0.2) == pytest.approx(expected)


def test_lamb_moves_a_matrix_by_the_rate_times_its_norm():
    # Adam's first step is the gradient's sign, so with the decay it is (2.5, 1), and the matrix's norm is 5.
    length = 0.1 * 5 / (2.5**2 + 1) ** 0.5
    assert one_step("lamb", 0.1, weight_decay=0.5) == pytest.approx([3 - 2.5 * length, 4 - length, 1.9])


def test_the_composer_tutorials_times_and_rates():
    timing = Timing(4000, 128, lambda: 1 / 0, parse_duration("275184000sp"))
    assert (timing.steps, timing.exactly("0.06dur")) == (68796, pytest.approx(4127.76))
    factor = schedule(MaskedLMParams(final_rate_share=0.02), 4127.76, 68796)
    assert [factor(1), factor(2065), factor(68797)] == pytest.approx([0, 2064 / 4127.76, 0.02])
    assert factor(30001) == pytest.approx(1 - 0.98 * (30000 - 4127.76) / (68796 - 4127.76))


def test_nvidias_second_phase_has_a_schedule_of_its_own():
    factor = schedule(MaskedLMParams(schedule="polynomial"), 0.128 * 1563, 1563, start=7038)
    assert [factor(7138), factor(8038), factor(8601)] == pytest.approx(
        [100 / 1563 / 0.128, (563 / 1563) ** 0.5, 0]
    )


def test_a_share_of_epochs_counts_in_steps():
    timing = Timing(16, 128, lambda: 100, parse_duration("3ep"))
    assert (timing.steps, timing.exactly("0.5dur"), timing.interval("0.5dur"), timing.interval("1ep")) == (
        19,
        9,
        10,
        7,
    )
