"""Questions to a model that was fine-tuned on SQuAD. Each is a job, whose text `answer` holds the answer."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.actions import team_to_work_in
from jobs.runs import questions
from webapp.api.job_json import JobDetailSerializer
from webapp.api.jobs import JobView
from webapp.lookups import visible_job, visible_model_version


class QuestionSerializer(serializers.Serializer[None]):
    question = serializers.CharField()
    context = serializers.CharField(help_text="The text that holds the answer.")  # type: ignore[assignment]


class AskJob(JobView):
    @extend_schema(operation_id="ask_job", request=QuestionSerializer, responses={201: JobDetailSerializer})
    def post(self, request: Request, job_id: int) -> Response:
        """Launch a job that answers with the model of this one."""
        job = visible_job(self.user, job_id)
        team_to_work_in(self.user, job.team.name)
        asking = questions.ask_job(self.user, job, **self.body(QuestionSerializer))
        return self.answer(asking, 201)


class AskModel(JobView):
    @extend_schema(operation_id="ask_model", request=QuestionSerializer, responses={201: JobDetailSerializer})
    def post(self, request: Request, model_id: int, number: int) -> Response:
        """Launch a job that answers with this version."""
        version = visible_model_version(self.user, model_id, number)
        asking = questions.ask_version(self.user, version, **self.body(QuestionSerializer))
        return self.answer(asking, 201)


urlpatterns = [
    path("jobs/<int:job_id>/ask/", AskJob.as_view(), name="ask-job"),
    path("models/<int:model_id>/versions/<int:number>/ask/", AskModel.as_view(), name="ask-model"),
]
