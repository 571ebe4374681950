"""Turns the times among a recipe's parameters into the steps that the loop counts."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from runyard.units import count_of
from training.catalog.durations import Timing
from training.catalog.encoders import EncoderParams
from training.engine.console import UserError, say
from training.engine.encoders import stepping

Params = TypeVar("Params", bound=EncoderParams)


def settle(
    params: Params, usual_duration: str, epoch_size: Callable[[], int], start: int = 0
) -> tuple[Params, dict[str, Any]]:
    """The parameters for the loop, and the fields of its `Task` that they decide.

    `start` is the steps of an earlier phase.
    """
    if params.max_steps == 0:
        return params, {}
    duration = params.duration(usual_duration)
    timing = Timing(params.batch_size, params.max_length or 1, epoch_size, duration)
    steps, warmup = timing.steps, timing.exactly(params.warmup_steps)
    if warmup > steps:
        raise UserError(f"warmup_steps: {params.warmup_steps} exceeds the {steps:,} steps of the run.")
    say(f"{duration.amount}{duration.unit} is {count_of(steps, 'step')} of {params.batch_size:,} sequences.")
    intervals = {name: timing.interval(getattr(params, name)) for name in ("eval_every", "checkpoint_every")}
    return params.model_copy(update={"max_steps": start + steps, **intervals}), {
        "make_optimizer": partial(stepping.make_optimizer, params),
        "rate_factor": stepping.schedule(params, warmup, steps, start),
    }
