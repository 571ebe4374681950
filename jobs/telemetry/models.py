import math
from typing import Self

from django.db import models
from django.db.models import Q

from jobs.runs.models import Job, Replica


class Feed(models.Model):
    """How far a replica's events have been read. It moves in the transaction that stores them."""

    replica = models.OneToOneField(Replica, models.CASCADE, related_name="feed")
    offset = models.PositiveBigIntegerField(default=0)
    # Batches are numbered through the whole job; this is the last one that this replica added.
    batch = models.PositiveBigIntegerField(default=0)
    # The last batch that changed each of "curves", "texts", "checkpoints" and "progress".
    marks = models.JSONField(default=dict)
    # {"step", "total", "seconds_left", "time"}
    progress = models.JSONField(null=True)
    pace = models.JSONField(null=True)  # the latest of `training.supervisor.pace`, with its "time"

    def __str__(self) -> str:
        return f"Feed of {self.replica}"


class SeriesQuerySet(models.QuerySet["Series"]):
    def metrics(self) -> Self:
        return self.filter(device="")

    def shown(self) -> Self:
        return self.exclude(shown_as="")

    def hardware(self) -> Self:
        return self.exclude(device="")


class Series(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="series")
    attempt = models.PositiveIntegerField()
    replica = models.PositiveIntegerField()
    # Empty for a metric; "job", "gpu0" and so on for hardware, whose step is its time in milliseconds.
    device = models.CharField(max_length=40, blank=True)
    name = models.CharField(max_length=250)
    source = models.CharField(max_length=20)
    # Within the source: the folder of the event files, or the rank that printed it.
    run = models.CharField(max_length=250, blank=True)
    # Empty for hardware, and where another series stands for this one; see `naming`.
    shown_as = models.CharField(max_length=510, blank=True)
    # Whether it is shown, and no later attempt has a series of that name.
    is_latest = models.BooleanField(default=False)

    # Of all points, also those that were superseded; see `sketches`.
    count = models.PositiveBigIntegerField(default=0)
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    rewound = models.BooleanField(default=False)
    restarts = models.JSONField(default=list)  # the steps that it went back to

    last_batch = models.PositiveBigIntegerField(default=0)
    last_step = models.BigIntegerField(default=0)
    last_time = models.BigIntegerField(default=0)
    last_value = models.FloatField(null=True)  # null for NaN, which SQLite cannot hold
    # The chunks at the end that are still to be merged, and the points in the sealed ones before them.
    open_chunks = models.PositiveIntegerField(default=0)
    sealed_count = models.PositiveBigIntegerField(default=0)

    objects = SeriesQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "series"
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["job", "attempt", "replica", "device", "name", "source", "run"],
                name="one_series_per_name_and_run",
            )
        ]
        indexes = [
            models.Index(
                fields=["shown_as", "last_value", "job"], condition=Q(is_latest=True), name="jobs_by_metric"
            )
        ]

    def __str__(self) -> str:
        return f"{self.device} {self.name}".strip()

    @property
    def last(self) -> float:
        return math.nan if self.last_value is None else self.last_value


class Chunk(models.Model):
    """Consecutive points of one series, encoded by `columns`."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="chunks", db_index=False)
    start = models.PositiveBigIntegerField()
    count = models.PositiveIntegerField()
    first_batch = models.PositiveBigIntegerField()
    last_batch = models.PositiveBigIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["series", "start"], name="one_chunk_per_start")]
        indexes = [models.Index(fields=["series", "last_batch"], name="chunks_by_batch")]

    def __str__(self) -> str:
        return f"{self.series} from point {self.start}"


class Summary(models.Model):
    """A `sketches.Block`: the lows and highs of one or more sealed chunks."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="summaries", db_index=False)
    level = models.PositiveSmallIntegerField()
    start = models.PositiveBigIntegerField()
    standing = models.PositiveIntegerField()
    first_step = models.BigIntegerField()
    last_step = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        verbose_name_plural = "summaries"
        constraints = [
            models.UniqueConstraint(fields=["series", "level", "start"], name="one_summary_per_start")
        ]

    def __str__(self) -> str:
        return f"{self.series} from point {self.start}, level {self.level}"


class Text(models.Model):
    """What a job wrote at a step, such as a sample from its model."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="texts", db_index=False)
    name = models.CharField(max_length=250)
    step = models.BigIntegerField()
    time = models.DateTimeField()
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "step", "name"], name="one_text_per_step")]

    def __str__(self) -> str:
        return f"Job {self.job_id}: {self.name} at step {self.step}"
