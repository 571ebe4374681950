"""Decide under which name each of an attempt's series is shown, so that no value appears twice."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

# Where they overlap, an earlier one wins.
SOURCES = ("track", "trainer", "tensorboard", "printed")
_SYNONYMS = {
    **dict.fromkeys(("val", "valid", "validation", "evaluation", "dev"), "eval"),
    **dict.fromkeys(("train", "training"), ""),
    "lr": "learning rate",
    "acc": "accuracy",
    "ppl": "perplexity",
}
# Keras writes `loss` as `epoch_loss`, and Lightning as `loss_step`. `epoch_time` is something else.
_PERIOD = re.compile(
    r"(?<![^\W_])(?:epoch|batch)_(?=loss|acc|auc|precision|recall|m[as]e|learning_rate)|(?<!_per)_(?:step|epoch)$"
)
_LOWER_IS_BETTER = {"loss", "perplexity", "error", "err", "mse", "mae", "rmse", "wer", "cer", "bpb", "fid"}
_HIGHER_IS_BETTER = {
    *("accuracy", "f1", "auc", "bleu", "rouge", "reward", "precision", "recall", "score", "map", "iou"),
    *("match", "em", "matthews", "pearson", "spearman", "second", "throughput", "mfu"),
}


class Reported(NamedTuple):
    id: int
    replica: int
    source: str
    run: str
    name: str


def shown_names(reported: Sequence[Reported]) -> dict[int, str]:
    """By id. One that another series stands for gets an empty name."""
    runs = defaultdict(set)
    for each in reported:
        if each.source == "tensorboard":
            runs[each.name].add(each.run)
    shared = {name: _shared_depth(own) for name, own in runs.items()}

    names: dict[int, str] = {}
    taken: dict[str, Reported] = {}
    best_sources: dict[frozenset[str], str] = {}
    for each in sorted(reported, key=_precedence):
        name, meaning = each.name, words(each.name)
        if each.source == "tensorboard":
            folder = "/".join(each.run.split("/")[shared[name] :])
            name, meaning = (
                f"{folder}/{name}".removeprefix("/") if folder else name,
                words(f"{folder} {name}"),
            )
            if name in taken and taken[name].source == each.source and taken[name].run != each.run:
                name = f"{each.run}/{each.name}"
        is_shown = best_sources.setdefault(meaning, each.source) == each.source and name not in taken
        names[each.id] = name if is_shown else ""
        if is_shown:
            taken[name] = each
    return names


@lru_cache(maxsize=20_000)
def words(name: str) -> frozenset[str]:
    """What a name means, however it is spelt: `loss`, `train/loss` and `Loss/train` are one."""
    found = re.findall(r"[^\W_]+", _PERIOD.sub("", name.lower()))
    return frozenset(" ".join(_SYNONYMS.get(word, word) for word in found).split() or [name])


def goal(name: str) -> str | None:
    """Either "min" or "max", where the name tells."""
    meaning = {word.rstrip("0123456789") if word != "f1" else word for word in words(name)}
    return "min" if meaning & _LOWER_IS_BETTER else "max" if meaning & _HIGHER_IS_BETTER else None


def _shared_depth(folders: set[str]) -> int:
    levels = list(zip(*(folder.split("/") for folder in folders), strict=False))
    return next((depth for depth, names in enumerate(levels) if len(set(names)) > 1), len(levels))


def _precedence(series: Reported) -> tuple[int, int, int, int]:
    rank = int(series.run) if series.source == "printed" else 0
    return SOURCES.index(series.source), series.replica, rank, series.id
