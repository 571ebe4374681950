"""Pulls from real registries on loopback."""

import json
import os

import pytest

from tests.support.containers import PASSWORD, USER, Contents, Registry, printed
from training.supervisor.images import login, names
from training.supervisor.launch import Secrets

LOGIN = Secrets(set_up={login.USERNAME: USER, login.PASSWORD: PASSWORD})


def saying(text):
    return Contents(cmd=["echo", text])


def failure(replica):
    record = replica.wait()
    assert (record.cause, record.phase) == ("setup", "image"), (record, replica.log())
    return record.message


def pins(replica):
    return replica.events("resolved")[0]["values"]["image"]


@pytest.fixture
def private(podman, tmp_path):
    with Registry(tmp_path / "private", private=True) as registry:
        # Docker's own engine needs no telling that loopback speaks plain HTTP.
        podman.redirect_hub(registry.address, registry.address)
        yield registry
    podman.redirect_hub("127.0.0.1:1")


@pytest.mark.parametrize(
    ("typed", "full"),
    [
        ("python", "docker.io/library/python:latest"),
        ("python:3.12", "docker.io/library/python:3.12"),
        ("index.docker.io/python:3.12", "docker.io/library/python:3.12"),
        ("team/bert:21", "docker.io/team/bert:21"),
        ("localhost/bert", "localhost/bert:latest"),
        ("registry:5000/bert", "registry:5000/bert:latest"),
        ("[::1]:5000/a/b:1@sha256:ab", "[::1]:5000/a/b@sha256:ab"),
    ],
)
def test_a_name_in_full(typed, full):
    assert str(names.parse(typed)) == full


def test_a_pull_shows_progress_and_a_later_attempt_keeps_its_digest(containers, tmp_path):
    with Registry(tmp_path / "registry") as registry:
        name = registry.push("team/app:1", first := saying("first"))
        job = containers.start(image=name)
        assert printed(job) == "first\n"
        assert "Copying blob" in job.log(phase="image") and "\x1b" not in job.log()
        assert (pins(job)["name"], pins(job)["digest"]) == (name, first.digest)

        registry.push("team/app:1", saying("second"))
        again = containers.start(image=name, pins={key: pins(job)[key] for key in ("digest", "id")})
        new, wrong = containers.start(image=name), containers.start(image=f"{name}0")
        assert (printed(again), printed(new)) == ("first\n", "second\n")
        assert failure(wrong) == f"The registry has no image {name}0. Check its name and tag."


@pytest.mark.full
def test_a_private_image_is_only_for_the_team_with_the_login(
    private, each_runtime, podman, monkeypatch, tmp_path
):
    name = private.push("team/secret:1", contents := saying("private"))
    job = each_runtime.start(image=name, secrets=LOGIN)
    assert printed(job) == "private\n" and pins(job)["digest"] == contents.digest
    stored = [path.read_bytes() for path in job.spool.folder.rglob("*") if path.is_file()]
    encoded = login.encoded(USER, PASSWORD)
    assert [data for data in stored if PASSWORD.encode() in data or encoded.encode() in data] == []

    # The operator is logged in, in each place where a client looks.
    operator = tmp_path / "operator"
    for path in (".docker/config.json", ".config/containers/auth.json", "containers/auth.json", "auth.json"):
        (operator / path).parent.mkdir(parents=True, exist_ok=True)
        (operator / path).write_text(json.dumps({"auths": {private.address: {"auth": encoded}}}))
    for variable, path in [("HOME", ""), ("XDG_RUNTIME_DIR", ""), ("REGISTRY_AUTH_FILE", "auth.json")]:
        monkeypatch.setenv(variable, os.fspath(operator / path))
    wrong = Secrets(set_up=LOGIN.set_up | {login.PASSWORD: "guess"})
    others = [
        ("save a registry connection", {"image": name}),
        ("save a registry connection", {"image": f"{name}@{contents.digest}"}),
        ("the credentials in the team's", {"image": name, "secrets": wrong}),
        ("There is no image", {"image": f"localhost/team/secret@{contents.digest}"}),
        ("docker.io/library/", {"image": pins(job)["id"].removeprefix("sha256:")[:12]}),
    ]
    for cause, other in [(cause, each_runtime.start(team="other", **fields)) for cause, fields in others]:
        assert cause in failure(other)

    private.stop()
    own, other = each_runtime.start(image=name, secrets=LOGIN), each_runtime.start(image=name, team="other")
    assert printed(own) == "private\n" and "cannot be reached" in own.notices()
    assert f"The registry {private.address} cannot be reached" in failure(other)


@pytest.mark.full
def test_a_short_name_means_a_build_on_the_node_and_else_the_hub(containers, podman, tmp_path):
    podman.image("mine", cmd=["echo", "built here"])
    with Registry(tmp_path / "hub") as hub:
        podman.redirect_hub(hub.address)
        hub.push("library/python:3.12", saying("from the hub"))
        pulled, built = containers.start(image="python:3.12"), containers.start(image="mine")
        assert (printed(pulled), printed(built)) == ("from the hub\n", "built here\n")
    podman.redirect_hub("127.0.0.1:1")

    podman.image("mine", cmd=["echo", "built again"])
    assert printed(containers.start(image="mine", pins={"id": pins(built)["id"]})) == "built here\n"
    assert "There is no image localhost/yours:latest" in failure(containers.start(image="localhost/yours"))
