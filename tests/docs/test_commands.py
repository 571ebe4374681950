"""Every command of the manual is run, in reading order and on one server, unless a list says otherwise."""

import importlib.util
import re

import pytest

from tests.docs import elsewhere, manual
from tests.docs.surroundings import open_reader

COMMANDS = manual.all_commands()

# Each pattern is searched for in "PAGE: COMMAND".
ELSEWHERE = {name: pattern for name, pattern in vars(elsewhere).items() if name.isupper()}
NOT_RUN = {r": make test": "It is what runs the tests"}
# These get Ctrl-C once their job is accepted, since it would go on for minutes or needs a trained model.
INTERRUPTED = (
    r"--recipe causal-lm .*--follow",
    r"runyard (pipeline run|glue|pretrain) .*--(wait|follow)",
    r"create_pretraining_run",
    r"runyard ask",
    r"port-forward",
)
IN_A_JOB = (r": (fanout|bcprun) ", r"RUNYARD_METRICS", r"import track")


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_commands_run(tmp_path, minio, git_server):
    failures = []
    with open_reader(tmp_path, minio, git_server) as reader:
        for command in COMMANDS:
            if command.is_among([*NOT_RUN, *ELSEWHERE.values()]):
                continue
            try:
                reader.run(
                    command, interrupt=command.is_among(INTERRUPTED), in_job=command.is_among(IN_A_JOB)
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
    patterns = [*NOT_RUN, *ELSEWHERE.values(), *INTERRUPTED, *IN_A_JOB]
    assert [each for each in patterns if not any(command.is_among([each]) for command in COMMANDS)] == []


def test_some_test_takes_each_command_that_is_left_to_another():
    tests = "".join(path.read_text() for path in (manual.ROOT / "tests").rglob("*.py"))
    assert [name for name in ELSEWHERE if f"elsewhere.{name}" not in tests] == []


def test_the_commands_that_ci_leaves_out_name_targets_and_modules_that_exist():
    left_out = [*NOT_RUN, elsewhere.INSTALL_WITHOUT_MAKE, elsewhere.BENCHMARKS]
    text = "\n".join(command.text for command in COMMANDS if command.is_among(left_out))
    targets, modules = re.findall(r"\bmake (\S+)", text), re.findall(r" -m (\S+)", text)
    assert targets and modules
    assert [each for each in targets if f"\n{each}:" not in (manual.ROOT / "Makefile").read_text()] == []
    assert [each for each in modules if not importlib.util.find_spec(each)] == []
