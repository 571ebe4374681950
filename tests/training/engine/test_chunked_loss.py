import pytest
import torch
import torch.nn.functional as F

from training.engine import chunked_loss, next_token
from training.engine.peak_speed import peak_flops


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-5), (torch.bfloat16, 0.03)])
def test_the_loss_and_gradients_are_those_of_autograd(monkeypatch, bias, dtype, tolerance):
    monkeypatch.setitem(chunked_loss.LOGITS_AT_ONCE, "cpu", 4 * 31)
    torch.manual_seed(0)
    head, states = torch.nn.Linear(8, 31, bias), torch.randn(3, 7, 8, requires_grad=True)
    targets = torch.randint(31, (3, 7)).masked_fill(torch.rand(3, 7) < 0.3, -100)
    with torch.autocast("cpu", dtype, enabled=bool(dtype)):
        ours = chunked_loss.summed_cross_entropy(states, head, targets)
        plain = F.cross_entropy(head(states).flatten(0, 1).float(), targets.flatten(), reduction="sum")
    found = [[loss, *torch.autograd.grad(loss * 0.7, [states, *head.parameters()])] for loss in (ours, plain)]
    torch.testing.assert_close(*found, atol=tolerance, rtol=tolerance)


def test_the_balancing_loss_is_one_a_target_for_an_even_load_and_more_for_a_lopsided_one():
    targets = torch.tensor([[1, 1, 1, 1, -100]])
    even, lopsided = 20 * torch.eye(4)[[0, 1, 2, 3, 0]], 20 * torch.eye(4)[[0] * 5]
    assert next_token._imbalance([even, even], targets, 1) == pytest.approx(4)
    assert next_token._imbalance([lopsided], targets, 1) == pytest.approx(16)


@pytest.mark.parametrize(
    ("name", "teraflops"),
    [
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA A100-SXM4-80GB", 312),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
        ("NVIDIA A10G", None),
        ("NVIDIA L40", None),
    ],
)
def test_only_known_gpus_have_a_peak(name, teraflops):
    assert peak_flops(name) == (teraflops and teraflops * 1e12)
