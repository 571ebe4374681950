from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from jobs.accounts.models import managed_by
from jobs.runs.models import Template
from jobs.runs.templates import delete_template
from webapp.lookups import signed_in, visible_template


@require_safe
def template_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    templates = Template.objects.visible_to(user).select_related("owner", "team")
    context = {
        "templates": templates,
        "managed": set(templates.filter(managed_by(user)).values_list("pk", flat=True)),
    }
    return render(request, "templates/list.html", context)


@require_POST
def delete(request: HttpRequest, template_id: int) -> HttpResponse:
    user = signed_in(request)
    template = visible_template(user, template_id)
    delete_template(user, template)
    messages.success(request, f'Deleted the template "{template.name}".')
    return redirect("templates")
