"""The form's other way to choose a size: the cheapest instance with an accelerator."""

from collections.abc import Mapping
from typing import Any

from webapp.forms.rows import number

# The value of its button among the instances' buttons. No instance can have this name.
CHEAPEST = "*"


def typed_from(spec: Mapping[str, Any]) -> dict[str, list[str]]:
    if not (accelerator := spec.get("accelerator")):
        return {}
    boxes = {f"accelerator_{key}": [str(value)] for key, value in accelerator.items()}
    return boxes | {"instance": [CHEAPEST]}


def spec_data(values: Mapping[str, str]) -> dict[str, Any]:
    if values.get("instance") != CHEAPEST:
        return {}
    count = values.get("accelerator_count", "").strip()
    wanted: dict[str, Any] = {"type": values.get("accelerator_type", "").strip()}
    return {"instance": None, "accelerator": wanted | ({"count": number(count)} if count else {})}
