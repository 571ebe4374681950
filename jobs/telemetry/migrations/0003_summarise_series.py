"""Give stored series their shown names, latest values and summaries."""

import math

import numpy as np
from django.db import migrations

from jobs.telemetry import columns, sketches


def summarise_all(apps, _):
    all_series = apps.get_model("telemetry", "Series").objects
    for series_id in list(all_series.filter(count__gt=0).order_by("attempt", "replica").values_list("pk", flat=True)):
        series = all_series.get(pk=series_id)
        if not series.device:
            namesakes = all_series.filter(job=series.job_id, shown_as=series.name).exclude(pk=series_id)
            if not namesakes.filter(attempt=series.attempt).exists():
                namesakes.update(is_latest=False)
                series.shown_as, series.is_latest = series.name, True
        series.summaries.all().delete()
        for chunk in series.chunks.order_by("start").iterator(chunk_size=20):
            _take(series, chunk)
        series.save()


def _take(series, chunk):
    points = columns.decode(chunk.data).copy()
    if series.device:
        points["step"] = points["time"]
        chunk.data = columns.encode(points)
        chunk.save(update_fields=["data"])
    steps = np.concatenate([[series.last_step] if chunk.start else [], points["step"]], dtype=np.int64, casting="unsafe")
    series.rewound |= bool((steps[1:] <= steps[:-1]).any())
    if not series.device:
        series.restarts = sorted({*series.restarts, *steps[1:][steps[1:] < steps[:-1]].tolist()})[:100]
    series.last_step, series.last_time, _, value = points[-1].item()
    series.last_value = None if math.isnan(value) else value
    finite = points["value"][np.isfinite(points["value"])].tolist()
    known = finite + [each for each in (series.low, series.high) if each is not None]
    series.low, series.high = min(known, default=None), max(known, default=None)
    if chunk.start < series.sealed_count:
        series.summaries.create(**sketches.summarise(chunk.start, points)._asdict())


class Migration(migrations.Migration):
    dependencies = [("telemetry", "0002_curves")]
    operations = [migrations.RunPython(summarise_all, migrations.RunPython.noop)]
