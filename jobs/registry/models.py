from django.db import models

from jobs import home
from jobs.accounts.models import TeamOwnedQuerySet
from jobs.storage.models import Collection, Version
from jobs.storage.volumes import Volume

DETAILS = ("application", "format", "framework", "precision", "description")


class Model(Collection):
    application = models.CharField(max_length=100, blank=True)
    format = models.CharField(max_length=100, blank=True)
    framework = models.CharField(max_length=100, blank=True)
    precision = models.CharField(max_length=100, blank=True)

    objects = TeamOwnedQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_model_per_name")]


class ModelVersion(Version):
    model = models.ForeignKey(Model, models.PROTECT, related_name="versions")
    # The job that made it, of the model's team. A plain number, since jobs live in a layer above.
    job_id = models.PositiveBigIntegerField(null=True, db_index=True)
    step = models.BigIntegerField(null=True)

    class Meta:
        ordering = ["-number"]
        constraints = [
            models.UniqueConstraint(fields=["model", "number"], name="one_model_version_per_number")
        ]

    def __str__(self) -> str:
        return f"{self.model}:{self.number}"

    @property
    def volume(self) -> Volume:
        return Volume(home.current().model(self.key))
