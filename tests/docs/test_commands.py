"""Every command of the manual is run, in reading order and on one server, unless it is listed here."""

import importlib.util
import re
import shlex

import pytest
from django.core.management import get_commands, load_command_class

from jobs.agent import command as agent
from tests.docs import manual
from tests.docs.surroundings import open_reader
from tests.support import command_lines
from training.catalog import RECIPES
from training.engine.arguments import parse_arguments

COMMANDS = [command for page in manual.reading_order() for command in manual.commands(page)]

# Each pattern is searched for in "PAGE: COMMAND".
NOT_RUN = {
    r": make |pip install": "It installs or tests all of Runyard, as tests/packaging and CI do",
    r"-m benchmarks\.": "It takes minutes of an idle machine",
    r"^docs/clusters/": "It needs Slurm or Kubernetes, as in tests/backends/engines",
    r"^docs/clusters.md: (export|runyard-server)": "It needs PostgreSQL or a node, as in tests/cluster",
    r"job run --image": "It needs a container runtime and a registry, as in tests/flows/test_perian.py",
    r"^docs/data/mounting.md": "It needs FUSE, as in tests/runyard/test_mount.py",
    r"-m training\.recipes\.": "It trains for minutes with no server, so it cannot be left in the queue",
    r"fanout torchrun": "It starts 24 ranks, for GPUs",
    r"^docs/recipes/bert-lab.md: (?!runyard)": "It trains for minutes in JupyterLab, or needs that run",
}
# These get Ctrl-C once their job is accepted, since it would go on for minutes or needs a trained model.
INTERRUPTED = (
    r"--recipe causal-lm .*--follow",
    r"runyard (pipeline run|glue|pretrain) .*--(wait|follow)",
    r"create_pretraining_run",
    r"runyard ask",
    r"port-forward",
)
IN_A_JOB = (r": (fanout|bcprun) ", r"RUNYARD_METRICS", r"import track")


def is_among(patterns, command):
    return any(re.search(pattern, str(command)) for pattern in patterns)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_commands_run(tmp_path, minio, git_server):
    failures = []
    with open_reader(tmp_path, minio, git_server) as reader:
        for command in COMMANDS:
            if is_among(NOT_RUN, command):
                continue
            try:
                reader.run(
                    command, interrupt=is_among(INTERRUPTED, command), in_job=is_among(IN_A_JOB, command)
                )
            except Exception as error:
                failures.append(f"{command}\n{error!r}")
    assert not failures, "\n\n".join(failures)


def test_no_command_is_in_a_fence_of_another_language():
    others = [
        text for page in manual.PAGES for text in manual.fences(page, "", "text", "bash", "shell", "ini")
    ]
    assert [text for text in others if re.search(r"(?m)^(\$ )?runyard(-server)? [a-z]", text)] == []


def test_every_pattern_still_names_a_command():
    patterns = [*NOT_RUN, *INTERRUPTED, *IN_A_JOB]
    assert [each for each in patterns if not any(is_among([each], command) for command in COMMANDS)] == []


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_the_commands_that_are_not_run_parse(pattern):
    for command in COMMANDS:
        if is_among([pattern], command):
            parse(command)


@pytest.mark.parametrize(
    "line",
    [
        "runyard admin cluster test hpc --quick",
        "runyard-server web & runyard-server worker --port 1",
        "runyard-server node --token-file token --gpus 2",
        "torchrun -m training.recipes.causal_lm --steps 3",
        "python -m benchmarks.nothing",
        "make everything",
        "max_steps=1 scripts/run_nothing.sh",
    ],
)
def test_a_wrong_command_does_not_parse(line):
    with pytest.raises((Exception, SystemExit)):
        parse(manual.Command("", "sh", line))


def parse(command):
    """Checks what is Runyard's own in it: commands, flags, modules, make's targets and the lab's scripts."""
    if command.language == "python":
        compile(command.text, command.page, "exec")
        return
    for call in re.split(r" &&?(?: |$)", command.text):
        words = shlex.split(re.sub(r"^(\w+=\S+ )+", "", call))
        match words:
            case ["runyard", *arguments]:
                command_lines.parse(arguments)
            case ["runyard-server", "node", *arguments]:
                agent._parser().parse_args(arguments)
            case ["runyard-server", name, *arguments]:
                program = load_command_class(get_commands()[name], name)
                program.create_parser("runyard-server", name).parse_args(arguments)
            case ["make", target, *_]:
                assert f"\n{target}:" in (manual.ROOT / "Makefile").read_text()
            case [script, *_] if script.endswith(".sh"):
                assert (manual.ROOT / "examples/bert" / script).exists()
            case _ if "-m" in words:
                module, *arguments = words[words.index("-m") + 1 :]
                assert importlib.util.find_spec(module)
                for recipe in RECIPES.values():
                    if recipe.module == module:
                        parse_arguments(recipe.params, arguments)
