"""`ngc batch run`, also spelled `ngc base-command job run`."""

import re
import shlex
from collections import Counter

from runyard.spec.importing.draft import Draft, quoted, whole
from runyard.spec.importing.options import Options
from runyard.spec.importing.shell import BLANK

_SHORT = {
    "-n": "--name",
    "-i": "--image",
    "-c": "--commandline",
    "-in": "--instance",
    "-d": "--description",
    "-f": "--file",
    "-p": "--port",
    "-w": "--workspace",
}
_SWITCHES = ("--use-image-entrypoint", "--coscheduling", "--lock-label", "--waitrun", "--waitend", "--debug")
_ADVICE = {
    "--file": "No file is opened. Import its JSON.",
    "--clone": "Import what `ngc batch get-json` prints for that job.",
    "--waitrun": "Launch with `runyard job run --follow`.",
    "--waitend": "Launch with `runyard job run --wait`.",
    "--order": "Only the priority orders the queue.",
    "--org": "Runyard has only teams.",
}
# Machine, GPU memory, GPU count and variant, as in dgxa100.80g.8.norm.
_INSTANCE = re.compile(r"(?:dgx|ovx)(?P<model>[a-z0-9]+)\.(?P<memory>[0-9]+)g\.(?P<count>[0-9]{1,2})\..+")
# A colon inside ${NAME:-default} or $(...) parts nothing.
_COLON = re.compile(r":(?![^{}()]{0,200}[})])")


def from_words(words: list[str], draft: Draft) -> None:
    options = Options(draft)
    options.read(words, _SHORT, _SWITCHES)
    del options.positional[: 2 if options.positional[:1] == ["batch"] else 3]
    from_options(options, draft)


def from_options(options: Options, draft: Draft) -> None:
    draft.set(
        name=options.one("--name"),
        cluster=options.one("--ace"),
        results=options.one("--result"),
        priority=_lower(options.one("--priority")),
        preempt=_lower(options.one("--preempt")),
        labels=list(dict.fromkeys(options.all("--label"))),
    )
    if (team := options.one("--team")) != "no-team":
        draft.set(team=team)
    if (limit := _lower(options.one("--total-runtime"))).strip("0dhms"):  # 0s is how NGC says no limit
        draft.set(max_runtime=whole(limit))
    _image(options.one("--image"), draft)
    _instance(options.one("--instance"), draft)
    _command(options, draft)
    _replicas(options, draft)
    _mounts(options, draft)
    _ports(options, draft)
    _variables(options, draft)
    options.report_rest(_ADVICE)


def _lower(text: str) -> str:
    return text if BLANK.search(text) else text.lower()


def _image(name: str, draft: Draft) -> None:
    draft.set(image=name)
    host, slash, _ = name.partition("/")
    if slash and not re.search("[.:$<]", host):
        draft.warn(f"NGC took the image {quoted(name)} from its own registry. Put that host before it.")


def _instance(name: str, draft: Draft) -> None:
    draft.instance = name
    if match := _INSTANCE.fullmatch(name):
        model = "V100" if match["model"] in ("1v", "2", "2v") else match["model"].upper()
        draft.set_gpus(int(match["count"]), f"{model}-{match['memory']}GB")
    elif match := re.fullmatch("ngcv([0-9]{1,2})", name):
        draft.set_gpus(int(match[1]))


def _command(options: Options, draft: Draft) -> None:
    line = options.one("--commandline")
    if options.has("--shell"):
        line = line or "sleep infinity"
        draft.warn("--shell opens nothing here. Once the job runs, use `runyard job exec ID -- bash`.")
    entrypoint = options.one("--entrypoint")
    if options.has("--use-image-entrypoint") and not entrypoint:
        try:
            draft.set(args=shlex.split(line))
        except ValueError as error:
            draft.leave_out(line, f"It cannot be split into the entrypoint's arguments: {error}.")
    else:
        draft.set(command=f"{entrypoint} {line}".strip())
    if "launcher-svc-" in line:
        draft.warn("No host is named launcher-svc-ID here. Use $NGC_MASTER_ADDR, which is set for you.")


def _replicas(options: Options, draft: Draft) -> None:
    replicas = whole(options.one("--replicas"))
    options.has("--coscheduling")  # replicas always start together
    if (kind := options.one("--array-type")).upper() not in ("", "PYTORCH"):
        draft.leave_out(f"--array-type {kind}", "Replicas get PyTorch's variables, and no MPI.")
    if replicas in ("", 0, 1):
        return
    draft.set(replicas=replicas, run_on="first")
    if "bcprun" not in draft.spec.get("command", ""):
        draft.warn(
            "The command starts on the first replica only. "
            "Reach the others with bcprun or fanout, or set run_on to all."
        )


def _mounts(options: Options, draft: Draft) -> None:
    datasets, workspaces = [], []
    for text in options.all("--datasetid"):
        name, *place = _COLON.split(text, maxsplit=1)
        if place == ["no-mount"]:
            draft.leave_out(f"--datasetid {text}", "A dataset is always mounted here.")
        else:
            datasets.append({"name": name} | ({"mount": place[0]} if place else {}))
    for text in options.all("--workspace"):
        parts = _COLON.split(text, maxsplit=2)
        if len(parts) == 2 and parts[1].lower() in ("ro", "rw"):
            parts.insert(1, "")
        parts[2:] = map(_lower, parts[2:])
        mount = zip(("name", "mount", "mode"), parts, strict=False)
        workspaces.append({key: part for key, part in mount if part or key == "name"})
    draft.set(datasets=datasets, workspaces=workspaces)


def _ports(options: Options, draft: Draft) -> None:
    ports = []
    for text in options.all("--port"):
        number, _, protocol = _COLON.split(text)[-1].partition("/")
        if protocol.upper() in ("", "HTTP", "HTTPS", "TCP", "GRPC"):
            ports.append(whole(number))
            if number != text:
                draft.warn(f"Of the port {quoted(text)} only the number was kept.")
        else:
            draft.leave_out(f"--port {text}", "Only TCP ports can be exposed.")
    draft.set(ports=list(dict.fromkeys(ports)))


def _variables(options: Options, draft: Draft) -> None:
    for text in options.all("--env-var"):
        if match := re.fullmatch("([^:=]+)[:=](.*)", text, re.DOTALL):
            draft.put("env", match[1], match[2])
        else:
            draft.leave_out(f"--env-var {text}", "Write it as NAME:VALUE.")
    # NGC's secret holds several keys, and one here holds a single value.
    wanted = [_COLON.split(text, maxsplit=2) for text in options.all("--secret")]
    uses = Counter(name for name, *_ in wanted)
    for name, *keys in wanted:
        if keys:
            draft.put("secrets", keys[-1], name if uses[name] == 1 else f"{name}.{keys[0]}")
        else:
            draft.leave_out(f"--secret {name}", "It names no variable. Add each of its keys as a secret.")
