"""A pipeline file or a GLUE file in an editor, with the jobs that it would make beside it."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from jobs.pipelines import actions
from jobs.pipelines.glue import plan as glue
from jobs.pipelines.plan import plan
from runyard.errors import SpecError
from runyard.spec import documents
from webapp.lookups import signed_in, visible_pipeline
from webapp.team_choice import preferred_team

# Both run on a CPU in minutes.
STARTING_FILE = """\
name: train-and-score
steps:
  train:
    recipe: causal-lm
    params:
      model: gpt2-tiny
      max_steps: 100
      checkpoint_every: 50
      keep_checkpoints: 0
  score:
    for_each_checkpoint_of: train    # mounted at /input-checkpoint
    recipe: causal-lm
    params:
      model: /input-checkpoint
      max_steps: 0
      max_eval_samples: 100
  measure:
    after: train                     # mounted at /input/train
    command: du -sh /input/train/model
"""
STARTING_GLUE_FILE = """\
name: tiny-bert
pretrain_hparams:
  model:
    bert:
      use_pretrained: false
      pretrained_model_name: bert-tiny    # or a hub name
  train_dataset:
    streaming_c4:
      remote: python-docs                 # or s3://bucket/c4
      max_seq_len: 64
  optimizers:
    decoupled_adamw: {lr: 1.0e-3, weight_decay: 1.0e-5}
  schedulers:
    linear_decay_with_warmup: {t_warmup: 0.06dur, alpha_f: 0.02}
  max_duration: 200ba
  train_batch_size: 16
  grad_accum: auto
  save_interval: 100ba

finetune_hparams:
  # Without these three, each task trains as long as is usual for it.
  max_duration: 50ba
  max_seq_len: 64
  parameters: {max_eval_samples: 500}
  # For the scheme finetune:
  # finetune_ckpts: [google/bert_uncased_L-2_H-128_A-2]

# GLUE comes from the hub, unless a dataset holds its folders:
# datasets: [{name: glue, mount: /glue}]
# glue_data: /glue
"""


@require_http_methods(["GET", "POST"])
def create(request: HttpRequest, is_glue: bool = False) -> HttpResponse:
    example = STARTING_GLUE_FILE if is_glue else STARTING_FILE
    text, scheme = example, "all" if is_glue else None
    if request.method == "POST":
        text, scheme = request.POST.get("text", ""), request.POST.get("scheme", scheme)
    elif number := request.GET.get("clone"):
        if not number.isdecimal():
            raise Http404("clone must be a number.")
        cloned = visible_pipeline(signed_in(request), int(number[:18]))
        text, scheme = cloned.text, cloned.glue["scheme"] if cloned.glue else None
    context: dict[str, Any] = _outlook(request, text, scheme) | {"text": text, "is_example": text is example}
    context |= {"scheme": scheme, "schemes": glue.SCHEMES if scheme else ()}
    if request.method == "GET":
        return render(request, "pipelines/editor.html", context)
    if "plan" in context:
        try:
            return redirect("pipeline", actions.start(signed_in(request), context["plan"]).pk)
        except SpecError as error:
            context["problems"] = error.errors
    return render(request, "pipelines/editor.html", context | {"refused": True}, status=400)


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    context = _outlook(request, request.POST.get("text", ""), request.POST.get("scheme"))
    return render(request, "pipelines/outlook.html", context)


def _outlook(request: HttpRequest, text: str, scheme: str | None) -> dict[str, Any]:
    user, team = signed_in(request), preferred_team(request).name
    try:
        planned = glue.plan(user, text, scheme, team) if scheme else plan(user, text, team)
    except SpecError as error:
        return {"problems": error.errors}
    return {
        "plan": planned,
        "planned": [(step, planned.resolutions[step.name].instance) for step in planned.steps],
        "steps_yaml": documents.dump(planned.step_keys),
    }
