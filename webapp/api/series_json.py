"""A series as the API and the websocket show it."""

from typing import Any

from pydantic_core import to_json
from rest_framework.renderers import JSONRenderer

from jobs.telemetry import columns
from jobs.telemetry.history import Reading
from jobs.telemetry.models import Series


class NumbersRenderer(JSONRenderer):
    """The standard library takes ten times as long to print a float."""

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return to_json(data, inf_nan_mode="strings")


def metric_json(reading: Reading, with_means: bool = False) -> dict[str, Any]:
    series = reading.series
    own = _identity(reading) | {"name": series.shown_as or series.name, "source": series.source}
    means = {"means": _finite(columns.json_numbers(reading.points["mean"]))} if with_means else {}
    return own | columns.to_json(reading.points) | means


def hardware_json(reading: Reading, with_means: bool = False) -> dict[str, Any]:
    points = metric_json(reading, with_means)
    del points["steps"], points["source"]
    return points | {"device": reading.series.device, "values": _finite(points["values"])}


def latest_json(series: Series) -> dict[str, Any]:
    last = {
        "step": series.last_step,
        "time": series.last_time / 1000,
        "value": columns.json_number(series.last),
    }
    return {"name": series.shown_as, "source": series.source, **last}


def _identity(reading: Reading) -> dict[str, Any]:
    return {"count": reading.count, "attempt": reading.series.attempt, "replica": reading.series.replica}


def _finite(values: list[Any]) -> list[float | None]:
    return [None if isinstance(value, str) else value for value in values]
