"""What `train_data` says: one location, or as JSON a list of them or named sources with proportions."""

import json
import math
from dataclasses import dataclass
from typing import Any

from training.catalog.locations import checked_location

# The first is the spelling of MosaicML's guide, the second that of its Python reference.
_LOCATION_KEYS = ("remote", "path")
# So that thirds may be written 0.333.
_SUM_TOLERANCE = 0.0015


@dataclass(frozen=True)
class Ingredient:
    name: str
    locations: tuple[str, ...]
    proportion: float


def parse_mixture(text: str) -> list[Ingredient]:
    given = parse_list(text) if not text.startswith("{") else _json(text)
    if not given:
        raise ValueError("Name at least one source")
    if isinstance(given, list):
        return [Ingredient("data", tuple(map(checked_location, given)), 1.0)]
    mixture = [_ingredient(name, entry) for name, entry in given.items()]
    if abs((total := math.fsum(each.proportion for each in mixture)) - 1) > _SUM_TOLERANCE:
        shares = " + ".join(f"{each.proportion:g}" for each in mixture)
        raise ValueError(f"The proportions must sum to 1, but {shares} is {total:g}")
    return mixture


def parse_list(text: str) -> list[str]:
    """A JSON list of texts, or one text as it stands."""
    if not text.startswith("[") or not text[1:].lstrip().startswith(('"', "]")):
        return [text]
    items = _json(text)
    if not all(isinstance(item, str) for item in items):
        raise ValueError("Each item of the list must be text")
    return list(items)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It begins as JSON does, but is not valid: {error}") from None


def _ingredient(name: str, entry: Any) -> Ingredient:
    places = [entry[key] for key in _LOCATION_KEYS if key in entry] if isinstance(entry, dict) else []
    if len(places) != 1 or not isinstance(places[0], str):
        raise ValueError(f'The source "{name}" needs a proportion and one of remote and path')
    if unknown := sorted(set(entry) - {*_LOCATION_KEYS, "proportion"}):
        raise ValueError(f'The source "{name}" has the unknown key "{unknown[0]}"')
    try:
        proportion = float(str(entry.get("proportion")))
    except ValueError:
        proportion = math.nan
    if not 0 < proportion <= 1:
        raise ValueError(f'The source "{name}" needs a proportion above 0 and at most 1, such as 0.8')
    return Ingredient(name, (checked_location(places[0]),), proportion)
