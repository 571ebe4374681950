"""Completion as `--install-completion` sets it up, with Tab pressed in real shells."""

import os
import pty
import re
import select
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import needs
from tests.support.server import BIN
from tests.support.waiting import wait_for

# What is typed before Tab, and the words that then stand on the line.
COMPLETED = {
    "templ": "template",
    "job run --dry": "job|run|--dry-run",
    "job run --dataset tab-": "job|run|--dataset|tab-data",
    "job run --dataset a:1 --workspace=tab-": "job|run|--dataset|a:1|--workspace=tab-space",
    "dataset push tab-": "dataset|push|tab-data",
    "dataset push tab-data some-f": "dataset|push|tab-data|some-file",
    "model download tab-": "model|download|tab-model",
    "team switch defa": "team|switch|default",
    "team add defa": "team|add|defa",
    "template info tab": "template|info|tab two words",
}


@pytest.fixture(scope="module")
def named_things(shared_server, tmp_path_factory):
    file = tmp_path_factory.mktemp("data") / "a"
    file.write_text("a")
    client = shared_server.client
    client.push_dataset("tab-data", file)
    client.create_workspace("tab-space")
    client.create_model("tab-model")
    for name in ("tab two words", "tab\\$(touch ran)`touch ran`"):
        client.save_template(name, {"name": "a", "command": "ls"})


@pytest.fixture
def env(server, named_things, tmp_path):
    (tmp_path / "some-file").touch()
    return {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "TERM": "dumb",
        "RUNYARD_URL": server.url,
        "RUNYARD_TOKEN": server.token,
    }


def installed(shell, env):
    program = needs.program(shell)
    subprocess.run(
        [program, "-c", "runyard --install-completion; true"], env=env, check=True, capture_output=True
    )
    return program


@contextmanager
def terminal(program, env):
    """Yields a function that types after `runyard`, presses Tab, and returns the words and the screen."""
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", program, "-i"]
    shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=env["HOME"])

    def enter(keys):
        screen = bytearray()

        def answer():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return re.search(rb"<<(?!%s)(.*)\|>>", screen)

        os.write(ours, keys.encode() + b"\n")
        wait_for(answer)
        return answer()[1].decode(), screen.decode()

    try:
        # From here on Enter only prints the words, and Tab still runs the real program, through `env`.
        enter("""runyard() { printf '<''<'; printf '%s|' "$@"; echo '>>'; }; runyard ready""")
        yield lambda typed: enter(f"runyard {typed}\t")
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=pytest.mark.full)])
def test_tab_completes_commands_flags_files_and_names_from_the_server(shell, env, tmp_path):
    with terminal(installed(shell, env), env) as press_tab:
        if shell == "zsh":
            press_tab("j")  # the first only loads Typer's script
        assert {typed: press_tab(typed)[0] for typed in COMPLETED} == COMPLETED
    assert not (tmp_path / "ran").exists()


@pytest.mark.full
def test_fish_completes_commands_and_names(env):
    fish = installed("fish", env)
    for typed, wanted in [
        ("templ", "template"),
        ("template info tab", "tab two words"),
        ("job run --dataset=tab-", "--dataset=tab-data"),
    ]:
        offered = subprocess.check_output([fish, "-c", f"complete -C 'runyard {typed}'"], env=env, text=True)
        assert [line.split("\t")[0] for line in offered.splitlines()] == [wanted]


@pytest.mark.parametrize("listens", [False, pytest.param(True, marks=pytest.mark.full)], ids=["gone", "hung"])
def test_tab_is_silent_while_the_server_is_away(env, listens):
    with socket.socket() as stand_in:
        stand_in.bind(("127.0.0.1", 0))
        if listens:
            stand_in.listen()
        env["RUNYARD_URL"] = f"http://127.0.0.1:{stand_in.getsockname()[1]}"
        with terminal(installed("bash", env), env) as press_tab:
            words, screen = press_tab("dataset push tab-")
    assert words == "dataset|push|tab-"
    assert "Error" not in screen
