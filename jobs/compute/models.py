from datetime import timedelta
from typing import Self

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone

from jobs import hints
from jobs.accounts.models import User, validate_name

LOCAL = "local"
ENGINES = {"slurm": "Slurm", "kubernetes": "Kubernetes"}


def silence_allowed() -> timedelta:
    """A node that has not been heard for this long is offline."""
    return timedelta(seconds=min(15, settings.RUNYARD_NODE_LOST_SECONDS / 2))


class ClusterQuerySet(models.QuerySet["Cluster"]):
    def visible_to(self, user: User) -> Self:
        return self.all()  # clusters are shared by all teams


class Cluster(models.Model):
    name = models.CharField(max_length=100, unique=True, validators=[validate_name])
    executor = models.CharField(max_length=20, default=LOCAL, editable=False)  # or one of ENGINES
    # An engine's; see `executors.engines.settings`. They name files of credentials, and hold none.
    settings = models.JSONField(default=dict, editable=False)
    tag = models.CharField(max_length=10, blank=True, editable=False)  # in the names of its jobs there
    allows_open_ports = models.BooleanField(
        default=False, help_text="Let jobs that cannot get a network of their own expose ports all the same."
    )

    objects = ClusterQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @property
    def engine(self) -> str:
        """The name of what places its jobs. Empty where Runyard does."""
        return ENGINES.get(self.executor, "")

    @property
    def gateway(self) -> "Node":
        """Of an engine."""
        return self.nodes.get(is_gateway=True)


class NodeQuerySet(models.QuerySet["Node"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(cluster__in=Cluster.objects.visible_to(user), removed_at=None, is_gateway=False)

    def serving(self) -> Self:
        """Those that have told their hardware and have not been removed. They may be offline or drained."""
        return self.filter(removed_at=None, cpus__gt=0)

    def joined(self) -> Self:
        return self.serving().filter(built_in=False, is_gateway=False)


class Node(models.Model):
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="nodes")
    name = models.CharField(max_length=255)
    cpus = models.PositiveIntegerField("CPUs")
    memory_bytes = models.PositiveBigIntegerField()
    # [{"uuid", "name", "kind", "memory_bytes"}]; `kind` is what instance types ask for.
    gpus = models.JSONField("GPUs", default=list)
    isolation = models.CharField(max_length=20)
    isolation_advice = models.TextField(blank=True)
    # What it can do for jobs with ports, and with images, as found at its start.
    networking = models.JSONField(default=dict)
    containers = models.JSONField(default=dict)
    # The machine that `up` runs on. Any other has joined with a token.
    built_in = models.BooleanField(default=True)
    # It stands for all of an engine's nodes, and has room for anything. `warning` is why it is offline.
    is_gateway = models.BooleanField(default=False)
    token_digest = models.CharField(max_length=64, blank=True, db_index=True)
    # Names the node's own folder, which remembers what has been started there.
    installation = models.CharField(max_length=64, blank=True)
    address = models.CharField(max_length=255, blank=True)  # as other nodes reach it
    door_port = models.PositiveIntegerField(null=True)
    version = models.CharField(max_length=50, blank=True)
    warning = models.TextField(blank=True)
    # From its last heartbeat. A server that is one process needs none from itself.
    heard_at = models.DateTimeField(null=True)
    readings = models.JSONField(default=dict)
    busy_ports = models.JSONField(default=list)  # of those that the scheduler hands out
    drained = models.BooleanField(default=False)
    removed_at = models.DateTimeField(null=True)

    objects = NodeQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_online(self) -> bool:
        if self.is_gateway:
            return not self.warning
        if self.heard_at is None:
            return self.built_in
        return timezone.now() - self.heard_at < silence_allowed()

    @property
    def is_on_loopback(self) -> bool:
        """Then it is on the server's machine, and only other nodes there can reach it."""
        return not self.address or self.address.startswith("127.")

    @property
    def takes_jobs(self) -> bool:
        return self.is_online and not self.drained

    @property
    def state(self) -> str:
        if not self.cpus:
            return "invited"
        return "offline" if not self.is_online else "drained" if self.drained else "online"

    @property
    def queue(self) -> str:
        return f"node-{self.pk}"

    @property
    def container_runtime(self) -> str | None:
        return self.containers.get("runtime")

    def tell(self, task: str, *ids: int) -> None:
        if not self.is_gateway:  # its liaison wakes whenever a job's state changes
            hints.send_to_node(self.queue, self.built_in, task, *ids)

    def could_hold(self, instance: "InstanceType") -> bool:
        gpus = sum(gpu["kind"] == instance.gpu_kind for gpu in self.gpus)
        return self.is_gateway or (
            instance.cpus <= self.cpus
            and instance.memory_bytes <= self.memory_bytes
            and instance.gpus <= gpus
        )


class Pulse(models.Model):
    """An unbroken stretch of time in which a node could have been heard; see `pulses`."""

    name = models.CharField(max_length=20, unique=True)
    since = models.DateTimeField()
    until = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class InstanceTypeQuerySet(models.QuerySet["InstanceType"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(cluster__in=Cluster.objects.visible_to(user))


class InstanceType(models.Model):
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="instance_types")
    name = models.CharField(max_length=100, validators=[validate_name])
    cpus = models.PositiveIntegerField("CPUs", validators=[MinValueValidator(1)])
    memory_bytes = models.PositiveBigIntegerField()
    gpus = models.PositiveIntegerField("GPUs", default=0)
    gpu_kind = models.CharField("GPU kind", max_length=100, blank=True, help_text="As in h100.80g.")
    gpu_memory_bytes = models.PositiveBigIntegerField("bytes of memory per GPU", default=0)
    options = models.JSONField(default=dict, blank=True, help_text="For an engine, such as the partition.")
    hourly_price = models.DecimalField(
        max_digits=12, decimal_places=4, null=True, blank=True, validators=[MinValueValidator(0)]
    )
    offered = models.BooleanField(default=True, help_text="Whether new jobs may ask for it.")
    generated = models.BooleanField(
        default=False, help_text="Its size follows the hardware at each start. Untick to keep your own."
    )

    objects = InstanceTypeQuerySet.as_manager()

    class Meta:
        ordering = ["gpus", "cpus", "memory_bytes", "name"]
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_instance_per_name")]

    def __str__(self) -> str:
        return self.name


class CatalogueImageQuerySet(models.QuerySet["CatalogueImage"]):
    def visible_to(self, user: User) -> Self:
        return self.all()


class CatalogueImage(models.Model):
    """An image that the Create Job form offers."""

    name = models.CharField(max_length=255, unique=True)  # without a tag
    tags = models.JSONField(default=list)  # the first is the default
    description = models.CharField(max_length=500, blank=True)

    objects = CatalogueImageQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
