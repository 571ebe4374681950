"""Jobs with code, from the CLI to a real sandbox, with real git servers."""

import base64
import json
import os
import tarfile

import pytest

from tests.support.git import Repository
from tests.support.trees import write_tree

pytestmark = pytest.mark.full

# Prints all that a job could learn a credential from.
LOOK_AROUND = (
    "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; cat .git/config; "
    "find /code/.git /tmp $HOME /run/runyard -type f -size -20k -exec cat {} +"
)


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_a_private_repository_is_checked_out_and_its_token_stays_out_of_the_job(server, git_server):
    files = {"lib.py": "WORD = 'first'", "sub/main.py": "from lib import *; print(WORD)"}
    repository = git_server.repository("private/repo")
    commit = repository.commit(files)
    login = {"username": git_server.username, "password": git_server.token}
    server.client.create_connection("by-token", "git", f"{git_server.url}/private", **login)
    command = f"pwd; git rev-parse HEAD; python sub/main.py; ({LOOK_AROUND}) > /results/seen; touch new"
    job = server.run(command, code={"repository": repository.url}, env={"NAMED": repository.url})
    assert job["state"] == "succeeded", (job, server.text(job["id"]))
    assert server.text(job["id"]).endswith(f"/code\n{commit}\nfirst\n")
    pins = {"repository": repository.url, "revision": "main", "commit": commit, "connection": "by-token"}
    assert (job["resolved"]["code"], job["resolved"]["connections"]) == (pins, [])
    assert server.files_holding("RUNYARD_CODE=/code") == [server.results(job["id"]) / "seen"]
    encoded = base64.b64encode(f"{git_server.username}:{git_server.token}".encode()).decode()
    assert server.files_holding(git_server.token[:8]) == server.files_holding(encoded) == []
    info = succeeded(server.cli("job", "info", job["id"])).stdout
    assert f"{repository.url} at main" in info and commit in info


def test_an_ssh_key_from_the_cli_fetches_and_stays_out_of_the_job(server, ssh_server, tmp_path):
    commit = Repository(tmp_path / "repo").commit({"a": "a"})
    succeeded(
        server.cli("connection", "create", "by-key", f"{ssh_server.url}{tmp_path}", stdin=ssh_server.key)
    )
    command = f"git rev-parse HEAD; ({LOOK_AROUND}) > /results/seen; true"
    job = server.run(command, code={"repository": f"{ssh_server.url}{tmp_path}/repo"})
    assert server.text(job["id"]).endswith(f"\n{commit}\n")
    assert server.files_holding(ssh_server.key.splitlines()[1]) == []
    assert server.client.connection("by-key")["host_key"] == ssh_server.host_key
    succeeded(server.cli("connection", "update", "by-key", "--host-key", ""))
    assert server.client.connection("by-key")["host_key"] == ""


def test_a_wrong_revision_is_told_at_once_without_waiting(server, git_server):
    url = git_server.repository(files={"a": "a"}).url
    result = server.cli("job", "run", "-n", "a", "--repository", url, "--revision", "mian", "-c", "true")
    assert result.returncode == 1
    assert 'has no branch, tag or commit "mian". Did you mean "main"?' in result.stdout


def test_a_folder_arrives_with_its_changes_modes_and_links_and_is_sent_once(server, tmp_path):
    repository = Repository(tmp_path / "project")
    commit = repository.commit({".gitignore": "*.bin\n", "note": "old\n"})
    repository.write({"note": "changed\n", "tools/run": "#!/bin/sh\nls; cat link\n", "weights.bin": "w"})
    (repository.folder / "tools/run").chmod(0o755)
    (repository.folder / "link").symlink_to("note")
    upload = server.client.push_code(repository.folder)
    job = server.run("tools/run && touch new", code={"upload": upload["digest"]})
    assert job["state"] == "succeeded"
    assert server.text(job["id"]).endswith("\nlink\nnote\ntools\nchanged\n")
    pins = {"upload": upload["digest"], "files": 4, "size": 37, "commit": commit, "dirty": True}
    assert job["resolved"]["code"] == pins
    os.utime(repository.folder / "note", (1, 1))
    assert upload["sent"] and server.client.push_code(repository.folder) == upload | {"sent": False}
    with tarfile.open(server.client.download_code(job["id"], tmp_path / "code.tar.gz")) as archive:
        assert archive.getnames() == [".gitignore", "link", "note", "tools/run"]


def test_the_cli_sends_a_folder_without_git_and_its_script_gets_the_arguments_unchanged(server, tmp_path):
    script = b"import json, sys, lib; print(json.dumps(sys.argv[1:]))"
    folder = write_tree(tmp_path / "project", {"lib.py": b"", "sub/train.py": script})
    arguments = ["--name", "a b", "", "--", "$HOME", "-n", "--help", "007", "*", "--code", "'\"\\\n"]

    def cli(*words):
        return server.cli(*words, env={"PATH": str(tmp_path)})

    flags = ["-n", "sent", "--code", folder, "--json"]
    before = len(list(server.client.code_uploads()))
    planned = json.loads(succeeded(cli("job", "run", *flags, "--dry-run", "--", "sub/train.py")).stdout)
    assert cli("job", "run", *flags).returncode == 1  # it has nothing to run
    assert len(list(server.client.code_uploads())) == before

    result = succeeded(cli("job", "run", *flags, "--wait", "--", "sub/train.py", *arguments))
    job = json.loads(result.stdout)
    assert "Sent 2 files of code" in result.stderr and job["spec"]["code"] == planned["code"]
    assert json.loads(server.text(job["id"]).splitlines()[-1]) == arguments

    saved = succeeded(cli("template", "save", "with-code", *flags, "-c", "ls sub"))
    assert "The server already has 2 files" in saved.stderr
    followed = succeeded(cli("job", "run", "--template", "with-code", "--follow"))
    assert "train.py\n" in followed.stdout

    digest = planned["code"]["upload"][:12]
    assert digest in succeeded(cli("code", "list")).stdout
    succeeded(cli("code", "delete", digest, "--yes"))
    assert "has been deleted" in cli("code", "download", job["id"], tmp_path / "out").stderr
    assert succeeded(cli("code", "push", folder)).stdout == planned["code"]["upload"] + "\n"
    succeeded(cli("code", "download", job["id"], tmp_path / "out"))
    assert tarfile.is_tarfile(tmp_path / "out")
