"""NGC's job JSON, as the flags that say the same."""

from typing import Any

from runyard.spec.importing import ngc
from runyard.spec.importing.draft import Draft, listed
from runyard.spec.importing.keys import Keys
from runyard.spec.importing.options import Options

_FLAGS = {
    "name": "--name",
    "dockerImageName": "--image",
    "dockerImage": "--image",
    "command": "--commandline",
    "entryPoint": "--entrypoint",
    "aceName": "--ace",
    "aceInstance": "--instance",
    "resultContainerMountPoint": "--result",
    "replicaCount": "--replicas",
    "arrayType": "--array-type",
    "jobPriority": "--priority",
}
_TELLTALES = {"dockerImageName", "dockerImage", "aceInstance", "resultContainerMountPoint", "jobDefinition"}


def is_job(data: Any) -> bool:
    return isinstance(data, dict) and bool(_unwrapped(data).keys() & _TELLTALES)


def from_data(data: dict[str, Any], draft: Draft) -> None:
    job = _unwrapped(data)
    if isinstance(job.get("jobDefinition"), dict):  # `info` has it amid the record of the run
        record = {key: value for key, value in job.items() if key != "jobDefinition"}
        job = {key: record.pop(key) for key in _FLAGS if key in record} | job["jobDefinition"]
        if record:
            draft.warn(f"Left out the record of the earlier run: {listed(key[:60] for key in record)}.")
    keys, options = Keys(job), Options(draft)

    def add(flag: str, *parts: str) -> None:
        if parts[0]:
            options.add(flag, ":".join(part.strip() for part in parts if part))

    for key, flag in _FLAGS.items():
        add(flag, keys.text(key))
    if keys.is_set("useImageEntryPoint"):
        options.add("--use-image-entrypoint", None)
    policy = keys.section("runPolicy")
    add("--preempt", policy.text("preemptClass"))
    add("--total-runtime", policy.text("totalRuntimeSeconds"))
    for flag, key in (("--datasetid", "datasetMounts"), ("--workspace", "workspaceMounts")):
        for mount in keys.sections(key):
            if name := mount.text("name", "id"):
                mode = mount.text("mountMode") if flag == "--workspace" else ""
                add(flag, name, mount.text("containerMountPoint"), mode)
    for port in keys.texts("publishedContainerPorts"):
        add("--port", port)
    for mapping in keys.sections("portMappings"):
        port, protocol = mapping.text("containerPort"), mapping.text("protocol")
        add("--port", port if protocol.upper() in ("", "HTTPS") else f"{port}/{protocol}")
    for label in keys.texts("userLabels"):
        add("--label", label)
    for variable in keys.sections("envs"):
        if name := variable.text("name"):
            draft.put("env", name, variable.text("value"))
    for secret in keys.sections("userSecretsSpec"):
        name, chosen = secret.text("name"), secret.sections("keysSpec")
        if secret.is_set("allKeys") or not chosen:
            add("--secret", name)
        for each in chosen:
            add("--secret", name, each.text("keyName"), each.text("envName"))
    ngc.from_options(options, draft)
    keys.report_rest(draft, {"jobOrder": "Only the priority orders the queue."})


def _unwrapped(data: dict[str, Any]) -> dict[str, Any]:
    """The API answers with the job beside the request's status."""
    return data["job"] if isinstance(data.get("job"), dict) else data
