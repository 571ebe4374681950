"""A series as the API and the websocket show it."""

from typing import Any

from jobs.telemetry import columns
from jobs.telemetry.store import Reading


def metric_json(reading: Reading) -> dict[str, Any]:
    return _identity(reading) | {"source": reading.series.source} | columns.to_json(reading.points)


def hardware_json(reading: Reading) -> dict[str, Any]:
    points = columns.to_json(reading.points)
    values = [None if isinstance(value, str) else value for value in points["values"]]
    return _identity(reading) | {"device": reading.series.device, "times": points["times"], "values": values}


def _identity(reading: Reading) -> dict[str, Any]:
    series = reading.series
    return {"name": series.name, "count": reading.count, "attempt": series.attempt, "replica": series.replica}
