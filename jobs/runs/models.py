from functools import cached_property
from typing import Any, Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from jobs import home
from jobs.accounts.models import Team, TeamOwned, TeamOwnedQuerySet, User, managed_by
from jobs.compute.models import Cluster, InstanceType, Node
from jobs.storage.volumes import Volume
from runyard.errors import RunyardError
from training.supervisor.spool import ExitRecord, Spool

SPEC_FORMAT = 1


class State(models.TextChoices):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"


class Reason(models.TextChoices):
    EXIT = "exit"
    USER = "user"
    ADMIN = "admin"
    SETUP = "setup"
    TIME_LIMIT = "time_limit"
    OUT_OF_MEMORY = "out_of_memory"
    PREEMPTED = "preempted"
    IDLE = "idle"
    LOST = "lost"
    DIVERGED = "diverged"
    STUCK = "stuck"
    WASTEFUL = "wasteful"


PLACED_STATES = (State.STARTING, State.RUNNING, State.STOPPING)
FINAL_STATES = (State.SUCCEEDED, State.FAILED, State.KILLED)


class Sweep(TeamOwned):
    name = models.CharField(max_length=200)
    spec = models.JSONField()  # as submitted, with its `sweep` key
    spec_format = models.PositiveSmallIntegerField(default=SPEC_FORMAT)
    concurrency = models.PositiveIntegerField(null=True)

    objects = TeamOwnedQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.pk} {self.name}"


class JobQuerySet(TeamOwnedQuerySet["Job"]):
    def with_names(self) -> Self:
        return self.select_related("team", "owner", "cluster", "instance")


class Job(TeamOwned):
    name = models.CharField(max_length=200)
    spec = models.JSONField()
    # What the spec's names and defaults meant at submission; see `resolution`.
    resolved = models.JSONField()
    spec_format = models.PositiveSmallIntegerField(default=SPEC_FORMAT)  # of both
    cluster = models.ForeignKey(Cluster, models.PROTECT)
    instance = models.ForeignKey(InstanceType, models.PROTECT)

    # A TensorBoard on that job's results. It takes no slot, or it would wait for the job that it is to show.
    companion_of = models.ForeignKey("self", models.SET_NULL, null=True, related_name="companions")
    sweep = models.ForeignKey(Sweep, models.PROTECT, null=True, related_name="jobs")

    # Only `lifecycle` writes these.
    state = models.CharField(max_length=20, choices=State, default=State.QUEUED, db_index=True)
    reason = models.CharField(max_length=20, choices=Reason, blank=True)
    message = models.TextField(blank=True)
    # The part of set-up that is under way, or that failed.
    phase = models.CharField(max_length=20, blank=True)
    waiting_for = models.TextField(blank=True)  # in an engine's words
    exit_code = models.IntegerField(null=True)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True, db_index=True)
    stale_since = models.DateTimeField(null=True)
    used_runtime = models.FloatField(default=0)  # seconds, in the attempts that have ended
    not_before = models.DateTimeField(null=True)  # a retry's back-off
    keeps_turn = models.BooleanField(default=False)  # see `compute.rooms.Request`

    diagnosis = models.JSONField(null=True)  # of its failure; see `diagnosis.failures.explain`
    links = models.JSONField(default=dict)  # name: URL, as the job gave them
    results_deleted_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        # Lists filter and count through this alone. A job's row is wide, so reading all of them is slow.
        indexes = [models.Index(fields=["-id", "team", "state", "owner", "name"], name="jobs_for_lists")]

    def __str__(self) -> str:
        return f"{self.pk} {self.name}"

    @property
    def has_ended(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def replica_count(self) -> int:
        return self.spec.get("replicas", 1)

    @property
    def is_preemptible(self) -> bool:
        return self.spec.get("preempt", "runonce") != "runonce"

    @property
    def results(self) -> Volume:
        return Volume(home.current().results(self.pk))

    @property
    def lease_name(self) -> str:
        return f"results:{self.pk}"

    def can_be_entered_by(self, user: User) -> bool:
        """Through its ports or exec. Either runs code with the owner's secrets, so admins are not exempt."""
        if not user.is_active or not Team.objects.writable_by(user).filter(pk=self.team_id).exists():
            return False
        return self.owner_id == user.pk or self.spec.get("access") == "team"

    def checkpoint(self, step: int | str = "latest") -> "Checkpoint":
        """The one of that step, or the latest, among those that are still in the results."""
        kept = [checkpoint for checkpoint in self.checkpoints.all() if checkpoint.is_in_results]
        if found := [checkpoint for checkpoint in kept if step in ("latest", checkpoint.step)]:
            return found[-1]
        if not kept:
            raise RunyardError(f"Job {self.pk} has no checkpoint in its results.")
        steps = ", ".join(str(checkpoint.step) for checkpoint in kept[-10:])
        raise RunyardError(f"Job {self.pk} has no checkpoint of step {step}. Choose from: {steps}.")

    @property
    def all_replicas(self) -> "models.QuerySet[Replica]":
        own = Replica.objects.filter(attempt__job=self).select_related("attempt", "node")
        return own.order_by("-attempt__number", "index")

    def replica(self, index: int = 0, attempt: int | None = None) -> "Replica | None":
        """A replica of the given attempt, or of the newest."""
        replicas = Replica.objects.filter(attempt__job=self, index=index).select_related("attempt", "node")
        if attempt is not None:
            replicas = replicas.filter(attempt__number=attempt)
        return replicas.order_by("-attempt__number").first()


class Parameter(models.Model):
    """One setting of a job, as a row, so that jobs can be compared and sorted by it; see `parameters`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="parameters", db_index=False)
    name = models.CharField(max_length=250)
    text = models.CharField(max_length=500, blank=True)
    number = models.FloatField(null=True)  # where the text is one

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="one_parameter_per_name")]
        indexes = [models.Index(fields=["name", "number", "text", "job"], name="jobs_by_parameter")]

    def __str__(self) -> str:
        return f"{self.name} = {self.text}"


class Label(models.Model):
    """One of the spec's labels, as a row, so that jobs can be found by it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="labels", db_index=False)
    text = models.CharField(max_length=100)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["text", "job"], name="one_label_per_text")]

    def __str__(self) -> str:
        return self.text


class Attempt(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    master_port = models.PositiveIntegerField()
    pauses = models.BooleanField(default=False)  # it was preempted by hand
    spent_retry = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="one_attempt_per_number")]

    def __str__(self) -> str:
        return f"Job {self.job_id}, attempt {self.number}"


class ReplicaQuerySet(models.QuerySet["Replica"]):
    def live(self) -> Self:
        """Those that hold resources."""
        return self.filter(released_at=None).select_related("attempt__job__cluster", "node")

    def uncleaned(self) -> Self:
        """Those that have ended and still have scratch files."""
        return self.filter(released_at__isnull=False, cleaned=False)


class Replica(models.Model):
    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="replicas")
    index = models.PositiveIntegerField()
    node = models.ForeignKey(Node, models.PROTECT)
    cpus = models.PositiveIntegerField("CPUs")
    memory_bytes = models.PositiveBigIntegerField()
    gpus = models.JSONField("GPUs", default=list)  # UUIDs
    ports = models.JSONField(default=list)  # those that it holds on the node's own network
    answering = models.JSONField(default=list)  # the exposed ports that something listens on
    cores = models.JSONField(default=list)  # places among the node's CPU slots
    peer_port = models.PositiveIntegerField(null=True)  # where its supervisor listens for the other replicas
    # Where and when an engine placed it.
    host = models.CharField(max_length=255, blank=True)
    granted_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    exit = models.JSONField(null=True)  # its ExitRecord
    released_at = models.DateTimeField(null=True, db_index=True)
    cleaned = models.BooleanField(default=False)

    objects = ReplicaQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "index"], name="one_replica_per_index")]

    def __str__(self) -> str:
        return f"{self.attempt}, replica {self.index}"

    @property
    def job(self) -> Job:
        return self.attempt.job

    @property
    def node_name(self) -> str:
        return self.host or self.node.name

    @property
    def visible_gpus(self) -> list[str]:
        """A job that asked for fewer than its instance has sees only that many."""
        wanted = self.job.spec.get("accelerator")
        return self.gpus[: wanted.get("count", 1)] if wanted else self.gpus

    @property
    def record(self) -> ExitRecord | None:
        return ExitRecord(**self.exit) if self.exit else None

    @cached_property
    def spool(self) -> Spool:
        return Spool(home.current().spool(self.attempt.job_id, self.attempt.number, self.index))


class Event(models.Model):
    """A line of a job's history: a change of state, or, with no state, a notice."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="events")
    time = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=20, choices=State, blank=True)
    reason = models.CharField(max_length=20, choices=Reason, blank=True)
    message = models.TextField(blank=True)
    user = models.ForeignKey(User, models.PROTECT, null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Job {self.job_id}: {self.state or 'notice'}"


class Notice(models.Model):
    """A message about a job's end or a finding. It is made with that, and waits here until it is sent."""

    class Channel(models.TextChoices):
        EMAIL = "email"
        WEBHOOK = "webhook"

    job = models.ForeignKey(Job, models.CASCADE, related_name="notices")
    channel = models.CharField(max_length=20, choices=Channel)
    finding = models.TextField(blank=True)  # what it tells of, in place of the job's end
    ends_sweep = models.BooleanField(default=False)
    tries = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)  # None once it is settled

    def __str__(self) -> str:
        return f"Job {self.job_id}: {self.channel}"


class Checkpoint(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="checkpoints")
    attempt = models.PositiveIntegerField()
    step = models.BigIntegerField()
    # Relative to the results, or absolute as the job saw it.
    path = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        ordering = ["step", "id"]

    def __str__(self) -> str:
        return f"Job {self.job_id}, step {self.step}"

    @property
    def is_in_results(self) -> bool:
        """False for one that was written elsewhere, or that the job has since deleted."""
        try:
            return not self.path.startswith("/") and self.job.results.entry(self.path).kind != "other"
        except OSError:
            return False


class Scope(models.TextChoices):
    """Whose a template is, in the order in which they win where names collide."""

    PERSONAL = "personal"
    TEAM = "team"
    BUILT_IN = "built-in"


class TemplateQuerySet(models.QuerySet["Template"]):
    def visible_to(self, user: User) -> Self:
        return self.filter(Q(team__in=Team.objects.visible_to(user)) | Q(team=None, owner=user))

    def managed_by(self, user: User) -> Self:
        return self.filter(managed_by(user) | Q(team=None, owner=user))


class Template(models.Model):
    # A personal template has no team, and follows its owner into any.
    team = models.ForeignKey(Team, models.PROTECT, null=True)
    owner = models.ForeignKey(User, models.PROTECT)
    name = models.CharField(max_length=200)
    spec = models.JSONField()
    spec_format = models.PositiveSmallIntegerField(default=SPEC_FORMAT)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    objects = TemplateQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["team", "name"], name="one_template_per_name"),
            models.UniqueConstraint(
                fields=["owner", "name"], condition=Q(team=None), name="one_personal_template_per_name"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def scope(self) -> Scope:
        return Scope.TEAM if self.team_id else Scope.PERSONAL

    @property
    def launch_spec(self) -> dict[str, Any]:
        """A team's template launches in that team, since its names mean that team's data."""
        return self.spec | ({"team": self.team.name} if self.team else {})

    def is_managed_by(self, user: User) -> bool:
        return Template.objects.managed_by(user).filter(pk=self.pk).exists()
