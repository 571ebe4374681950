"""runyard-client: the `runyard/` folder as a distribution of its own."""

import ast
import json
import shlex
import subprocess
import sys
import tomllib
import zipfile
from email import message_from_bytes
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from runyard import __version__
from tests.docs import elsewhere

ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "packaging/client"
MAIN = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LIBRARIES = tomllib.loads((CLIENT / "pyproject.toml").read_text())["tool"]["hatch"]["metadata"]["hooks"][
    "custom"
]["libraries"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(venv, *arguments):
    run(venv / "bin/pip", "install", "--constraint", ROOT / "constraints.txt", *arguments, cwd=ROOT)


def test_it_asks_for_just_the_libraries_that_the_folder_imports():
    imported = set()
    for file in (ROOT / "runyard").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
                )
                imported |= {name.partition(".")[0] for name in names}
    providers = packages_distributions()
    needed = {providers.get(name, [name])[0] for name in imported - sys.stdlib_module_names - {"runyard"}}
    assert needed == set(LIBRARIES)
    assert needed <= {Requirement(line).name for line in MAIN["dependencies"]}


@pytest.fixture(scope="module")
def wheel(dist):
    return dist / f"runyard_client-{__version__}-py3-none-any.whl"


@pytest.fixture
def venv(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv"


@pytest.mark.full
def test_the_wheel_has_the_main_distributions_files_version_and_ranges(wheel):
    with zipfile.ZipFile(wheel) as archive:
        metadata = message_from_bytes(archive.read(f"runyard_client-{__version__}.dist-info/METADATA"))
        packed = {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}
    files = [file for file in (ROOT / "runyard").rglob("*") if file.is_file() and file.suffix != ".pyc"]
    assert packed == {str(file.relative_to(ROOT)): file.read_bytes() for file in files}
    assert (metadata["Version"], metadata["Requires-Python"]) == (__version__, MAIN["requires-python"])
    ranges = {Requirement(line).name: Requirement(line).specifier for line in MAIN["dependencies"]}
    assert {Requirement(line) for line in metadata.get_all("Requires-Dist")} == {
        Requirement(f"{name}{ranges[name]}") for name in LIBRARIES
    }


@pytest.mark.full
@pytest.mark.parametrize("source", ["checkout", "git"])
def test_a_fresh_install_drives_a_server(source, venv, server, tmp_path):
    lines = elsewhere.lines(elsewhere.INSTALL_THE_CLIENT, {"REPOSITORY_URL": ROOT.as_uri()})
    [line] = [each for each in lines if ("git+" in each) == (source == "git")]
    install(venv, *shlex.split(line.removeprefix("pip install")))
    installed = {each["name"].lower() for each in json.loads(run(venv / "bin/pip", "list", "--format=json"))}
    assert "runyard-client" in installed
    assert not installed & {"runyard", "django", "torch", "celery", "numpy"}

    env = {"RUNYARD_URL": server.url, "RUNYARD_TOKEN": server.token, "HOME": str(tmp_path)}

    def runyard(*words):
        return run(venv / "bin/runyard", *words, env=env, cwd=tmp_path)

    (tmp_path / "a.txt").write_text("there and back")
    runyard("dataset", "push", source, "a.txt")
    runyard(
        "template", "save", source, "--dataset", source, "-c", f'cp "$RUNYARD_DATASET_{source.upper()}"/* b'
    )
    job = json.loads(runyard("job", "run", "--template", source, "--wait", "--json"))
    runyard("result", "download", str(job["id"]), "out")
    assert (tmp_path / "out/b").read_text() == "there and back"
    code = f"from runyard import Client, JobSpec, track; print(Client().job({job['id']})['state'])"
    assert run(venv / "bin/python", "-c", code, env=env, cwd=tmp_path) == "succeeded\n"


@pytest.mark.full
def test_both_distributions_work_together_and_removing_one_needs_the_other_put_back(wheel, venv, tmp_path):
    install(venv, wheel)
    install(venv, "--no-deps", ROOT)
    assert run(venv / "bin/runyard", "--version", cwd=tmp_path) == f"runyard {__version__}\n"
    run(venv / "bin/pip", "uninstall", "--yes", "runyard")
    assert not (venv / "bin/runyard").exists()
    install(venv, "--force-reinstall", "--no-deps", wheel)
    assert run(venv / "bin/runyard", "--version", cwd=tmp_path) == f"runyard {__version__}\n"
