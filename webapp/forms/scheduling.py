"""The form's boxes for replicas, the queue, sweeps, notices and the watch."""

from collections.abc import Mapping
from typing import Any

from runyard.spec import Watch
from runyard.spec.flags import choices_text, parse_choices
from webapp.forms.rows import number

KEYS = ("replicas", "run_on", "priority", "preempt", "retries", "sweep", "notify", "watch")
# Left out of the spec, so that it stays short.
_DEFAULTS = {"run_on": "all", "priority": "normal", "preempt": "runonce", "method": "grid", "when": "finish"}
_SWEEP_BOXES = ("method", "count", "seed", "concurrency")


def typed_from(spec: Mapping[str, Any]) -> dict[str, list[str]]:
    sweep, notify = spec.get("sweep") or {}, spec.get("notify") or {}
    lines = [f"{name}={choices_text(choices)}" for name, choices in sweep.get("values", {}).items()]
    typed = {key: spec.get(key) for key in ("priority", "preempt", "retries")}
    if spec.get("replicas", 1) > 1 or spec.get("run_on") == "first":
        typed |= {
            "replicas": spec.get("replicas", 1),
            "run_on": spec.get("run_on"),
            "total_runtime": spec.get("max_runtime"),
        }
    typed |= {f"sweep_{key}": sweep.get(key) for key in _SWEEP_BOXES} | {"sweep_values": "\n".join(lines)}
    typed |= {f"notify_{key}": value or None for key, value in notify.items()}
    typed |= {f"watch_{key}": value for key, value in (spec.get("watch") or {}).items()}
    return {name: [str(value)] for name, value in typed.items() if value is not None}


def spec_data(values: Mapping[str, str], errors: dict[str, list[str]]) -> dict[str, Any]:
    """Adds to `errors` what the spec could not notice."""

    def given(prefix: str, *keys: str) -> dict[str, Any]:
        texts = {key: values.get(prefix + key, "").strip() for key in keys}
        return {key: number(text) for key, text in texts.items() if text not in ("", _DEFAULTS.get(key))}

    data = given("", "replicas", "run_on", "priority", "preempt", "retries")
    if "replicas" in values:  # the Multi-node tab, which has the time limit under NGC's name
        data["max_runtime"] = values.get("total_runtime", values.get("max_runtime", "")).strip()
    lines = [line.partition("=") for line in values.get("sweep_values", "").split("\n") if line.strip()]
    if lines:
        choices = {name.strip(): parse_choices(text) for name, _, text in lines}
        if len(choices) < len(lines):
            errors["sweep"] = ["Give each name one line, with all its values."]
        data["sweep"] = given("sweep_", *_SWEEP_BOXES) | {"values": choices}
    receivers: dict[str, Any] = {
        "email": bool(values.get("notify_email")),
        "webhook": values.get("notify_webhook", "").strip(),
    }
    if receivers := {key: value for key, value in receivers.items() if value}:
        data["notify"] = given("notify_", "when") | receivers
    if watch := given("watch_", *Watch.model_fields):
        data["watch"] = watch
    return data
