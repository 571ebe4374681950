import uuid
from pathlib import Path
from typing import Self

from django.db import models

from jobs import home
from jobs.accounts.models import TeamOwned, TeamOwnedQuerySet
from jobs.runs.models import Job


class TransferKind(models.TextChoices):
    IMPORT = "import", "Import"
    UNPACK = "unpack", "Unpack"
    TO_DATASET = "to-dataset", "Results to dataset"
    TO_MODEL = "to-model", "Results to model"
    EXPORT = "export", "Export"


class TransferState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED_STATES = (TransferState.QUEUED, TransferState.RUNNING)
RETRYABLE_STATES = (TransferState.FAILED, TransferState.CANCELLED)


class TransferQuerySet(TeamOwnedQuerySet["Transfer"]):
    def unfinished(self) -> Self:
        return self.filter(state__in=UNFINISHED_STATES)

    def with_names(self) -> Self:
        return self.select_related("team", "owner")


class Transfer(TeamOwned):
    kind = models.CharField(max_length=20, choices=TransferKind)
    source = models.TextField()  # in words, or a URL without its credentials
    target = models.TextField()  # the name of a dataset or model, or a URL
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="transfers")
    options = models.JSONField(default=dict)
    automatic = models.BooleanField(default=False)  # asked for by the job's spec

    state = models.CharField(
        max_length=20, choices=TransferState, default=TransferState.QUEUED, db_index=True
    )
    stage = models.CharField(max_length=20, blank=True)  # what the counts below are of
    done_bytes = models.PositiveBigIntegerField(default=0)
    total_bytes = models.PositiveBigIntegerField(null=True)
    done_files = models.PositiveIntegerField(default=0)
    total_files = models.PositiveIntegerField(null=True)
    error = models.TextField(blank=True)
    note = models.TextField(blank=True)  # what was left out or guessed
    result = models.JSONField(null=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    # The upload that gathers the new version, and then that version's key.
    version_key = models.UUIDField(null=True)
    # Set while the upload becomes the version, when it is too late to cancel.
    finishing = models.BooleanField(default=False)
    # Changes whenever the scratch folder is discarded, so that a retry never works in one being removed.
    scratch_key = models.UUIDField(default=uuid.uuid4)
    # Whether anything is kept for a retry: downloaded bytes, or a URL with credentials.
    has_leftovers = models.BooleanField(default=True, db_index=True)

    objects = TransferQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["job"], condition=models.Q(automatic=True), name="one_automatic_export_per_job"
            )
        ]

    def __str__(self) -> str:
        return f"Transfer {self.pk}"

    @property
    def has_ended(self) -> bool:
        return self.state not in UNFINISHED_STATES

    @property
    def may_be_retried(self) -> bool:
        return self.state in RETRYABLE_STATES

    @property
    def scratch(self) -> Path:
        return home.current().transfers / self.scratch_key.hex

    @property
    def private_url_file(self) -> Path:
        """Holds a source's URL with its credentials, which the database never sees."""
        return home.current().transfers / f"{self.pk}.url"
