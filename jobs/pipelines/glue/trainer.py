"""The settings of Composer's trainer as a job's parameters and variables."""

from dataclasses import dataclass, field
from typing import Any

from jobs.pipelines.glue.keys import Keys
from runyard.errors import SpecError

_OPTIMIZERS = ("decoupled_adamw", "adamw", "lamb")
# A decoupled decay is on another scale: its 1e-5 would be next to none.
_UNDECOUPLED_DEFAULTS = {"weight_decay": 0.01, "beta2": 0.999}
_SCHEDULES = {
    **dict.fromkeys(["linear_decay_with_warmup", "linear_decay"], "linear"),
    **dict.fromkeys(["cosine_decay_with_warmup", "cosine_decay"], "cosine"),
    **dict.fromkeys(["constant_with_warmup", "constant"], "constant"),
}
_PRECISIONS = {"amp": "auto", "amp_fp16": "fp16", "amp_bf16": "bf16"}
_RENAMED = {
    "max_duration": "training_duration",
    "train_batch_size": "batch_size",
    "eval_interval": "eval_every",
    "max_seq_len": "max_length",
    "seed": "seed",
}


@dataclass
class Settings:
    params: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """The file's key for each parameter, to blame."""
    accumulation: int | None = None

    def copy(self) -> "Settings":
        return Settings(dict(self.params), dict(self.env), dict(self.sources), self.accumulation)

    def put(self, param: str, value: Any, source: str) -> None:
        self.params[param], self.sources[param] = value, source
        # A run has one length, so the later of the two ways to give it wins.
        if other := {"max_steps": "training_duration", "training_duration": "max_steps"}.get(param):
            self.params.pop(other, None)

    def take(self, param: str, keys: Keys, name: str) -> None:
        if name in keys:
            self.put(param, keys.value(name), keys.at(name))

    def final_params(self, usual_batch_size: int, processes: int) -> dict[str, Any]:
        batch_size = self.params.get("batch_size", usual_batch_size)
        if not self.accumulation or not isinstance(batch_size, int):
            return self.params
        return {"micro_batch_size": max(1, -(-batch_size // (processes * self.accumulation)))} | self.params


def read_trainer(keys: Keys, settings: Settings) -> None:
    for name, param in _RENAMED.items():
        settings.take(param, keys, name)
    if "optimizers" in keys:
        _read_optimizer(keys, settings)
    if "schedulers" in keys:
        kind, own = keys.choice("schedulers", _SCHEDULES)
        settings.put("schedule", _SCHEDULES[kind], own.path)
        settings.put("warmup_steps", own.value("t_warmup", 0), own.at("t_warmup"))
        settings.take("final_rate_share", own, "alpha_f")
        own.accept("alpha_i", 1)
        own.accept("t_max", "1dur", "1.0dur")
    if precision := keys.text("precision"):
        settings.put("precision", _PRECISIONS.get(precision.lower(), precision.lower()), keys.at("precision"))
    if (norm := keys.value("grad_clip_norm")) is not None:
        settings.put(
            "max_grad_norm", norm if isinstance(norm, str) else max(0, norm), keys.at("grad_clip_norm")
        )
    if (passes := keys.value("grad_accum")) is not None:
        if passes != "auto" and (type(passes) is not int or passes < 1):
            raise SpecError({keys.at("grad_accum"): "Give auto, or a whole number of passes."})
        settings.accumulation = None if passes == "auto" else passes
    if "wandb" in list(loggers := keys.section("loggers")):
        _read_wandb(loggers.section("wandb"), settings)
    for name in (direct := keys.section("parameters")):
        settings.take(name, direct, name)


def read_object_store(keys: Keys, name: str, settings: Settings) -> str:
    """Its URL."""
    _, store = keys.choice(name, ["s3"])
    if not (bucket := store.text("bucket")):
        raise SpecError({store.at("bucket"): "This is required."})
    for key, variable in [("endpoint_url", "AWS_ENDPOINT_URL"), ("region_name", "AWS_DEFAULT_REGION")]:
        if value := store.text(key):
            settings.env[variable] = value
    return f"s3://{bucket}/{(store.text('prefix') or '').strip('/')}".rstrip("/")


def _read_optimizer(keys: Keys, settings: Settings) -> None:
    kind, own = keys.choice("optimizers", _OPTIMIZERS)
    if kind != settings.params.get("optimizer", "decoupled_adamw"):
        for param in _UNDECOUPLED_DEFAULTS:
            settings.params.pop(param, None)
        settings.params |= {} if kind == "decoupled_adamw" else _UNDECOUPLED_DEFAULTS
    settings.put("optimizer", kind, own.path)
    for name, param in [("lr", "learning_rate"), ("eps", "epsilon"), ("weight_decay", "weight_decay")]:
        settings.take(param, own, name)
    if betas := own.values("betas"):
        if len(betas) != 2:
            raise SpecError({own.at("betas"): "Give two numbers, as in [0.9, 0.98]."})
        for param, beta in zip(("beta1", "beta2"), betas, strict=True):
            settings.put(param, beta, own.at("betas"))


def _read_wandb(keys: Keys, settings: Settings) -> None:
    settings.env["WANDB_PROJECT"] = keys.text("project") or "runyard"
    variables = {"WANDB_ENTITY": keys.text("entity"), "WANDB_RUN_GROUP": keys.text("group")}
    variables["WANDB_TAGS"] = ",".join(map(str, keys.values("tags")))
    settings.env |= {name: value for name, value in variables.items() if value}
