import json
import os
import re
import subprocess
import sys
import tarfile

import pytest

from runyard import Client, RunyardError, SpecError
from tests.support.server import BIN, Server


def test_run_follows_the_log_and_exits_as_the_job_did(server):
    good = server.cli("job", "run", "--name", "good", "--command", "echo one; echo two", "--follow")
    assert (good.returncode, good.stdout.splitlines()[1:3]) == (0, ["one", "two"])
    bad = server.cli("job", "run", "--name", "bad", "--command", "exit 3", "--wait")
    assert bad.returncode == 1
    assert "failed (exit code 3)" in bad.stdout


def test_flags_override_a_file(server, tmp_path):
    (tmp_path / "job.yaml").write_text("name: from-file\ncommand: echo $A $B\nenv: {A: no, B: 1}\n")
    done = server.cli("job", "run", "-f", tmp_path / "job.yaml", "--env", "B=3.10", "--wait", "--json")
    assert server.text(json.loads(done.stdout)["id"]) == "no 3.10\n"


def test_list_info_logs_and_kill(server):
    job = server.submit("echo [bold]up; sleep 600", name="[red]markup")
    server.wait_for_text(job, "up")
    assert "[red]markup" in server.cli("job", "list").stdout
    assert json.loads(server.cli("job", "list", "--json", "--limit", 1).stdout)[0]["id"] == job
    assert json.loads(server.cli("job", "info", "--last", "--json").stdout)["id"] == job
    assert server.cli("job", "logs", job).stdout == server.cli("job", "logs", "--last").stdout == "[bold]up\n"
    assert server.cli("job", "kill", job, "--wait").stdout.startswith(f"Job {job}: killed (user")
    assert "State      killed" in server.cli("job", "info", job).stdout


def test_files_go_in_and_come_out_under_their_names(server, tmp_path):
    files = {"a b.txt": b"1", "sub/é?#%25.bin": bytes(range(256)), "sub/empty": b"", "line\nbreak": b"2"}
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    assert "Stored cli-data:1 (4 files" in server.cli("dataset", "push", "cli-data", tmp_path / "in").stdout
    assert server.cli("workspace", "create", "cli-space").returncode == 0
    assert server.cli("workspace", "upload", "cli-space", tmp_path / "in" / "a b.txt").returncode == 0
    assert "cli-data" in server.cli("dataset", "list").stdout
    assert "cli-space" in server.cli("workspace", "list").stdout

    copy = (
        'cp -r "$RUNYARD_DATASET_CLI_DATA"/. . && cp "$RUNYARD_WORKSPACE_CLI_SPACE/a b.txt" w; ln -s /etc out'
    )
    job = server.run(copy, datasets=[{"name": "cli-data"}], workspaces=[{"name": "cli-space"}])
    done = server.cli("result", "download", job["id"], tmp_path / "out")
    saved = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {str(path.relative_to(tmp_path / "out")): path.read_bytes() for path in saved} == files | {
        "w": b"1"
    }
    assert "Skipped 'out'" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("job run", 2, "Give a spec"),
        ("job run --nmae a", 2, "--name"),
        ("job run -f missing.yaml", 2, "Cannot read missing.yaml"),
        ("job run -n a -c ls --env A", 2, "NAME=VALUE"),
        ("job info", 2, "--last"),
        ("dataset push a missing", 2, "missing"),
        ("job run -n a -c ls --instance gpu.9", 1, "instance: The cluster local has no instance"),
        ("job run -n a -c ls --dataset nope:/data", 1, "datasets.0.name: "),
        ("job run --template nope", 1, 'no template "nope"'),
        ("job logs 987654", 1, "There is no job 987654"),
        ("job list --state done", 1, "state"),
    ],
)
def test_a_wrong_call_exits_2_and_a_failure_1(server, arguments, code, cause):
    done = server.cli(*arguments.split())
    assert (done.returncode, done.stdout) == (code, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_without_a_server_it_says_how_to_name_one(tmp_path):
    env = {"PATH": os.environ["PATH"], "RUNYARD_HOME": str(tmp_path)}
    done = subprocess.run([BIN / "runyard", "job", "list"], env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "RUNYARD_URL" in done.stderr


def test_the_local_admins_token_goes_to_no_other_address(server, monkeypatch):
    monkeypatch.setenv("RUNYARD_HOME", str(server.home))
    monkeypatch.delenv("RUNYARD_TOKEN", raising=False)
    with pytest.raises(RunyardError, match="Set RUNYARD_TOKEN"):
        Client(server.url + "/elsewhere")


def test_the_client_raises_errors_by_field(server):
    with pytest.raises(SpecError) as refusal:
        server.submit("ls", datasets=[{"name": "a", "mount": "data"}])
    assert list(refusal.value.errors) == ["datasets.0.mount"]


def test_the_client_and_cli_load_neither_django_nor_torch():
    code = "import sys, runyard.cli.main; from runyard import Client, JobSpec, track; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "runyard.client" in modules
    assert not {"django", "torch"} & set(modules)


def test_text_that_the_locale_cannot_print_is_escaped():
    command = [BIN / "runyard", "job", "run", "-f", "-", "--dry-run"]
    spec = "{name: café, command: ls}".encode()
    assert b"caf\\xe9" in subprocess.check_output(command, input=spec, env={"PYTHONIOENCODING": "ascii"})


def test_a_template_launches_in_its_own_team(tmp_path):
    spec, team = {"name": "theirs", "command": "true"}, "Team.objects.create(name='two')"
    with Server(tmp_path / "home") as server:
        server.manage(
            "shell", "-c", f"Template.objects.create(name='t', spec={spec}, owner_id=1, team={team})"
        )
        assert json.loads(server.cli("job", "run", "--template", "t", "--json").stdout)["team"] == "two"


def test_the_log_of_a_job_that_never_ran_says_why(server):
    job = server.run(script="train.py")
    assert "send your folder with --code" in server.cli("job", "logs", job["id"]).stderr


def test_the_workspace_and_registry_commands_of_the_bert_lab(server, tmp_path):
    def run(*arguments):
        done = server.cli(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("workspace", "create", "--team", "default", "lab")
    run("workspace", "share", "--team", "default", "lab")
    assert re.search(r"lab +default +admin +default \(rw\)", run("workspace", "list", "--team", "default"))
    train = (
        'mkdir /w/SQuAD; echo tuned > /w/SQuAD/model.bin; echo \'{"step": 1, "f1": NaN}\' >> $RUNYARD_METRICS'
    )
    job = server.run(train, workspaces=[{"name": "lab", "mount": "/w"}])["id"]
    run("workspace", "download", "--file", "/SQuAD/model.bin", "lab", tmp_path)
    details = ["--application", "BERT", "--format", "pt", "--framework", "pytorch", "--precision", "fp16"]
    run("model", "create", *details, "--short-desc", "Example BERT Model", "lab")
    upload = ["model", "upload-version", "--source", tmp_path / "SQuAD" / "model.bin", "--job", job]
    assert run(*upload, "lab:3") == "Stored lab:3 (1 file, 6 B) in the team default.\n"
    assert "The next free number is 4" in server.cli(*upload, "lab:2").stderr
    assert "Example BERT Model" in run("model", "info", "lab")
    assert json.loads(run("model", "info", "lab:3", "--json"))["metrics"] == {"f1": "NaN"}
    assert re.search(rf"Job +{job}\n", run("model", "info", "lab:3"))
    run("model", "download", "lab", tmp_path / "out")
    assert (tmp_path / "out" / "model.bin").read_text() == "tuned\n"
    assert run("workspace", "preview", "lab", "SQuAD/model.bin").split()[-1] == "tuned"
    run("workspace", "remove", "lab", "SQuAD")
    assert run("workspace", "files", "lab") == "No files.\n"


def test_a_pushed_archive_is_unpacked_unless_told_otherwise(server, tmp_path):
    with tarfile.open(
        tmp_path / "old.tar.gz", "w:gz", format=tarfile.GNU_FORMAT, encoding="cp932"
    ) as archive:
        archive.addfile(tarfile.TarInfo("学習データ.txt"))
    push = ["dataset", "push", "archived", tmp_path / "old.tar.gz"]
    assert "encoding" in server.cli(*push).stderr
    assert (
        server.cli(*push, "--encoding", "cp932").stdout
        == "Stored archived:1 (1 file, 0 B) in the team default.\n"
    )
    server.cli(*push, "--no-unpack")
    names = [server.client.dataset_files(f"archived:{number}")[0]["path"] for number in (1, 2)]
    assert names == ["学習データ.txt", "old.tar.gz"]


def test_notices_reach_whoever_waits_or_asks(server, tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / ".env").touch()
    done = server.cli("job", "run", "--code", folder, "--output", "outt", "--wait", "--", "true")
    assert "'.env' is sent" in done.stderr and "Notice: The output /code/outt did not exist" in done.stderr
    info = server.cli("job", "info", "--last").stdout
    assert "The output /code/outt did not exist" in info and "name: project" in info
