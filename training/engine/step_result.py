"""A step's figures. They are copied from the GPU behind its work, and waited for only when they are read."""

import time

import torch
from torch import Tensor


class Moment:
    """Now, or on a GPU when it has done what is queued."""

    def __init__(self, device: torch.device) -> None:
        self._time = time.perf_counter()
        self._event = torch.cuda.Event(enable_timing=True) if device.type == "cuda" else None
        if self._event is not None:
            self._event.record()

    def wait(self) -> None:
        if self._event is not None:
            self._event.synchronize()

    def since(self, earlier: "Moment") -> float:
        self.wait()
        if self._event is None or earlier._event is None:
            return self._time - earlier._time
        return earlier._event.elapsed_time(self._event) / 1000


class StepResult:
    def __init__(
        self,
        step: int,
        began: Moment,
        loss: Tensor,
        grad_norm: Tensor,
        learning_rate: float,
        tokens: int,
        data_wait: float,
    ) -> None:
        self.step, self.learning_rate, self.tokens, self.data_wait = step, learning_rate, tokens, data_wait
        self._figures = torch.stack([loss, grad_norm.double()]).to("cpu", non_blocking=True)
        self._began, self._ended = began, Moment(loss.device)

    @property
    def seconds(self) -> float:
        return self._ended.since(self._began)

    @property
    def loss(self) -> float:
        self._ended.wait()
        return float(self._figures[0])

    @property
    def grad_norm(self) -> float:
        self._ended.wait()
        return float(self._figures[1])
