"""Pretrain: a pretraining file in an editor, with what it would make beside it."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from jobs.runs import actions
from jobs.runs.pretraining.plan import plan
from runyard.errors import SpecError
from runyard.spec import JobSpec, documents
from runyard.spec.pretraining import as_file
from training.catalog.presets import PRESETS
from webapp.lookups import signed_in, visible_job
from webapp.team_choice import preferred_team

# It runs on one CPU and downloads nothing.
STARTING_FILE = """\
model: llama-tiny
train_data:
  - python-docs           # or s3://bucket/folder
save_folder: /results/saved
training_duration: 600000tok
eval:
  data_path: python-docs
  prompts:
    - The statement
# tokenizer:
#   name: openai-community/gpt2
# compute:
#   gpus: 8
# parameters:
#   batch_size: 32
"""


@require_http_methods(["GET", "POST"])
def create(request: HttpRequest) -> HttpResponse:
    if request.method == "GET":
        return editor(request, _starting_text(request))
    context = _context(request, request.POST.get("text", ""))
    if "plan" in context:
        try:
            job = actions.submit(signed_in(request), JobSpec.from_dict(context["plan"].spec))
        except SpecError as error:
            context["problems"] = error.errors
        else:
            for warning in context["plan"].warnings:
                messages.warning(request, warning)
            return redirect("job", job.pk)
    return render(request, "pretraining/page.html", context | {"refused": True}, status=400)


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    return render(request, "pretraining/outlook.html", _outlook(request, request.POST.get("text", "")))


def editor(request: HttpRequest, text: str) -> HttpResponse:
    return render(request, "pretraining/page.html", _context(request, text))


def _context(request: HttpRequest, text: str) -> dict[str, Any]:
    return _outlook(request, text) | {
        "text": text,
        "is_example": text is STARTING_FILE,
        "presets": _presets(),
    }


def _starting_text(request: HttpRequest) -> str:
    if not (number := request.GET.get("job")):
        return STARTING_FILE
    if not number.isdecimal():
        raise Http404("job must be a number.")
    job = visible_job(signed_in(request), int(number[:18]))
    return documents.dump(as_file(job.spec | {"team": job.team.name}))


def _outlook(request: HttpRequest, text: str) -> dict[str, Any]:
    team = preferred_team(request)
    try:
        planned = plan(signed_in(request), text, team.name)
    except SpecError as error:
        return {"problems": error.errors}
    return {"plan": planned, "spec_yaml": documents.dump(planned.spec)}


def _presets() -> list[dict[str, Any]]:
    return [
        {"name": name, "preset": preset, "parameters": preset.size.parameters(preset.vocabulary)}
        for name, preset in PRESETS.items()
    ]
