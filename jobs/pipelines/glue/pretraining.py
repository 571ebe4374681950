"""`pretrain_hparams` as the parameters of the `masked-lm` recipe."""

import json
from typing import Any

from jobs.pipelines.glue.keys import Keys
from jobs.pipelines.glue.trainer import Settings, read_object_store, read_trainer
from runyard.errors import SpecError
from training.catalog.durations import Timing, parse_share
from training.catalog.locations import split_location
from training.catalog.masked_lm import DEFAULT_DURATION, MaskedLMParams

STEP = "pretrain"
_COMPOSERS_DEFAULTS = {
    "optimizer": "decoupled_adamw",
    "learning_rate": 1e-3,
    "weight_decay": 1e-5,
    "beta1": 0.9,
    "beta2": 0.95,
    "epsilon": 1e-8,
    "max_grad_norm": 0,
    "schedule": "constant",
    "warmup_steps": 0,
    "checkpoint_every": "1ep",
    "max_eval_samples": 0,
    "save_name": "{run_name}/checkpoints/ep{epoch}-ba{batch}-rank{rank}",
}
_LOCATION_KEYS = ("remote", "datadir", "path", "local")


def read_pretraining(keys: Keys, warnings: list[str]) -> tuple[Settings, int | None]:
    """With how many checkpoints the results keep, if not all."""
    settings = Settings(dict(_COMPOSERS_DEFAULTS))
    _, model = keys.choice("model", ["bert"])
    if "pretrained_model_name" not in model:
        raise SpecError({model.at("pretrained_model_name"): "Name a hub model, a folder, or a preset."})
    settings.take("model", model, "pretrained_model_name")
    settings.take("tokenizer", model, "tokenizer_name")
    if (continues := model.value("use_pretrained", False)) not in (True, False):
        raise SpecError({model.at("use_pretrained"): "Give true or false."})
    settings.params["from_scratch"] = not continues
    if shape := {name: model.section("model_config").value(name) for name in model.section("model_config")}:
        settings.put("shape", json.dumps(shape), model.at("model_config"))
    _read_training_data(_dataset(keys, "train_dataset"), settings)
    _read_evaluation(keys, settings)
    keep = _read_saving(keys, settings, warnings)
    read_trainer(keys, settings)
    if not settings.params.keys() & {"training_duration", "max_steps"}:
        raise SpecError({keys.at("max_duration"): "Say how long to train, as in 275184000sp or 5000ba."})
    return settings, keep


def count_checkpoints(resolved: dict[str, Any]) -> int | None:
    """None where it depends on the size of the data."""
    params = MaskedLMParams(**resolved)
    duration, every = params.duration(DEFAULT_DURATION), params.checkpoint_every
    if params.phase2_steps:
        return None
    if not every:
        return 1
    is_share = isinstance(every, str) and parse_share(every) is not None
    if not is_share and (duration.unit == "ep") != str(every).endswith("ep"):
        return None
    # Epochs cancel out, so any size will do.
    timing = Timing(params.batch_size, params.max_length, lambda: 10**6 * params.batch_size, duration)
    return -(-timing.steps // (timing.interval(every) or timing.steps))


def _dataset(keys: Keys, name: str) -> Keys:
    section = keys.section(name)
    if len(kinds := list(section)) != 1:
        raise SpecError({section.path: "Give one dataset, as in streaming_c4: {remote: s3://bucket/c4}."})
    return section.section(kinds[0])


def _read_location(dataset: Keys, settings: Settings, param: str) -> None:
    if not (key := next((key for key in _LOCATION_KEYS if key in dataset), None)):
        raise SpecError({dataset.at("remote"): "Give the data's path or store URL."})
    places = [str(place) for place in dataset.values(key)]
    settings.put(param, places[0] if len(places) == 1 else json.dumps(places), dataset.at(key))


def _read_training_data(dataset: Keys, settings: Settings) -> None:
    _read_location(dataset, settings, "train_data")
    renamed = {"split": "train_split", "max_seq_len": "max_length", "mlm_probability": "mask_probability"}
    for name, param in (renamed | {"group_method": "group_method"}).items():
        settings.take(param, dataset, name)
    if "tokenizer" not in settings.params:
        settings.take("tokenizer", dataset, "tokenizer_name")
    if dataset.value("mlm", True) is not True:
        raise SpecError({dataset.at("mlm"): "BERT is pretrained on masked tokens, so this must be true."})
    dataset.accept("tokenizer_name", settings.params.get("tokenizer"))
    dataset.accept("shuffle", True)


def _read_evaluation(keys: Keys, settings: Settings) -> None:
    if "evaluators" in keys:
        evaluators = keys.section("evaluators")
        evaluator = evaluators if "eval_dataset" in evaluators else evaluators.section("evaluator")
        dataset = _dataset(evaluator, "eval_dataset")
        if unknown := set(evaluator.values("metric_names")) - {"LanguageCrossEntropy", "MaskedAccuracy"}:
            fault = f"There is no {unknown.pop()}. The metrics are LanguageCrossEntropy and MaskedAccuracy."
            raise SpecError({evaluator.at("metric_names"): fault})
    elif "val_dataset" in keys:
        dataset = _dataset(keys, "val_dataset")
    else:
        del settings.params["max_eval_samples"]
        return
    _read_location(dataset, settings, "eval_data")
    settings.take("eval_split", dataset, "split")
    same = {"tokenizer_name": "tokenizer", "max_seq_len": "max_length", "mlm_probability": "mask_probability"}
    for name, param in (same | {"group_method": "group_method"}).items():
        dataset.accept(name, settings.params.get(param, MaskedLMParams.model_fields[param].default))
    dataset.accept("mlm", True)
    dataset.accept("shuffle", False)


def _read_saving(keys: Keys, settings: Settings, warnings: list[str]) -> int | None:
    for name in ("checkpoint_save_interval", "save_interval"):
        settings.take("checkpoint_every", keys, name)
    folder_key = "checkpoint_save_path" if "checkpoint_save_path" in keys else "save_folder"
    folder, loggers = keys.text(folder_key), keys.section("loggers")
    if "object_store" in loggers:
        store = loggers.section("object_store")
        settings.put("save_folder", read_object_store(store, "object_store_hparams", settings), store.path)
    elif folder and (folder.startswith("/") or split_location(folder)[0]):
        settings.put("save_folder", folder, keys.at(folder_key))
    if folder and settings.params.get("save_folder") != folder:
        warnings.append(
            f"{keys.at(folder_key)} has no effect: local copies are in the job's results, as checkpoint-N."
        )
    if is_sent := "save_folder" in settings.params:
        settings.take("save_name", keys, "save_artifact_name")
        settings.take("run_name", keys, "run_name")
        settings.take("save_overwrite", keys, "save_overwrite")
    else:
        del settings.params["save_name"]
    keep = keys.value(keep_key := "save_num_checkpoints_to_keep", -1)
    if type(keep) is not int or keep < -1:
        raise SpecError({keys.at(keep_key): "Give a whole number, or -1 to keep all."})
    if keep >= 0 and not is_sent:
        warnings.append(
            f"{keys.at(keep_key)} has no effect: with no object store, the results hold the only copy."
        )
    return keep if is_sent and keep >= 0 else None
