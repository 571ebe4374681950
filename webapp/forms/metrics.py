"""The form's boxes for the spec's `metrics`."""

from collections.abc import Mapping
from typing import Any

from django.utils.datastructures import MultiValueDict

SOURCES = {"printed": "Printed lines", "tensorboard": "TensorBoard files", "trainer": "Hugging Face Trainer"}
_ONE_TO_A_LINE = ("folders", "patterns")


def typed_from(spec: Mapping[str, Any]) -> dict[str, list[str]]:
    given = spec.get("metrics") or {}
    boxes = {f"metrics_{key}": ["\n".join(given.get(key, []))] for key in _ONE_TO_A_LINE}
    return boxes | {"metrics_ignore": given.get("ignore", [])}


def spec_data(typed: MultiValueDict[str, str]) -> dict[str, list[str]]:
    given = {
        key: [line.strip() for line in typed.get(f"metrics_{key}", "").split("\n") if line.strip()]
        for key in _ONE_TO_A_LINE
    }
    return {
        key: items for key, items in (given | {"ignore": typed.getlist("metrics_ignore")}).items() if items
    }
