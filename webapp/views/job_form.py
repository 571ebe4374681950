"""Create Job, and editing a template with the same form."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from jobs.accounts.models import Team, User
from jobs.compute import exposure
from jobs.diagnosis.failures import explain
from jobs.runs import actions, templates
from jobs.runs.models import Job, Scope, Template
from jobs.runs.resolution import resolve
from jobs.secrets.models import Secret
from runyard.errors import SpecError
from runyard.spec import JobSpec, documents, flags
from runyard.spec.model import RUN_KEYS
from webapp.forms import mountable
from webapp.forms.job import JobForm
from webapp.lookups import signed_in, visible_job, visible_sweep, visible_template
from webapp.team_choice import preferred_team
from webapp.views import job_form_compute
from webapp.views.templates import listed_templates, report_saved


@require_http_methods(["GET", "POST"])
def create(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    if request.method == "GET":
        return form_page(request, _starting_form(request))
    form = JobForm(request.POST)
    try:
        spec = checked_spec(user, form)
        name = form.values.get("template_name", "").strip() or spec.name
        scope = form.values.get("template_scope") or Scope.TEAM
        if form.values.get("then") == "only-save-template":
            report_saved(request, templates.save_template(user, name, spec, scope=scope))
            return redirect("templates")
        if form.values.get("then") != "save-template":
            return _to_page_of(actions.submit(user, spec))
        job = templates.submit_and_save_template(user, spec, name, scope=scope)
    except SpecError as error:
        form.errors = error.errors
        return form_page(request, form)
    messages.success(request, f'Saved the template "{name}".')
    return _to_page_of(job)


def _to_page_of(job: Job) -> HttpResponse:
    return redirect("sweep", job.sweep_id) if job.sweep_id else redirect("job", job.pk)


@require_http_methods(["GET", "POST"])
def edit_template(request: HttpRequest, template_id: int) -> HttpResponse:
    user = signed_in(request)
    template = visible_template(user, template_id)
    templates.check_managed(user, template)
    if request.method == "GET":
        spec = _with_team(user, template.spec, template.team)
        form = JobForm.from_spec(spec, template_name=template.name, template_scope=template.scope)
        return form_page(request, form, template)
    form = JobForm(request.POST)
    name, scope = form.values.get("template_name", ""), form.values.get("template_scope") or template.scope
    try:
        saved = templates.change_template(user, template, name, checked_spec(user, form), scope=scope)
    except SpecError as error:
        form.errors = error.errors
        return form_page(request, form, visible_template(user, template_id))
    report_saved(request, saved)
    return redirect("templates")


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    form, user = JobForm(request.POST), signed_in(request)
    sizes = job_form_compute.sizes(user, form)
    if has_moved := request.POST.get("sizes_of", sizes["cluster"].name) != sizes["cluster"].name:
        posted = request.POST.copy()
        posted["instance"] = job_form_compute.carried_over(posted.get("instance", ""), sizes["offers"])
        form = JobForm(posted)
    context = _preview(user, form) | sizes | {"form": form, "has_moved": has_moved}
    return render(request, "job_form/preview_update.html", context)


def checked_spec(user: User, form: JobForm) -> JobSpec:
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


def _starting_form(request: HttpRequest) -> JobForm:
    """The address is read like flags of `job run`, over a template or a job if it names one."""
    query = request.GET
    given: dict[str, Any] = {
        "team": query.get("team"),
        "instance": query.get("instance"),
        "datasets": [flags.parse_dataset(text) for text in query.getlist("dataset")],
        "workspaces": [flags.parse_workspace(text) for text in query.getlist("workspace")],
        "inputs": [],
    }
    for text in query.getlist("input"):
        try:
            given["inputs"].append(flags.parse_input(text))
        except SpecError as error:
            messages.warning(request, error.errors["inputs"][0])
    spec = flags.override(_starting_spec(request), {key: value for key, value in given.items() if value})
    if "workspace" in query:
        _fit_workspaces(request, spec)
    return JobForm.from_spec(spec)


def _starting_spec(request: HttpRequest) -> dict[str, Any]:
    user = signed_in(request)
    for key, find in (("template", visible_template), ("clone", visible_job), ("sweep", visible_sweep)):
        if key in request.GET:
            if not request.GET[key].isdecimal():
                raise Http404(f"{key} must be a number.")
            source = find(user, int(request.GET[key][:18]))
            spec = (
                _mended(request, source) if isinstance(source, Job) and "fix" in request.GET else source.spec
            )
            return _with_team(user, spec, source.team)
    if name := request.GET.get("built-in", request.GET.get("recipe")):
        if built_in := templates.built_in_templates().get(name):
            return built_in.spec
        raise Http404(f'There is no built-in template "{name}".')
    return {}


def _mended(request: HttpRequest, job: Job) -> dict[str, Any]:
    if not (fix := (explain.of(job) or {}).get("fix")):
        return job.spec
    messages.info(request, f"This is job {job.pk} with one change: {fix['label']}.")
    return {key: value for key, value in (job.spec | fix["changes"]).items() if value is not None}


def _fit_workspaces(request: HttpRequest, spec: dict[str, Any]) -> None:
    """A link names a workspace; how the team may mount it is for the form to know."""
    team = spec.get("team") or preferred_team(request).name
    user = signed_in(request)
    offered = mountable.choices(user, list(Team.objects.writable_by(user).filter(name=team)))["workspaces"]
    for mount in spec["workspaces"]:
        mount["name"] = mount["name"].removeprefix(f"{team}/")
        if (choice := mountable.chosen(offered, mount["name"], team)) and choice.read_only:
            mount["mode"] = "ro"


def _with_team(user: User, spec: dict[str, Any], team: Team | None) -> dict[str, Any]:
    """A job or template stays in its team. Someone who can work in no other need not say so."""
    goes_without_saying = team is None or list(Team.objects.writable_by(user)) == [team]
    return spec if goes_without_saying else spec | {"team": str(team)}


def _preview(user: User, form: JobForm) -> dict[str, Any]:
    draft = JobForm(form.typed)  # a copy, so that the page shows no errors before Launch is pressed
    data, problems = draft.spec_data(), {}
    try:
        data = resolve(user, checked_spec(user, draft)).spec
    except SpecError as error:
        problems = error.errors
    written = {"command": flags.to_command(data), "yaml": documents.dump(data), "problems": problems}
    if data.get("ports") and "ports" not in form.errors:
        cluster = job_form_compute.chosen_cluster(user, form)
        written["network_warning"] = exposure.warning_for(cluster, bool(data.get("image")))
    return written | job_form_compute.outlook(user, data)


def form_page(request: HttpRequest, form: JobForm, template: Template | None = None) -> HttpResponse:
    user = signed_in(request)
    teams = list(Team.objects.writable_by(user))
    preferred = preferred_team(request)
    if not template:  # what a template leaves open stays open
        job_form_compute.preselect(user, form)
        if len(teams) > 1:
            form.preselect(team=preferred.name)
    team = form.values.get("team") or preferred.name
    if team not in map(str, teams):  # such as a clone of a job that the user may only look at
        if request.method == "GET":
            messages.warning(
                request, f'You cannot launch jobs in "{team}", so the form is set to {preferred}.'
            )
        team = form.values["team"] = form.typed["team"] = preferred.name
    offered = mountable.choices(user, teams)
    context = {
        "form": form,
        "editing": template,
        "teams": teams,
        "preferred_team": preferred,
        "any_team": "the one you work in" if template and not template.team else "",
        "mountable": offered,
        "rows": form.rows(offered, team),
        "show_templates": request.GET.get("tab") == "templates" and not template,
        "multi_node": "replicas" in form.values or request.GET.get("tab") == "multi-node",
        "secret_names": sorted({*Secret.objects.visible_to(user).values_list("name", flat=True)}),
    }
    context |= job_form_compute.context(user, form) | listed_templates(request) | _preview(user, form)
    return render(request, "job_form/page.html", context, status=400 if form.errors else 200)
