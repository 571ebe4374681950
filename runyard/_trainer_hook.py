"""Record what transformers' Trainer logs. It reports to nothing by default, and prints no step.

Each Python in a job imports this as it starts, so it loads nothing and keeps to Python 3.8. It wraps
the Trainer's dispatch and adds no callback: the script's list of them, and its saved state, stay as is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from runyard._import_hooks import after_import

_MODULE = "transformers.trainer_callback"
_SETTINGS = (
    *("learning_rate", "per_device_train_batch_size", "gradient_accumulation_steps", "num_train_epochs"),
    *("max_steps", "weight_decay", "warmup_steps", "warmup_ratio", "lr_scheduler_type", "optim"),
    *("adam_beta1", "adam_beta2", "max_grad_norm", "bf16", "fp16", "seed"),
)


def _watch(module: Any) -> None:
    handler: Any = getattr(module, "CallbackHandler", None)
    if hasattr(handler, "call_event"):
        handler.call_event = _observed(handler.call_event)


def _observed(call_event: Callable[..., Any]) -> Callable[..., Any]:
    from runyard import track

    def observed(handler: Any, event: str, args: Any, state: Any, *others: Any, **extras: Any) -> Any:
        try:
            if state.is_world_process_zero:
                _record(track, event, args, state, extras)
        except Exception as error:  # watching a run must never end it
            track._warn(error)
        return call_event(handler, event, args, state, *others, **extras)

    return observed


def _record(track: Any, event: str, args: Any, state: Any, extras: dict[str, Any]) -> None:
    if event == "on_step_end":
        track._progress(state.global_step, state.max_steps, "trainer")
    elif event == "on_train_begin":
        track.params({name: getattr(args, name) for name in _SETTINGS if hasattr(args, name)})
    elif event == "on_log":
        logs = extras["logs"].items()
        numbers = {_series(name): track._number(value) for name, value in logs if not isinstance(value, str)}
        values = {name: number for name, number in numbers.items() if number is not None}
        if "train/learning_rate" in values:
            values["train/learning_rate"] *= track._lr_scale
        track._report(lambda: {**values, "step": int(state.global_step), "_source": "trainer"})


def _series(name: str) -> str:
    """The name that the Trainer's own integrations give it."""
    split, _, rest = name.partition("_")
    return f"{split}/{rest}" if split in ("eval", "test") and rest else f"train/{name}"


after_import(_MODULE, _watch)
