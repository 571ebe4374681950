"""After a rollback, make every torch optimiser's steps smaller. This keeps to Python 3.8.

A lower rate in the arguments would not do: a script restores its old one with its checkpoint. The rate is
lower only during a step, so schedulers and later checkpoints hold the script's own.
"""

from __future__ import annotations

from typing import Any

from runyard import track
from runyard._import_hooks import after_import

# The groups whose step is under way, by id, with their own rates and the optimiser that came first.
_lowered: dict[int, tuple[Any, Any, Any]] = {}


def _lower(optimizer: Any, *_: Any) -> None:
    """An optimiser may wrap another, or call its parent's step, and the rate must fall only once."""
    if track._lr_scale == 1 or any(owner is not optimizer for _, _, owner in _lowered.values()):
        return
    for group in optimizer.param_groups:
        if id(group) not in _lowered and group.get("lr") is not None:
            _lowered[id(group)] = group, group["lr"], optimizer
            group["lr"] = group["lr"] * track._lr_scale


def _restore(optimizer: Any, *_: Any) -> None:
    for key, (group, rate, owner) in list(_lowered.items()):
        if owner is optimizer:
            group["lr"] = rate
            del _lowered[key]


def _install(module: Any) -> None:
    if hasattr(module, "register_optimizer_step_pre_hook"):  # from torch 2.0 on
        module.register_optimizer_step_pre_hook(_lower)
        module.register_optimizer_step_post_hook(_restore)


after_import("torch.optim.optimizer", _install)
