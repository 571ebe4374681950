"""`flexai training run NAME [flags] -- script args`."""

import re
import shlex

from runyard.spec.importing.draft import Draft, whole
from runyard.spec.importing.options import Options

_SHORT = {
    "-u": "--repository-url",
    "-b": "--repository-revision",
    "-q": "--requirements-path",
    "-D": "--dataset",
    "-C": "--checkpoint",
    "-E": "--env",
    "-S": "--secret",
    "-n": "--nodes",
    "-a": "--accels",
    "-r": "--runtime",
}
_ADVICE = {"--runtime": "Choose an image, or list what the code needs in its requirements."}
_INPUT, _OUTPUT = "/input-checkpoint", "/output-checkpoint"


def from_words(words: list[str], draft: Draft) -> None:
    options = Options(draft)
    options.read(words[2:], _SHORT, switches=("--verbose",))
    if options.positional:
        draft.set(name=options.positional.pop(0))
    _code(options, draft)
    _program(options.after_dashes, draft)
    options.after_dashes = []

    if (nodes := whole(options.one("--nodes"))) != 1:
        draft.set(replicas=nodes)
    accels = whole(options.one("--accels"))
    draft.set_gpus(1 if accels == "" else accels)
    if "script" in draft.spec and accels:
        draft.set(processes=accels)

    for key, flag in (("env", "--env"), ("secrets", "--secret")):
        for text in options.all(flag):
            name, equals, value = text.partition("=")
            if equals:
                draft.put(key, name, value)
            else:
                draft.leave_out(f"{flag} {text}", 'It has no "=".')
    _storage(options, draft)
    options.report_rest(_ADVICE)


def _code(options: Options, draft: Draft) -> None:
    draft.set_repository(options.one("--repository-url"))
    for key, flag in (("revision", "--repository-revision"), ("requirements", "--requirements-path")):
        if value := options.one(flag):
            draft.put("code", key, value)
    if "code" in draft.spec and "requirements" not in draft.spec["code"]:
        draft.warn("No requirements are installed. If the repository has a requirements.txt, name it.")


def _program(words: list[str], draft: Draft) -> None:
    """FlexAI starts a Python file under torchrun, and anything else as it is."""
    if words and re.fullmatch(r"\S+\.py", words[0]):
        draft.set(script=words[0], args=words[1:])
    else:
        if words and words[0].startswith("-"):
            draft.warn("The command starts with a flag. Put python or torchrun before it.")
        draft.set(command=words[0] if len(words) == 1 else shlex.join(words))


def _storage(options: Options, draft: Draft) -> None:
    named = [text.partition("=") for text in options.all("--dataset")]
    mounts = [{"name": name} | ({"mount": f"/input/{at}"} if at else {}) for name, _, at in named]
    texts = [draft.spec.get("command", ""), *draft.spec.get("args", []), *draft.spec.get("env", {}).values()]
    also_plain = any(re.search(r"(?<![\w./-])/output(?![\w.-])", text) for text in texts)
    draft.set(datasets=mounts, outputs=[_OUTPUT, *["/output"] * also_plain])
    paths = {"FLEXAI_OUTPUT_CHECKPOINT_DIR": _OUTPUT}
    if checkpoint := options.one("--checkpoint"):
        draft.set(inputs=[{"model": checkpoint, "mount": _INPUT}])
        paths["FLEXAI_INPUT_CHECKPOINT_DIR"] = _INPUT
    for name, path in paths.items():
        draft.spec.setdefault("env", {}).setdefault(name, path)
