"""Real pip, on packages that the tests make."""

import hashlib
import os
import time
from importlib.metadata import version

import pytest

from tests.support.containers import node_python, open_containers
from tests.support.wheels import index, make_wheel
from training.supervisor.environments import store
from training.supervisor.launch import Secrets

VERSION = "python -c 'import addon; print(addon.VERSION)'"
TOKEN = "tok-5d41402abc4b"


def last_line(replica):
    return replica.succeed().splitlines()[-1]


def was_cached(replica):
    return "Using the cached environment" in replica.log(phase="requirements")


def failure(replica):
    record = replica.wait()
    assert (record.cause, record.phase) == ("setup", "requirements"), (record, replica.log())
    return record.message


@pytest.mark.full
def test_requirements_go_on_top_of_the_nodes_packages_and_are_built_once(each_mode, project):
    make_wheel(project.wheels, "addon", requires=["torch"])
    make_wheel(project.wheels, "tqdm", "99.0")
    project.write({"requirements.txt": "--find-links wheels\naddon\ntqdm==99.0\n"})
    command = "addon-tool; python -c 'import tqdm, yaml; print(tqdm.VERSION)'; echo $VIRTUAL_ENV"

    first = project.start(each_mode, command)
    first.succeed()
    second = project.start(each_mode, command, env={"SEED": "2"})
    second.succeed()

    assert "Requirement already satisfied: torch" in first.log(phase="requirements")
    assert (was_cached(first), was_cached(second)) == (False, True)
    for replica in (first, second):
        tool, overridden, prefix = replica.log().splitlines()[-3:]
        assert (tool, overridden) == (f"1.0 {prefix}", "99.0")
    assert len(project.stored()) == 1


@pytest.mark.full
def test_a_change_in_an_included_file_or_a_local_package_builds_again(sandbox, project):
    make_wheel(project.wheels, "addon", "1.0")
    make_wheel(project.wheels, "addon", "2.0")
    project.write({"requirements.txt": "-f wheels\n-r more/base.txt\n", "more/base.txt": "addon==1.0"})
    assert last_line(project.start(sandbox, VERSION)) == "1.0"
    project.write({"more/base.txt": "addon"})
    assert last_line(project.start(sandbox, VERSION)) == "2.0"
    make_wheel(project.wheels, "addon", "3.0")
    assert last_line(project.start(sandbox, VERSION)) == "3.0"


@pytest.mark.full
def test_jobs_that_start_together_share_one_build(sandbox, project):
    make_wheel(project.wheels, "addon")
    project.write({"requirements.txt": "-f wheels\naddon"})
    jobs = [project.start(sandbox, VERSION) for _ in range(3)]
    assert [last_line(job) for job in jobs] == ["1.0"] * 3
    assert sorted(map(was_cached, jobs)) == [False, True, True]


@pytest.mark.full
def test_what_a_job_installs_or_breaks_stays_its_own(sandbox, project):
    make_wheel(project.wheels, "addon", "1.0")
    make_wheel(project.folder / "later", "addon", "2.0")
    project.write({"requirements.txt": "-f wheels\naddon"})
    spoil = """echo 'VERSION = 0' > $(python -c 'import addon; print(addon.__file__)')"""
    first = project.start(sandbox, f"{spoil}; pip install -q /project/later/*.whl 2>&1; {VERSION}")
    assert last_line(first) == "2.0" and "Read-only file system" in first.log()
    assert last_line(project.start(sandbox, VERSION)) == "1.0"


@pytest.mark.full
def test_a_packages_build_runs_inside_the_sandbox(sandbox, project, tmp_path):
    (tmp_path / "servers-own").touch()
    seen = f"import os; raise RuntimeError('sees %s' % os.path.exists('{tmp_path}/servers-own'))"
    backend = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    project.write({"requirements.txt": "./own", "own/pyproject.toml": backend, "own/backend.py": seen})
    assert "could not be built: RuntimeError: sees False" in failure(project.start(sandbox, "true"))
    assert project.stored() == []


@pytest.mark.full
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_is_read_however_it_was_saved(bench, project, encoding):
    make_wheel(project.wheels, "addon")
    texts = {"requirements.txt": "-r base.txt  # für alle\r\n", "base.txt": "-f \\\r\n wheels\r\naddon # é"}
    project.write({name: text.encode(encoding) for name, text in texts.items()})
    assert last_line(project.start(bench, VERSION)) == "1.0"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"requirement.txt": ""}, "does not exist. Did you mean /project/requirement.txt?"),
        ({"requirements.txt": "-r a.yml", "a.yml": "name: a"}, "a.yml is not in pip's requirements format."),
        ({"requirements.txt/a": ""}, "is a folder."),
        ({"requirements.txt": "-r b.txt"}, "b.txt, which /project/requirements.txt names, does not exist."),
        ({"requirements.txt": "-r b.txt", "b.txt": "-r requirements.txt"}, "includes itself"),
        *(
            pytest.param({"requirements.txt": f"-f wheels\n{lines}"}, cause, marks=pytest.mark.full)
            for lines, cause in [
                ("adon", "No package matches the requirement adon. Check its name"),
                ("addon==3", "addon==3. The newest versions are 1.0, 2.0."),
                ("addon=1", "Invalid requirement: 'addon=1'"),
                ("addon==1.0\naddon==2.0", "The requirements conflict: the file requested addon==1.0"),
                (f"addon==1.0 --hash=sha256:{'0' * 64}", "addon==1.0 does not match its hash"),
            ]
        ),
    ],
)
def test_a_wrong_requirement_names_its_cause_and_leaves_nothing(sandbox, project, files, cause):
    for number in ("1.0", "2.0"):
        make_wheel(project.wheels, "addon", number)
    project.write(files)
    assert cause in failure(project.start(sandbox, "true"))
    assert project.stored() == []


@pytest.mark.full
def test_a_token_in_an_address_reaches_neither_the_log_nor_the_cache(sandbox, project, tmp_path):
    wheel = make_wheel(tmp_path / "served", "addon")
    with index(wheel.parent, TOKEN) as address:
        project.write({"requirements.txt": f"addon @ http://{address}/${{TOKEN}}/{wheel.name}"})
        job = project.start(sandbox, VERSION, secrets=Secrets({"TOKEN": TOKEN}, [TOKEN]))
        assert last_line(job) == "1.0"
        assert "401" in failure(project.start(sandbox, VERSION, env={"TOKEN": "guess"}))
    stored = [path.read_bytes() for path in project.store.rglob("*") if path.is_file()]
    assert TOKEN not in job.log() and not [data for data in stored if TOKEN.encode() in data]


@pytest.mark.full
def test_requirements_go_on_top_of_an_images_python(podman, project, tmp_path):
    links, settings, volumes = node_python()
    make_wheel(project.wheels, "addon", requires=["torch"])
    project.write({"requirements.txt": "-f wheels\naddon"})
    env = {"CONTAINERS_CONF": str(podman.settings("python", volumes))}
    with open_containers(tmp_path, podman, env=env) as containers:
        image = podman.image("torch", links, **settings)
        assert last_line(project.start(containers, VERSION, image=image)) == "1.0"
        source = {"main.py": "import addon, os; print(addon.VERSION, os.environ['RANK'])"}
        again = project.start(containers, image=image, script="main.py", files=source, memory_bytes=2 << 30)
        assert last_line(again) == "1.0 0" and was_cached(again)
    with open_containers(tmp_path / "bare", podman) as containers:
        assert "The image has no python" in failure(project.start(containers, "true"))


def test_pruning_keeps_what_is_in_use_or_was_used_lately(tmp_path):
    entries = {name: store.Entry(str(tmp_path), name, time.sleep) for name in ("held", "lately", "old")}
    for entry in entries.values():
        entry.publish()
    (tmp_path / "half-built").mkdir()
    for name in ("lately", "old"):
        entries[name].release()
    for name in ("held", "old"):
        os.utime(tmp_path / name / "ready", (0, 0))
    store.prune(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["held", "lately"]
    entries["held"].release()


@pytest.mark.full
def test_the_nodes_torch_stays_unless_it_is_ruled_out(bench, project):
    make_wheel(project.wheels, "torch", "99.0")
    make_wheel(project.wheels, "addon", "1.0", requires=[f"torch=={version('torch').partition('+')[0]}"])
    make_wheel(project.wheels, "addon", "2.0", requires=["torch==99.0"])
    project.write({"requirements.txt": "-f wheels\naddon"})
    assert last_line(project.start(bench, VERSION)) == "1.0"
    project.write({"requirements.txt": "-f wheels\naddon==2.0"})
    for _ in ("built", "cached"):
        assert last_line(job := project.start(bench, VERSION)) == "2.0"
        assert f"replace torch {version('torch')} with 99.0" in job.notices()


@pytest.mark.full
def test_a_package_of_the_nodes_that_a_pin_breaks_is_replaced_or_named(bench, project):
    make_wheel(project.wheels, "sqlparse", "0.1")
    project.write({"requirements.txt": "-f wheels\nsqlparse==0.1"})
    (job := project.start(bench, "true")).succeed()
    assert "may not work in this job: django" in job.notices() and "runyard" not in job.notices()

    make_wheel(project.wheels, "tomlkit", "0.1")
    make_wheel(project.wheels, "kernels", f"{version('kernels')}.1")
    project.write({"requirements.txt": "-f wheels\ntomlkit==0.1"})
    assert last_line(job := project.start(bench, "kernels-tool")).startswith(f"{version('kernels')}.1 ")
    assert job.notices() == ""


@pytest.mark.full
def test_a_file_with_hashes_can_name_another_torch_or_none(bench, project):
    for name in ("addon", "torch"):
        digest = hashlib.sha256(make_wheel(project.wheels, name, "99.0").read_bytes()).hexdigest()
        project.write({"requirements.txt": f"-f wheels\n{name}==99.0 --hash=sha256:{digest}"})
        assert last_line(project.start(bench, f"{name}-tool")).startswith("99.0 ")
