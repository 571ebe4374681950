"""Saved specs: a user's own, a team's, and those built in."""

from dataclasses import dataclass
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from pydantic import BaseModel

from jobs.accounts import audit
from jobs.accounts.actions import team_to_work_in
from jobs.accounts.models import Team, User
from jobs.runs.actions import submit
from jobs.runs.models import Job, Scope, Template
from jobs.runs.resolution import resolve
from runyard.errors import SpecError
from runyard.spec import JobSpec, fields, template_files
from runyard.spec.validation import validate
from training.catalog import RECIPES

# Faults in these keys are the spec's own. Others name something that may exist by the time it is launched.
_MUST_HOLD = ("recipe", "params")
# Jupyter keeps its token unless the proxy is the only way in. From the root, every mount can be browsed.
_JUPYTER = (
    "jupyter lab --ip=127.0.0.1 --port=8888 --no-browser --allow-root "
    "${RUNYARD_OWN_NETWORK:+--IdentityProvider.token=} "
    '--notebook-dir=/ --FileContentsManager.preferred_dir="${PWD#/}"'
)


class _TemplateName(BaseModel):
    template_name: fields.Title


@dataclass(frozen=True)
class BuiltIn:
    """Reads like a Template, but is made from the catalog on each request, so it is never out of date."""

    name: str
    summary: str
    spec: dict[str, Any]
    scope = Scope.BUILT_IN
    id = team = owner = created_at = updated_at = None


def built_in_templates() -> dict[str, BuiltIn]:
    recipes = [BuiltIn(name, recipe.summary, recipe.template_spec()) for name, recipe in RECIPES.items()]
    return {template.name: template for template in (*recipes, _jupyterlab(), _bert_lab())}


def _jupyterlab() -> BuiltIn:
    spec = {"name": "jupyterlab", "command": _JUPYTER, "ports": [8888]}
    return BuiltIn("jupyterlab", "Notebooks, an editor and terminals in your browser.", spec)


def _bert_lab() -> BuiltIn:
    command = f'scripts="$(python -m training.recipes.bert_lab)" && cd "$scripts" && {_JUPYTER}'
    spec = {"name": "bert-lab", "command": command, "ports": [8888, 6006]}
    return BuiltIn("bert-lab", "JupyterLab with BERT's scripts, in the workspace that you mount.", spec)


@transaction.atomic
def save_template(
    user: User, name: str, spec: JobSpec, *, scope: str = Scope.TEAM, replace: bool = False, origin: str = ""
) -> Template:
    """A team's template goes to the team that its spec names, else to the user's first."""
    template = Template(owner=user)
    _fill(user, template, name, spec, scope)
    if replace and (namesake := _namesake(template)):
        return change_template(user, namesake, name, spec, scope=scope, origin=origin)
    return _store(user, template, "template.create", origin)


@transaction.atomic
def change_template(
    user: User, template: Template, name: str, spec: JobSpec, *, scope: str, origin: str = ""
) -> Template:
    check_managed(user, template)
    if scope != template.scope and template.owner_id != user.pk:
        raise PermissionDenied("Only the template's owner can make it personal.")
    was = Template.objects.get(pk=template.pk)
    _fill(user, template, name, spec, scope)
    if was.team and was.team != template.team:
        audit.record(user, "template.withdraw", was, was.team)
    renamed = f"was {was.name}" if was.name != template.name else ""
    return _store(user, template, "template.update", origin or renamed)


def import_template(
    user: User,
    document: bytes,
    *,
    name: str | None = None,
    team: str | None = None,
    scope: str = Scope.TEAM,
    replace: bool = False,
) -> Template:
    """A team that the file names is dropped: it was one of the place that the file came from."""
    own_name, spec = template_files.read(document)
    spec = _in_team(spec, team if scope == Scope.TEAM else None)
    return save_template(user, name or own_name, spec, scope=scope, replace=replace, origin="imported")


def submit_and_save_template(user: User, spec: JobSpec, name: str, *, scope: str = Scope.TEAM) -> Job:
    return submit(user, spec, along_with=lambda: save_template(user, name, spec, scope=scope))


@transaction.atomic
def delete_template(user: User, template: Template) -> None:
    check_managed(user, template)
    audit.record(user, "template.delete", template, template.team)
    template.delete()


def check_managed(user: User, template: Template) -> None:
    if not template.is_managed_by(user):
        raise PermissionDenied("Only the template's owner or a team admin can change or delete it.")


def obstacles(user: User, template: Template) -> list[str]:
    """What would keep this user from launching the template as it is, such as a missing dataset."""
    try:
        resolve(user, JobSpec.from_dict(template.launch_spec))
    except SpecError as error:
        return str(error).splitlines()
    return []


def _fill(user: User, template: Template, name: str, spec: JobSpec, scope: str) -> None:
    if scope not in (Scope.PERSONAL, Scope.TEAM):
        raise SpecError({"template_scope": "Choose personal or team."})
    team = team_to_work_in(user, spec.team or (template.team.name if template.team else None))
    template.spec = _checked(user, spec, team)
    template.name = validate(_TemplateName, {"template_name": name}).template_name
    template.team = team if scope == Scope.TEAM else None


def _checked(user: User, spec: JobSpec, team: Team) -> dict[str, Any]:
    try:
        checked = resolve(user, _in_team(spec, team.name)).spec
    except SpecError as error:
        if own := {path: texts for path, texts in error.errors.items() if path.split(".")[0] in _MUST_HOLD}:
            raise SpecError(own) from None
        return spec.to_dict()
    return {key: value for key, value in checked.items() if key != "team" or spec.team}


def _in_team(spec: JobSpec, team: str | None) -> JobSpec:
    return JobSpec.from_dict(spec.to_dict() | {"team": team})


def _namesake(template: Template) -> Template | None:
    others = Template.objects.filter(team=template.team, name=template.name).exclude(pk=template.pk)
    return (others if template.team else others.filter(owner=template.owner)).first()


def _store(user: User, template: Template, action: str, detail: str) -> Template:
    if _namesake(template):
        holder = f"The team {template.team} already has" if template.team else "You already have"
        message = f'{holder} a template "{template.name}". Choose another name, or replace that one.'
        raise SpecError({"template_name": message})
    template.save()
    audit.record(user, action, template, template.team, detail)
    return template
