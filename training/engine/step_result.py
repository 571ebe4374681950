"""A step's figures. They are copied from the GPU behind its work, and waited for only when they are read."""

import torch
from torch import Tensor


class StepResult:
    def __init__(
        self, step: int, loss: Tensor, grad_norm: Tensor, learning_rate: float, tokens: int, data_wait: float
    ) -> None:
        self.step, self.learning_rate, self.tokens, self.data_wait = step, learning_rate, tokens, data_wait
        self.seconds = 0.0
        self._figures = torch.stack([loss, grad_norm.double()]).to("cpu", non_blocking=True)
        self._copied = torch.cuda.current_stream().record_event() if loss.is_cuda else None

    def wait(self) -> None:
        if self._copied:
            self._copied.synchronize()

    @property
    def loss(self) -> float:
        self.wait()
        return float(self._figures[0])

    @property
    def grad_norm(self) -> float:
        self.wait()
        return float(self._figures[1])
