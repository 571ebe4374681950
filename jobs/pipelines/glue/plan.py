"""All that a GLUE file means on this server. Nothing is launched."""

import re
from dataclasses import replace
from typing import Any

from jobs.accounts.models import User
from jobs.pipelines.glue import checks, compute, pretraining
from jobs.pipelines.glue.fine_tuning import FineTune, GivenCheckpoint, read_checkpoints, read_fine_tunes
from jobs.pipelines.glue.keys import Keys
from jobs.pipelines.glue.trainer import Settings
from jobs.pipelines.plan import Plan, plan_steps
from runyard.errors import SpecError
from runyard.spec import documents
from runyard.spec.pipeline import CHECKPOINT_MOUNT, MAX_STEPS, read_pipeline
from runyard.spec.pretraining import SPEC_KEYS
from training.catalog.glue import HUB_DATASET, TASKS
from training.catalog.masked_lm import MaskedLMParams

SCHEMES = ("pretrain", "finetune", "all")
# The tutorial writes this for keys that it leaves out.
_ELLIPSIS = re.compile(r"^ +\.\.\. *(?=\r?$)", re.MULTILINE)
_WHY_UNREAD = {
    "finetune_hparams.finetune_ckpts": "Only the scheme finetune reads it.",
    "finetune_hparams.save_folder": "With parameters.save_model, each job keeps its model in its results.",
}


def plan(user: User, text: str, scheme: str, team: str | None = None) -> Plan:
    """Raises SpecError, by the file's keys. `team` counts if the file names none."""
    if scheme not in SCHEMES:
        raise SpecError({"scheme": f"Choose from: {', '.join(SCHEMES)}."})
    file = Keys(documents.load(_ELLIPSIS.sub("", text)))
    draft = _Draft(user, file)
    document = {"name": file.raw("name") or "glue", "team": file.raw("team") or team, "steps": draft.steps}
    place = draft.add_pretraining(prunes_itself=scheme == "pretrain") if scheme != "finetune" else None
    if scheme != "pretrain":
        draft.add_fine_tunes(place)
    try:
        planned = plan_steps(user, text, read_pipeline(document))
    except SpecError as error:
        raise draft.blamed(error) from None
    checks.check_reachable(planned, draft.given)
    warnings = list(dict.fromkeys([*draft.warnings, *checks.warnings_of(planned)]))
    for path, advice in file.unread():
        warnings.append(f"{path} has no effect here. {_WHY_UNREAD.get(path, advice)}".strip())
    count = None
    if scheme == "all":
        count = pretraining.count_checkpoints(planned.resolutions[pretraining.STEP].resolved["params"])
    glue: dict[str, Any] = {"scheme": scheme, "tasks": draft.tasks, "keep": draft.keep, "checkpoints": count}
    glue["steps"] = {each.name: each.step for each in draft.given}
    return replace(planned, checkpoints=count, glue=glue, warnings=warnings)


class _Draft:
    """The steps of a pipeline file."""

    def __init__(self, user: User, file: Keys) -> None:
        self._user, self._file = user, file
        self._shared = {
            key: file.raw(key) for key in SPEC_KEYS if key in file and key not in ("name", "team")
        }
        self._sources: dict[str, dict[str, str]] = {}
        self.steps: dict[str, dict[str, Any]] = {}
        self.tasks: dict[str, str] = {}
        self.given: list[GivenCheckpoint] = []
        self.keep: int | None = None
        self.warnings: list[str] = []

    def add_pretraining(self, prunes_itself: bool) -> compute.Place:
        if "pretrain_hparams" not in self._file:
            raise SpecError({"pretrain_hparams": "This is required, unless the scheme is finetune."})
        settings, keep = pretraining.read_pretraining(self._file.section("pretrain_hparams"), self.warnings)
        self._warn_if_given(settings, "keep_checkpoints", "Use save_num_checkpoints_to_keep.")
        # Fine-tunes may be retried, so with them it is the pipeline that knows what is still needed.
        settings.params["keep_checkpoints"] = max(1, keep) if prunes_itself and keep is not None else 0
        self.keep = keep
        place = compute.for_pretraining(self._user, self._file)
        usual = MaskedLMParams.model_fields["batch_size"].default
        self._add(pretraining.STEP, "masked-lm", settings, usual, place)
        return place

    def add_fine_tunes(self, pretrained_on: compute.Place | None) -> None:
        keys, common = self._file.section("finetune_hparams"), Settings({"train_data": HUB_DATASET})
        for holder in (self._file, keys):
            common.take("train_data", holder, "glue_data")
        fine_tunes = read_fine_tunes(keys, common, self.warnings)
        has_own = pretrained_on or "compute" in keys
        place = compute.for_fine_tuning(self._user, keys if has_own else self._file, pretrained_on)
        if pretrained_on:
            start = Settings({"model": CHECKPOINT_MOUNT})
            self._add_scoring(fine_tunes, "", start, place, for_each_checkpoint_of=pretraining.STEP)
            return
        self.given = read_checkpoints(keys)
        if len(self.given) * len(fine_tunes) > MAX_STEPS:
            raise SpecError({keys.at("finetune_ckpts"): f"That makes over {MAX_STEPS} jobs. Take fewer."})
        for number, checkpoint in enumerate(self.given, 1):
            start = Settings(env=checkpoint.env)
            start.put("model", checkpoint.location, keys.at("finetune_ckpts"))
            if "model" in keys:
                _, model = keys.choice("model", ["bert"])
                start.take("config", model, "pretrained_model_name")
                start.take("tokenizer", model, "tokenizer_name")
            suffix = f"-{number}" if self.given[1:] else ""
            self._add_scoring(fine_tunes, suffix, start, place, group=checkpoint.name)

    def blamed(self, error: SpecError) -> SpecError:
        """The same faults, each once, under the keys that the user wrote."""
        errors: dict[str, list[str]] = {}
        for path, texts in error.errors.items():
            if match := re.fullmatch(r"steps\.([^.]+)\.(.*)", path):
                path = self._sources[match[1]].get(match[2], match[2])
            errors.setdefault(path, texts)
        return SpecError(errors)

    def _add_scoring(
        self, fine_tunes: list[FineTune], suffix: str, start: Settings, place: compute.Place, **link: str
    ) -> None:
        for each in fine_tunes:
            settings, own_link = each.settings.copy(), dict(link)
            self._warn_if_given(settings, "model", "The checkpoint decides it.")
            self._warn_if_given(settings, "task", "Use tasks.")
            if each.after:
                own_link.pop("for_each_checkpoint_of", None)
                own_link["after"] = each.after + suffix
                settings.params["model"] = f"/input/{each.after}{suffix}/model"
            else:
                settings.params |= start.params
                settings.sources |= start.sources
                settings.env |= start.env
            is_needed = any(other.after == each.name for other in fine_tunes)
            settings.params["save_model"] = is_needed or settings.params.get("save_model", False)
            settings.params["task"] = self.tasks[each.name + suffix] = each.task
            self._add(each.name + suffix, "glue", settings, TASKS[each.task].batch_size, place, **own_link)

    def _warn_if_given(self, settings: Settings, param: str, advice: str) -> None:
        if key := settings.sources.get(param):
            self.warnings.append(f"{key} has no effect here. {advice}")

    def _add(
        self, name: str, recipe: str, settings: Settings, batch_size: int, place: compute.Place, **link: str
    ) -> None:
        step = {"recipe": recipe, "preempt": "resumable"} | self._shared | place.keys | link
        if settings.env and isinstance(own := step.get("env", {}), dict):
            step["env"] = own | settings.env
        self.steps[name] = step | {"params": settings.final_params(batch_size, place.processes)}
        self._sources[name] = {f"params.{param}": key for param, key in settings.sources.items()}
        self._sources[name] |= {key: f"{place.source}.{key}" for key in place.keys}
