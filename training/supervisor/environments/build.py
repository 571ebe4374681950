"""Build the cached layer, inside the sandbox: build.py FOLDER PIP_ARGUMENT...

That may be on an image's old Python, so it keeps to Python 3.7 and imports only `layers`, from beside it.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from training.supervisor.environments import layers
else:
    import layers

# Not `-m pip`, with which the project's own `logging.py` or `random.py` would be imported.
_PIP = "import runpy, sys; sys.path[:] = filter(None, sys.path); runpy.run_module('pip', {}, '__main__', 1)"
_CONFLICT = re.compile(
    r"^(?!runyard)(\S+) \S+ requires [^\n]*, but you have [^\n]*incompatible\.", re.MULTILINE
)
_MAX_REPAIRS = 3


def main(folder: str, *given: str) -> int:
    python, executable = layers.this_python(), f"{folder}/bin/python"
    layers.create(folder, python)
    has_pip = importlib.util.find_spec("pip")
    if not has_pip and subprocess.call([executable, "-m", "ensurepip", "--default-pip"], cwd="/"):
        print("ERROR: This Python has neither pip nor ensurepip.")
        return 1

    # pip would take the newest torchvision, and with it a torch that may not suit the node's driver.
    torch, arguments = _torch_in(python["packages"]), list(given)
    with open(f"{folder}/torch.txt", "w") as constraint:
        constraint.write(f"torch=={torch}\n" if torch else "")
    code, output = _install(folder, [*arguments, "-c", constraint.name])
    if code and re.search(r"\(constraint\) torch|torch==.*\n.*\bhash|hash.*\n\s*torch==", output):
        print(layers.ANOTHER_TORCH, flush=True)
        code, output = _install(folder, arguments)
    else:
        arguments += ["-c", constraint.name]
    if code:
        return code if code > 0 else 128 - code

    notices = _repair(folder, arguments, output)
    own = _torch_in([layers.packages_folder(folder, python)])
    if torch and own:
        notices.append(
            f"The requirements replace torch {torch} with {own}, which must suit the GPU's driver."
        )
    layers.adopt_scripts(layers.own_scripts(), folder, executable)
    with open(f"{folder}/{layers.DESCRIPTION}", "w") as description:
        json.dump({**python, "notices": notices}, description)
    return 0


def _repair(folder: str, arguments: list[str], output: str) -> list[str]:
    """An old pin can break packages beneath, which others import if they can. Returns what stays broken."""
    broken: set[str] = set()
    for _ in range(_MAX_REPAIRS):
        if set(_CONFLICT.findall(output)) <= broken:
            break
        broken.update(_CONFLICT.findall(output))
        print(f"Looking for versions of {', '.join(sorted(broken))} that fit the requirements.", flush=True)
        code, again = _install(folder, [*arguments, "--only-binary", ",".join(broken), *sorted(broken)])
        if code:
            break
        output = again
    return [f"A package may not work in this job: {found.group()}" for found in _CONFLICT.finditer(output)]


def _install(folder: str, arguments: list[str]) -> tuple[int, str]:
    variables = {**os.environ, "VIRTUAL_ENV": folder, "PATH": f"{folder}/bin:{os.environ.get('PATH', '')}"}
    command, output = [f"{folder}/bin/python", "-c", _PIP, "install", *arguments], bytearray()
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pip:
        assert pip.stdout
        for line in pip.stdout:
            output += line
            sys.stdout.buffer.write(line)
            sys.stdout.flush()
    return pip.returncode, output.decode(errors="replace")


def _torch_in(folders: list[str]) -> str:
    names = (name for folder in folders if os.path.isdir(folder) for name in os.listdir(folder))
    found = (re.fullmatch(r"torch-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info", name) for name in names)
    return next((match.group(1) for match in found if match), "")


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except OSError as error:
        sys.exit(f"ERROR: {error}")
