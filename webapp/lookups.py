"""Find what a URL names. What a user may not see does not exist for them."""

from typing import cast

from django.http import Http404, HttpRequest

from jobs.accounts.models import User
from jobs.runs.models import Job, Template


def signed_in(request: HttpRequest) -> User:
    """The middleware has already turned anonymous visitors away."""
    return cast(User, request.user)


def visible_job(user: User, job_id: int) -> Job:
    job = Job.objects.visible_to(user).with_names().filter(pk=job_id).first()
    if job is None:
        raise Http404(f"There is no job {job_id} in your teams.")
    return job


def visible_template(user: User, template_id: int) -> Template:
    template = Template.objects.visible_to(user).filter(pk=template_id).first()
    if template is None:
        raise Http404(f"There is no template {template_id} in your teams.")
    return template
