from typing import Self

from django.db import models

from jobs.runs.models import Job, Replica


class Feed(models.Model):
    """How far a replica's events have been read. It moves in the transaction that stores them."""

    replica = models.OneToOneField(Replica, models.CASCADE, related_name="feed")
    offset = models.PositiveBigIntegerField(default=0)
    # Batches are numbered through the whole job; this is the last one that this replica added.
    batch = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Feed of {self.replica}"


class SeriesQuerySet(models.QuerySet["Series"]):
    def metrics(self) -> Self:
        return self.filter(device="")

    def hardware(self) -> Self:
        return self.exclude(device="")


class Series(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="series")
    attempt = models.PositiveIntegerField()
    replica = models.PositiveIntegerField()
    # Empty for a metric; "job", "gpu0" and so on for hardware.
    device = models.CharField(max_length=40, blank=True)
    name = models.CharField(max_length=250)
    source = models.CharField(max_length=20)
    count = models.PositiveBigIntegerField(default=0)
    last_batch = models.PositiveBigIntegerField(default=0)
    # The chunks at the end that are still to be merged, and the points in the sealed ones before them.
    open_chunks = models.PositiveIntegerField(default=0)
    sealed_count = models.PositiveBigIntegerField(default=0)

    objects = SeriesQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "series"
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["job", "attempt", "replica", "device", "name", "source"], name="one_series_per_name"
            )
        ]

    def __str__(self) -> str:
        return f"{self.device} {self.name}".strip()


class Chunk(models.Model):
    """Consecutive points of one series, encoded by `columns`."""

    series = models.ForeignKey(Series, models.CASCADE, related_name="chunks", db_index=False)
    start = models.PositiveBigIntegerField()
    count = models.PositiveIntegerField()
    first_batch = models.PositiveBigIntegerField()
    last_batch = models.PositiveBigIntegerField()
    min_step = models.BigIntegerField()
    max_step = models.BigIntegerField()
    # The lows and highs of a sealed chunk. It precedes `data`, so SQLite reaches it without reading that.
    summary = models.BinaryField(null=True)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["series", "start"], name="one_chunk_per_start")]
        indexes = [models.Index(fields=["series", "last_batch"], name="chunks_by_batch")]

    def __str__(self) -> str:
        return f"{self.series} from point {self.start}"
