"""Create Job, and editing a template with the same form."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import Team, User
from jobs.compute.models import Cluster
from jobs.runs import actions, templates
from jobs.runs.models import Job, Template
from jobs.runs.resolution import resolve
from jobs.scheduler.capacity import offers
from jobs.storage.models import Dataset, Workspace
from runyard.errors import SpecError
from runyard.spec import JobSpec, documents, flags
from runyard.spec.model import RUN_KEYS
from webapp.forms.job import JobForm
from webapp.lookups import signed_in, visible_job, visible_template


@require_http_methods(["GET", "POST"])
def create(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    if request.method == "GET":
        return _form_page(request, JobForm.from_spec(_starting_spec(request)))
    form = JobForm(request.POST)
    try:
        spec = _checked_spec(user, form)
        if form.values.get("then") != "save-template":
            return redirect("job", actions.submit(user, spec).pk)
        name = form.values.get("template_name", "").strip() or spec.name
        job = templates.submit_and_save_template(user, spec, name)
    except SpecError as error:
        form.errors = error.errors
        return _form_page(request, form)
    messages.success(request, f'Saved the template "{name}".')
    return redirect("job", job.pk)


@require_http_methods(["GET", "POST"])
def edit_template(request: HttpRequest, template_id: int) -> HttpResponse:
    user = signed_in(request)
    template = visible_template(user, template_id)
    if not template.is_managed_by(user):
        raise PermissionDenied("Only the template's owner or a team admin can change it.")
    if request.method == "GET":
        return _form_page(
            request, JobForm.from_spec(_spec_of(template, user), template_name=template.name), template
        )
    form = JobForm(request.POST)
    try:
        spec = _checked_spec(user, form)
        saved = templates.change_template(
            user, template, form.values.get("template_name", ""), spec, scope=template.scope
        )
    except SpecError as error:
        form.errors = error.errors
        return _form_page(request, form, visible_template(user, template_id))
    messages.success(request, f'Saved the template "{saved.name}".')
    return redirect("templates")


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    form, user = JobForm(request.POST), signed_in(request)
    context = _preview(user, form) | {"offers": offers(_cluster(user, form))}
    return render(request, "job_form/preview_update.html", context)


def _checked_spec(user: User, form: JobForm) -> JobSpec:
    """If some fields are malformed, the others are still checked, so that all errors come at once."""
    try:
        return form.spec()
    except SpecError as malformed:
        faulty = malformed.by_key()
        rest = {key: value for key, value in form.spec_data().items() if key not in faulty}
        if not rest.keys() & RUN_KEYS:
            rest = rest | {"command": "true", "args": None, "params": None, "processes": None}
        try:
            resolve(user, JobSpec.from_dict({"name": "unnamed"} | rest))
        except SpecError as unknown:
            raise SpecError(unknown.errors | malformed.errors) from None
        raise


def _starting_spec(request: HttpRequest) -> dict[str, Any]:
    user = signed_in(request)
    for key, find in (("template", visible_template), ("clone", visible_job)):
        if key in request.GET:
            if not request.GET[key].isdecimal():
                raise Http404(f"{key} must be a number.")
            return _spec_of(find(user, int(request.GET[key][:18])), user)
    spec: dict[str, Any] = {"team": request.GET["team"]} if "team" in request.GET else {}
    return spec | {
        f"{key}s": [{"name": request.GET[key]}] for key in ("dataset", "workspace") if key in request.GET
    }


def _spec_of(source: Job | Template, user: User) -> dict[str, Any]:
    """A job's or template's spec. Its owner's default team need not be this user's."""
    elsewhere = source.team != team_to_work_in(user, None)
    return source.spec | ({"team": source.team.name} if elsewhere else {})


def _cluster(user: User, form: JobForm) -> Cluster:
    clusters = Cluster.objects.visible_to(user)
    return clusters.filter(name=form.values.get("cluster", "")).first() or clusters[0]


def _preview(user: User, form: JobForm) -> dict[str, Any]:
    draft = JobForm(form.typed)  # a copy, so that the page shows no errors before Launch is pressed
    data, problems = draft.spec_data(), {}
    try:
        data = resolve(user, _checked_spec(user, draft)).spec
    except SpecError as error:
        problems = error.errors
    return {"command": flags.to_command(data), "yaml": documents.dump(data), "problems": problems}


def _form_page(request: HttpRequest, form: JobForm, template: Template | None = None) -> HttpResponse:
    user = signed_in(request)
    teams = list(Team.objects.writable_by(user))
    default_team = team_to_work_in(user, None)
    cluster = _cluster(user, form)
    on_offer = offers(cluster)
    form.preselect(cluster=cluster.name, instance=on_offer[0].instance.name if on_offer else "")
    if len(teams) > 1:
        form.preselect(team=default_team.name)
    datasets = Dataset.objects.visible_to(user).select_related("team").prefetch_related("versions")
    context = {
        "form": form,
        "editing": template,
        "teams": teams,
        "clusters": Cluster.objects.visible_to(user),
        "offers": on_offer,
        "instance_offered": any(offer.instance.name == form.values["instance"] for offer in on_offer),
        "unisolated": cluster.nodes.filter(isolation="none").first(),
        "mountable": {
            "datasets": [choice for dataset in datasets for choice in _dataset_choices(dataset)],
            "workspaces": [
                {"value": workspace.name, "label": workspace.name, "team": workspace.team.name}
                for workspace in Workspace.objects.visible_to(user).select_related("team")
            ],
        },
        "templates": Template.objects.visible_to(user).select_related("owner", "team"),
        "show_templates": request.GET.get("tab") == "templates",
    }
    return render(
        request, "job_form/page.html", context | _preview(user, form), status=400 if form.errors else 200
    )


def _dataset_choices(dataset: Dataset) -> list[dict[str, str]]:
    versions = [f"{dataset.name}:{version.number}" for version in dataset.versions.all()]
    labels = {dataset.name: dataset.name}
    if len(versions) > 1:
        labels = {dataset.name: f"{dataset.name} (newest)"} | {name: name for name in versions}
    return [{"value": value, "label": label, "team": dataset.team.name} for value, label in labels.items()]
