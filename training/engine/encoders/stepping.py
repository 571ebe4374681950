"""The optimisers and learning-rate schedules of NVIDIA's and Composer's BERT."""

import math
from collections.abc import Callable
from typing import Any

import torch

from training.catalog.encoders import EncoderParams

Groups = list[dict[str, Any]]


class Lamb(torch.optim.Optimizer):
    """Adam whose step for each matrix is scaled to that matrix's norm (You et al., 2020).

    As in NVIDIA's, the weights that do not decay take Adam's own step.
    """

    def __init__(self, groups: Groups, lr: float, betas: tuple[float, float], eps: float) -> None:
        super().__init__(groups, {"lr": lr, "betas": betas, "eps": eps})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        # This waits for the GPU, which is lost among the many passes of the batches that LAMB is for.
        if getattr(self, "found_inf", False):
            return
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group)

    def _update(self, weight: torch.Tensor, gradient: torch.Tensor, group: dict[str, Any]) -> None:
        state, (beta1, beta2) = self.state[weight], group["betas"]
        if not state:
            state["step"] = torch.zeros(())
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(weight), torch.zeros_like(weight)
        steps = float(state["step"].add_(1))
        mean = state["exp_avg"].lerp_(gradient, 1 - beta1) / (1 - beta1**steps)
        square = state["exp_avg_sq"].lerp_(gradient.square(), 1 - beta2) / (1 - beta2**steps)
        update = mean.div_(square.sqrt_().add_(group["eps"])).add_(weight, alpha=group["weight_decay"])
        if group["weight_decay"]:
            own, other = weight.norm(), update.norm()
            update *= torch.where((own > 0) & (other > 0), own / other, 1.0)
        weight.sub_(update, alpha=group["lr"])


def make_optimizer(params: EncoderParams, groups: Groups, rate: float) -> torch.optim.Optimizer:
    betas = (params.beta1, params.beta2)
    if params.optimizer == "lamb":
        return Lamb(groups, rate, betas, params.epsilon)
    if params.optimizer == "decoupled_adamw":
        # AdamW multiplies its decay by the rate, and Composer's exempts no weight.
        groups = [group | {"weight_decay": params.weight_decay / rate} for group in groups]
    return torch.optim.AdamW(groups, lr=rate, betas=betas, eps=params.epsilon, fused=True)


def schedule(params: EncoderParams, warmup: float, steps: int, start: int = 0) -> Callable[[int], float]:
    """The share of the peak rate for each of the `steps` that follow step `start`."""

    def factor(step: int) -> float:
        # NVIDIA counts the step that is under way, and Composer those that are done.
        time = step - start - (params.schedule != "polynomial")
        if time < warmup:
            return time / warmup
        progress = min(1.0, (time - warmup) / (steps - warmup)) if steps > warmup else 1.0
        left = {
            "linear": 1 - progress,
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "constant": 1.0,
            "polynomial": math.sqrt(max(0.0, 1 - time / steps)),
        }[params.schedule]
        return params.final_rate_share + (1 - params.final_rate_share) * left

    return factor
