"""Find what a URL names. What a user may not see does not exist for them."""

import re
from typing import TypeVar, cast
from uuid import UUID

from django.db import models
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest

from jobs.accounts.models import Membership, Team, User
from jobs.pipelines.models import Pipeline
from jobs.registry.models import Model, ModelVersion
from jobs.runs.models import Job, JobQuerySet, Sweep, Template
from jobs.storage import leases
from jobs.storage.models import Dataset, DatasetVersion, Upload, Workspace
from jobs.telemetry.comparison import MAX_JOBS
from jobs.transfers.models import Transfer
from runyard.errors import SpecError, suggest

Row = TypeVar("Row", bound=models.Model)


def signed_in(request: HttpRequest) -> User:
    """The middleware has already turned anonymous visitors away."""
    return cast(User, request.user)


def teams_of(user: User) -> QuerySet[Team]:
    """With each one's number of `members`, and the user's `role`."""
    own = Membership.objects.filter(team=OuterRef("pk"), user=user)
    visible = Team.objects.filter(pk__in=Team.objects.visible_to(user))
    return visible.annotate(members=Count("memberships"), role=Subquery(own.values("role")))


def visible_team(user: User, name: str) -> Team:
    if team := teams_of(user).filter(name=name).first():
        return team
    known = Team.objects.visible_to(user).values_list("name", flat=True)
    raise Http404(f'You are in no team "{name}". {suggest(name, known)}'.strip())


def visible_job(user: User, job_id: int) -> Job:
    return _found(Job.objects.visible_to(user).with_names().filter(pk=job_id), f"job {job_id} in your teams")


def visible_job_state(user: User, job_id: int) -> Job:
    """For what is asked often and needs nothing else of the job."""
    return _found(Job.objects.visible_to(user).only("state").filter(pk=job_id), f"job {job_id} in your teams")


def compared_jobs(user: User, ids: str) -> list[Job]:
    """`ids` is as in "12,15", and gives the order."""
    wanted = list(dict.fromkeys(ids.replace(",", " ").split()))
    if not 0 < len(wanted) <= MAX_JOBS or not all(re.fullmatch("[0-9]{1,15}", each) for each in wanted):
        raise SpecError({"jobs": f"Give the numbers of up to {MAX_JOBS} jobs, as in 12,15."})
    numbers = list(dict.fromkeys(map(int, wanted)))
    found = Job.objects.visible_to(user).with_names().in_bulk(numbers)
    if missing := [number for number in numbers if number not in found]:
        raise Http404(f"There is no job {missing[0]} in your teams.")
    return [found[number] for number in numbers]


def visible_template(user: User, template_id: int) -> Template:
    return _found(
        Template.objects.visible_to(user).filter(pk=template_id), f"template {template_id} in your teams"
    )


def visible_dataset(user: User, dataset_id: int) -> Dataset:
    return _found(
        Dataset.objects.visible_to(user).filter(pk=dataset_id), f"dataset {dataset_id} in your teams"
    )


def visible_dataset_version(user: User, dataset_id: int, number: int) -> DatasetVersion:
    dataset = visible_dataset(user, dataset_id)
    return _found(dataset.versions.filter(number=number), f"version {number} of {dataset}")


def visible_model(user: User, model_id: int) -> Model:
    return _found(Model.objects.visible_to(user).filter(pk=model_id), f"model {model_id} in your teams")


def visible_model_version(user: User, model_id: int, number: int) -> ModelVersion:
    model = visible_model(user, model_id)
    return _found(model.versions.filter(number=number), f"version {number} of {model}")


def visible_workspace(user: User, workspace_id: int) -> Workspace:
    workspaces = Workspace.objects.visible_to(user).filter(pk=workspace_id)
    return _found(workspaces, f"workspace {workspace_id} that is yours or shared with you")


def visible_upload(user: User, upload_id: UUID) -> Upload:
    return _found(Upload.objects.visible_to(user).filter(pk=upload_id), "such unfinished upload of yours")


def jobs_that_mounted(user: User, lease_name: str) -> JobQuerySet:
    return Job.objects.visible_to(user).filter(pk__in=leases.job_ids(lease_name)).with_names()


def visible_sweep(user: User, sweep_id: int) -> Sweep:
    return _found(Sweep.objects.visible_to(user).filter(pk=sweep_id), f"sweep {sweep_id}")


def visible_pipeline(user: User, pipeline_id: int) -> Pipeline:
    return _found(
        Pipeline.objects.visible_to(user).filter(pk=pipeline_id), f"pipeline {pipeline_id} in your teams"
    )


def visible_transfer(user: User, transfer_id: int) -> Transfer:
    transfers = Transfer.objects.visible_to(user).with_names().filter(pk=transfer_id)
    return _found(transfers, f"transfer {transfer_id} in your teams")


def _found(rows: QuerySet[Row], description: str) -> Row:
    if (row := rows.first()) is None:
        raise Http404(f"There is no {description}.")
    return row
