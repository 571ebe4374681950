import hashlib
import os
import subprocess
import tarfile

import pytest

from jobs import home
from jobs.runs.preflight import repository_tree
from runyard.errors import SpecError
from tests.support.git import Repository


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("trian.py", 'Did you mean "train.py"?'),
        ("run.py", 'Did you mean "/shelf/tools/run.py"?'),
        ("/shelf/tool/run.py", 'Did you mean "/shelf/tools/run.py"?'),
        ("/shlef/tools/run.py", 'Did you mean "/shelf/tools/run.py"?'),
        ("main.py", "Does .gitignore leave it out?"),
        ("/shelf/main.py", 'Upload it to the workspace at "/shelf"'),
        ("/home/me/main.py", "A job sees only its code and mounts"),
        ("train.py/main.py", "does not exist"),
    ],
)
def test_a_missing_script_gets_advice(bench, script, advice):
    warning = bench.warning(script=script)
    assert (warning.check, warning.field) == ("script_missing", "script")
    assert advice in warning.message


@pytest.mark.parametrize(
    "command",
    [
        "python -u trian.py --lr 1",
        "A=1 exec python3 'trian.py' 2>&1 | tee log",
        "set -e  # it's strict\ntorchrun --standalone \\\n --nproc-per-node $N trian.py",
        "python -m torch.distributed.run --nnodes=1 trian.py",
        "accelerate launch trian.py",
        "bash -x scripts/og.sh",
        "./scripts/og.sh",
        "cd scripts && python train.py",
        "pip install rich && python trian.py",
        "make && python /data/train.py",
    ],
)
def test_the_script_of_a_command_is_found(bench, command):
    assert bench.checks(command=command) == ["script_missing"]


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (b"x = 1\ndef f(:\n", "(line 2)"),
        (b"return 1", "'return' outside function"),
        (b"x = '\xe9'", "utf-8"),
        (b"# coding: nonsense\n", "nonsense"),
        (b"x = 1\0", "null bytes"),
        (b"# coding: latin-1\nx = '\xe9'", None),
        (b"\xef\xbb\xbfx = 1\r\n", None),
        (b"import nothing_of_the_kind; x = '\\d' is 1; raise SystemExit(1)", None),
    ],
)
def test_a_script_is_compiled_and_not_run(bench, source, fault):
    bench.write("a.py", source)
    report = bench.report(script="/shelf/a.py")
    assert [(each.check, fault in each.message) for each in report.warnings] == [
        ("script_syntax", True)
    ] * bool(fault)
    assert report.unchecked == []


def test_a_file_that_is_too_much_for_the_compiler_is_not_checked(bench):
    for source in (b"x = " + b"-" * 500_000 + b"1", b"x = 1" + b"+1" * 400_000, b"#" * (2 << 20)):
        bench.write("a.py", source)
        assert "compiles, since" in bench.unchecked(script="/shelf/a.py")
    os.mkfifo(bench.workspace.root / "pipe.py")
    assert "no plain file" in bench.unchecked(script="/shelf/pipe.py")


def test_another_python_may_know_newer_syntax(bench):
    bench.write("new.py", b"lazy frobnicate x")
    bench.write("bent.py", b"if 1:\nx = 1")
    assert "may differ" in bench.unchecked(script="/shelf/new.py", image="python:3.14")
    assert "may differ" in bench.unchecked(command="source env/bin/activate; python /shelf/new.py")
    assert bench.checks(script="/shelf/bent.py", image="python:3.14") == ["script_syntax"]
    assert "in the image" in bench.unchecked(script="/app/train.py", image="python:3.14")
    assert "in the image" in bench.unchecked(script="train.py", image="python:3.14", code=None)


def test_links_are_followed_only_inside_their_mount(bench, tmp_path):
    (tmp_path / "private.py").write_text("def (")
    root = bench.workspace.root
    links = {"far.py": tmp_path / "private.py", "up.py": os.path.relpath(tmp_path / "private.py", root)}
    for name, destination in (links | {"out": tmp_path, "loop.py": "loop.py", "in": "tools"}).items():
        (root / name).symlink_to(destination)
    for script in ("far.py", "up.py", "out/private.py", "out/absent.py"):
        assert "leads out" in bench.unchecked(script=f"/shelf/{script}")
    assert "circle" in bench.unchecked(script="/shelf/loop.py")
    assert bench.unchecked(script="/shelf/in/run.py") == ""
    assert "Did you mean" not in bench.warning(script="/shelf/private.py").message

    link = tarfile.TarInfo("a.py")
    link.type, link.linkname = tarfile.SYMTYPE, "src/b.py"
    upload = bench.site.push_code({link: b"", "src/b.py": b"def ("})
    assert bench.checks(script="a.py", code={"upload": upload.digest}) == ["script_syntax"]


def test_only_what_the_user_may_mount_is_read(bench):
    with pytest.raises(SpecError) as refusal:
        bench.report("", user=bench.site.teammate)
    assert list(refusal.value.errors) == ["workspaces.0.name"]
    with pytest.raises(SpecError) as refusal:
        bench.report("", user=bench.site.outsider, workspaces=None)
    assert set(refusal.value.errors) == {"datasets.0.name", "code.upload"}


def test_a_repository_on_the_server_is_read_at_its_revision(bench, settings, tmp_path):
    settings.RUNYARD_REPOSITORY_ROOTS = [tmp_path / "repositories"]
    repository = Repository(tmp_path / "repositories/one")
    broken = repository.commit({"src/train.py": "def ("})
    repository.add_submodule("vendor", "../other", broken)
    repository.commit({"src/train.py": "pass"})
    repository.write({"new.py": "pass"})
    code = {"repository": str(repository.folder)}
    assert bench.unchecked(script="src/train.py", code=code) == ""
    assert bench.checks(script="src/train.py", code=code | {"revision": broken[:8]}) == ["script_syntax"]
    assert "committed and pushed" in bench.warning(script="new.py", code=code).message
    assert "submodule" in bench.unchecked(script="vendor/a.py", code=code)
    assert bench.checks(script="src/train.py", code=code | {"revision": "mian"}) == ["code_unreadable"]


def test_a_remote_repository_is_read_only_at_a_commit_that_was_fetched(bench, git_server, monkeypatch):
    monkeypatch.setattr(repository_tree, "ANSWER_SECONDS", 1e-6)
    repository = git_server.repository()
    commit = repository.commit({"train.py": "def ("})
    spec = {"script": "train.py", "code": {"repository": repository.url}}
    assert "not fetched this repository" in bench.unchecked(**spec)
    assert git_server.requests == []

    name = hashlib.sha256(repository.url.encode()).hexdigest()[:32]
    mirror = home.current().mirrors / str(bench.site.team.pk) / name
    repository.git("clone", "-q", "--bare", ".", mirror)
    subprocess.run(["git", "-C", mirror, "update-ref", f"refs/kept/{commit}", commit], check=True)
    assert bench.checks(**spec) == ["script_syntax"]
    mended = repository.commit({"train.py": "pass"})
    assert f"not fetched commit {mended[:10]}" in bench.unchecked(**spec)


@pytest.mark.parametrize(
    ("command", "checks"),
    [
        ("python -W ignore -Xfaulthandler trian.py", ["script_missing"]),
        ("uv run python trian.py", ["script_missing"]),
        ("pip install -r requirments.txt && python train.py", ["path_missing"]),
        ("python train.py --data '/data/my file.txt'", ["path_missing"]),
        ("python train.py trainer.default_root_dir=/tmp/a", ["output_lost"]),
        (f"wandb login --relogin {'0123456789' * 4}; export A=hf_{'abcdefghijkl' * 3}", ["token", "token"]),
    ],
)
def test_other_ways_to_write_a_command(bench, command, checks):
    assert bench.checks(command=command) == checks


def test_what_was_not_looked_into_is_said(bench):
    assert "beyond" in bench.unchecked(command="bash -c 'python trian.py'")
    assert "may look elsewhere" in bench.unchecked("--config nope.yaml")


@pytest.mark.parametrize(
    ("word", "meant"),
    [("\u2013lr", "--lr"), ("\u2014lr=3", "--lr"), ("-\u2013lr", "--lr"), ("\u2212v", "-v")],
)
def test_an_option_with_a_typographic_dash_is_pointed_out(bench, word, meant):
    for warning in (bench.warning(f"--epochs 1 {word}"), bench.warning(command=f"python train.py {word}")):
        assert warning.check == "long_dash"
        assert warning.message.endswith(f'Did you mean "{meant}"?')


def test_a_dash_in_a_text_is_no_option(bench):
    assert bench.checks("--title '\u2014 so far' --pages 3\u20135 --prompt '\u2014Hello there'") == []
    assert bench.checks(command="echo \u2014done") == []
