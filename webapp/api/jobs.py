from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from jobs.runs import actions, tensorboard
from jobs.runs.models import Job, JobQuerySet, State
from jobs.telemetry import listing
from jobs.telemetry.columns import json_number
from runyard.spec import JobSpec
from webapp.api.base import ApiView, NameFilter
from webapp.api.files import FolderView
from webapp.api.job_json import CheckpointSerializer, JobDetailSerializer, JobSerializer
from webapp.api.pagination import NewestFirst
from webapp.api.parsers import DocumentParser, document_in
from webapp.lookups import jobs_that_mounted, visible_job


class JobFilter(NameFilter):
    state = serializers.ChoiceField(State.values, required=False)
    sweep = serializers.IntegerField(required=False, min_value=1, max_value=2**53)
    mine = serializers.BooleanField(default=False)
    user = serializers.CharField(default="", help_text="The owner's name.")
    label = serializers.CharField(default="")  # type: ignore[assignment]
    search = serializers.CharField(default="", help_text="A part of the name.")
    sort = serializers.CharField(
        default="", help_text="metric:NAME or param:NAME; a minus before it reverses."
    )


class SortedPage(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, default=NewestFirst.page_size)
    offset = serializers.IntegerField(min_value=0, max_value=2**31, default=0)


class JobView(ApiView):
    serializer_class: type[JobSerializer] = JobDetailSerializer

    def get_serializer_context(self) -> dict[str, Any]:
        return {"origin": self.request.build_absolute_uri("/").removesuffix("/") if self.request else ""}

    def answer(self, job: Job, status: int = 200) -> Response:
        return Response(JobDetailSerializer(job, context=self.get_serializer_context()).data, status)


class JobList(JobView):
    parser_classes = [DocumentParser]
    serializer_class = JobSerializer

    @extend_schema(operation_id="list_jobs", parameters=[JobFilter], responses=JobSerializer(many=True))
    def get(self, request: Request) -> Response:
        filters = self.query(JobFilter)
        if filters.pop("mine"):
            filters["owner"] = self.user
        sort, wanted = filters.pop("sort"), {key: filters.pop(key) for key in ("user", "label", "search")}
        jobs = listing.filtered(Job.objects.visible_to(self.user).filter(**filters), **wanted)
        return self._sorted_page(jobs, listing.Sort.parse(sort)) if sort else self.page(jobs.with_names())

    def _sorted_page(self, jobs: JobQuerySet, sort: listing.Sort) -> Response:
        query = self.query(SortedPage)
        offset, limit = query["offset"], min(query["limit"], NewestFirst.max_page_size)
        found = listing.page(jobs, sort, offset, limit + 1)
        values = sort.values(found)
        results = self.get_serializer(found[:limit], many=True).data
        for job in results:
            value = values.get(job["id"])
            job["sort_value"] = json_number(value) if isinstance(value, float) else value
        following = replace_query_param(self.request.build_absolute_uri(), "offset", offset + limit)
        return Response({"results": results, "next": following if found[limit:] else None})

    @extend_schema(
        operation_id="submit_job",
        request={"application/json": JobSpec, "application/yaml": JobSpec},
        responses={201: JobDetailSerializer, 400: dict[str, list[str]]},
    )
    def post(self, request: Request) -> Response:
        """Queue a job. A bad spec gets 400 with a list of messages under each faulty key.

        With `sweep`, all its jobs are queued, and the answer is the first.
        """
        return self.answer(actions.submit(self.user, JobSpec.from_yaml(document_in(request))), 201)


class JobDetail(JobView):
    @extend_schema(operation_id="get_job")
    def get(self, request: Request, job_id: int) -> Response:
        return self.answer(visible_job(self.user, job_id))


class JobKill(JobView):
    @extend_schema(operation_id="kill_job", request=None)
    def post(self, request: Request, job_id: int) -> Response:
        """Ask a job to stop. Harmless to repeat."""
        job = visible_job(self.user, job_id)
        actions.kill(self.user, job)
        return self.answer(job)


class JobPreempt(JobView):
    @extend_schema(operation_id="preempt_job", request=None)
    def post(self, request: Request, job_id: int) -> Response:
        """Stop a resumable or restartable job, which then stays paused. Harmless to repeat."""
        actions.preempt(self.user, job := visible_job(self.user, job_id))
        return self.answer(job)


class JobResume(JobView):
    @extend_schema(operation_id="resume_job", request=None)
    def post(self, request: Request, job_id: int) -> Response:
        """Queue a paused job again. Harmless to repeat."""
        actions.resume(self.user, job := visible_job(self.user, job_id))
        return self.answer(job)


class JobTensorBoard(JobView):
    @extend_schema(operation_id="open_tensorboard", request=None)
    def post(self, request: Request, job_id: int) -> Response:
        """The job that serves you TensorBoard on this job's results. It is launched unless you have one."""
        return self.answer(tensorboard.open_on(self.user, visible_job(self.user, job_id)))


class CheckpointList(ApiView):
    @extend_schema(
        operation_id="list_checkpoints",
        responses=inline_serializer("Checkpoints", {"results": CheckpointSerializer(many=True)}),
    )
    def get(self, request: Request, job_id: int) -> Response:
        checkpoints = visible_job(self.user, job_id).checkpoints.all()
        return Response({"results": CheckpointSerializer(checkpoints, many=True).data})


class MountingJobs(JobView, FolderView):
    serializer_class = JobSerializer
    operations = {"GET": "list_{}_jobs"}

    @extend_schema(responses=JobSerializer(many=True))
    def get(self, request: Request, **_: Any) -> Response:
        """The jobs of your teams that mount it or once did."""
        return self.page(jobs_that_mounted(self.user, self.found().lease_name))


urlpatterns = [
    path("jobs/", JobList.as_view(), name="jobs"),
    path("jobs/<int:job_id>/", JobDetail.as_view(), name="job"),
    path("jobs/<int:job_id>/kill/", JobKill.as_view(), name="kill"),
    path("jobs/<int:job_id>/preempt/", JobPreempt.as_view(), name="preempt"),
    path("jobs/<int:job_id>/resume/", JobResume.as_view(), name="resume"),
    path("jobs/<int:job_id>/tensorboard/", JobTensorBoard.as_view(), name="tensorboard"),
    path("jobs/<int:job_id>/checkpoints/", CheckpointList.as_view(), name="checkpoints"),
]
