"""Create Job, filled in from another platform's command or file."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.http import require_http_methods

from jobs.accounts.models import Team
from jobs.runs.importing import import_spec
from runyard.errors import SpecError
from runyard.spec.importing.recognition import PretrainingFile
from webapp.forms.job import JobForm
from webapp.lookups import signed_in
from webapp.team_choice import preferred_team
from webapp.views import pretraining
from webapp.views.job_form import form_page


class ImportedForm(JobForm):
    pasted = ""
    is_imported = False
    import_errors: Sequence[str] = ()
    import_warnings: Sequence[str] = ()


@require_http_methods(["GET", "POST"])
def paste(request: HttpRequest) -> HttpResponse:
    if request.method == "GET":  # the address that the answer leaves in the browser
        return redirect("job-create")
    user, text = signed_in(request), request.POST.get("text", "")
    team = preferred_team(request).name
    try:
        imported = import_spec(user, text, team if Team.objects.writable_by(user).count() > 1 else None)
        form = _filled(imported.spec)
        form.is_imported, form.import_warnings = True, imported.warnings
    except PretrainingFile as file:
        request.path = reverse("pretrain")
        return pretraining.editor(request, file.text)
    except SpecError as error:
        form = ImportedForm(request.POST) if "run" in request.POST else ImportedForm.from_spec({})
        form.import_errors = [message for messages in error.errors.values() for message in messages]
    form.pasted = text
    request.path = reverse("job-create")  # the page's form and tabs lead to the path that it is shown for
    response = form_page(request, form)
    response.status_code = 400 if form.import_errors else 200
    return response


def _filled(spec: dict[str, Any]) -> ImportedForm:
    if isinstance(replicas := spec.get("replicas"), str):  # a variable, which still means several
        return ImportedForm.from_spec(spec | {"replicas": 2}, replicas=replicas)
    return ImportedForm.from_spec(spec)


urlpatterns = [path("jobs/new/import/", paste, name="job-import")]
