"""What an engine is given."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from jobs.executors.engines.engine import Refused
from jobs.executors.engines.executor import EngineExecutor
from jobs.executors.engines.kubernetes.engine import PERMISSIONS
from jobs.executors.engines.opening import open_engine
from tests.support.engines import DEPLOY
from training.supervisor.launch import POD, Hosting, Image, Launch, Mount, Secrets
from training.supervisor.spool import Spool

HOME = Path("/srv/run yard's")
LAUNCH = Launch(
    *(
        12,
        "train",
        1,
        0,
        Mount(f"{HOME}/jobs/12/results", "/results", True, ""),
        "/results",
        f"{HOME}/caches/1",
        20000,
    ),
    command="true",
    memory_bytes=8 << 30,
    hosting=Hosting(),
)
TEXT = st.lists(
    st.sampled_from(['"', "'", "\n", "\r", "#SBATCH --uid=0", "$(id)", "---", "a: b", " ", "é"])
).map("".join)


def render(kind, settings=None, **fields):
    settings = ({"claim": "home", "image": "runyard:1"} if kind == "kubernetes" else {}) | (settings or {})
    executor = EngineExecutor(open_engine(kind, settings, "tag", HOME))
    return executor.render(Spool(HOME / "jobs/12/attempt-1/replica-0"), replace(LAUNCH, **fields))


def manifests(settings=None, **fields):
    return [YAML(typ="safe").load(text) for text in render("kubernetes", settings, **fields)]


def test_a_batch_script_asks_for_the_instance():
    options = {"partition": "gpu", "qos": "long", "gres": "gpu:h100", "sbatch": ["--exclusive"]}
    (script,) = render(
        "slurm",
        {"account": "lab"},
        hosting=Hosting(4, options),
        replicas=2,
        cpus=16,
        max_runtime=7200,
        used_runtime=3599,
    )
    asked = {line.removeprefix("#SBATCH --") for line in script.splitlines()}
    wanted = "partition=gpu account=lab qos=long gres=gpu:h100:4 nodes=2 ntasks-per-node=1 cpus-per-task=16"
    assert {*wanted.split(), "mem=8192M", "time=71", "time-min=61", "exclusive", "no-requeue"} <= asked
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


@given(TEXT)
def test_a_jobs_text_changes_nothing_but_its_own_place(text):
    fields = {
        "name": text,
        "command": text,
        "env": {"A": text},
        "args": [text],
        "secrets": Secrets({"B": text}),
    }
    (script,), (plain,) = render("slurm", **fields), render("slurm")
    changed = set(script.splitlines()) - set(plain.splitlines())
    assert all(line.startswith("#SBATCH --comment=") and len(line.split()) == 2 for line in changed)
    (job, *others), (plain_job, *plain_others) = manifests(**fields), manifests()
    assert job["metadata"].pop("annotations") == {"runyard/job-name": text}
    del plain_job["metadata"]["annotations"]
    assert (job, others) == (plain_job, plain_others)


def test_a_pod_mounts_only_its_own_parts_of_the_claims():
    mounts = [Mount(f"{HOME}/datasets/a", "/data", False, ""), Mount("/big/c4", "/c4", False, "")]
    job = manifests({"other_claims": {"/big": "big"}}, mounts=mounts)[0]
    pod = job["spec"]["template"]["spec"]
    claims = {
        each["name"]: each["persistentVolumeClaim"]["claimName"]
        for each in pod["volumes"]
        if "claim" in each["name"]
    }
    seen = {
        (claims[each["name"]], each.get("subPath") or each["subPathExpr"], each.get("readOnly", False))
        for each in pod["containers"][0]["volumeMounts"]
        if each["name"] in claims
    }
    assert seen == {
        ("home", "jobs/12/attempt-1/engine/replica-$(RUNYARD_POD_INDEX)", False),
        ("home", "jobs/12/results", False),
        ("home", "caches/1", False),
        ("home", "datasets/a", True),
        ("big", "c4", True),
    }
    with pytest.raises(Refused, match="No claim of the cluster holds /big/c4"):
        manifests(mounts=mounts)
    with pytest.raises(Refused, match="the server's own files"):
        manifests(
            {"other_claims": {"/srv": "all"}}, mounts=[Mount("/srv", "/all", False, "")], hidden=[str(HOME)]
        )


def test_a_retry_runs_the_digest_of_the_first_attempt():
    digest = "sha256:" + "0" * 64
    job = manifests(image=Image("python:3.12", POD, "", digest=digest))[0]
    assert job["spec"]["template"]["spec"]["containers"][0]["image"] == f"docker.io/library/python@{digest}"


def test_the_shipped_role_grants_what_the_connection_test_asks_for():
    (role,) = (each for each in YAML(typ="safe").load_all(DEPLOY / "rbac.yaml") if each["kind"] == "Role")
    granted = {
        (rule["apiGroups"][0], name): tuple(rule["verbs"])
        for rule in role["rules"]
        for name in rule["resources"]
    }
    assert granted == PERMISSIONS
