"""Choosing, prices and the catalogue from the command line, on a real server with stand-in GPUs."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from runyard.cli.main import app
from tests.support import nvml
from tests.support.server import Server

pytestmark = pytest.mark.full

NAMES = ["NVIDIA A100-SXM4-80GB"] * 4 + ["NVIDIA A100-PCIE-40GB"]
CARDS = [replace(card, name=name) for card, name in zip(nvml.h100s(5), NAMES, strict=True)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpus")
    env = nvml.build(folder, CARDS) | {"RUNYARD_CURRENCY": "EUR"}
    with Server(folder / "home", "--cpus", "10", env=env) as server:
        yield server


@pytest.fixture
def run(server):
    def run(line, *more, code=0):
        env = {"RUNYARD_URL": server.url, "RUNYARD_TOKEN": server.token}
        done = CliRunner().invoke(app, [*line.split(), *more], env=env)
        assert done.exit_code == code, (done.output, done.exception)
        return str(done.exception) if code == 1 else " ".join(done.output.split())

    return run


def test_an_accelerator_gets_the_cheapest_instance_and_info_says_why(run):
    assert run("admin instance price a100.80g.1 2.5") == "a100.80g.1 costs 2.50 EUR an hour."
    run("admin instance price a100.40g.1 3")
    assert "2.50 EUR 4 of 4" in run("instance list")
    launch = "job run --name a --follow --accelerator-type"
    show = ("-c", 'echo "<$CUDA_VISIBLE_DEVICES>"')
    assert f"<{CARDS[0].uuid}>" in run(launch, "NVIDIA A100", *show)
    info = run("job info --last")
    assert "Runs on a100.80g.1 in local Why The cheapest free instance that fits." in info
    assert "Passed over a100.40g.1 in local, 3.00 EUR an hour: It costs more." in info
    assert " EUR, at 2.50 EUR an hour" in info

    three = ",".join(card.uuid for card in CARDS[:3])
    assert f"<{three}>" in run(launch, "a100", "--accelerator-count", "3", *show)
    assert "a100.80g (up to 4 in local)" in run(launch, "A10", *show, code=1)

    assert "as in 2.50" in run("admin instance price a100.80g.1 2,50", code=1)
    run("admin instance price a100.80g.1", code=2)
    run("admin instance price a100.80g.1 --clear")
    assert "2.50" not in run("instance list")


def test_the_catalogue(run):
    run("admin image add team/bert --tag 22 --tag 21 --description", "For the lab")
    assert run("image list") == "NAME TAGS DESCRIPTION team/bert 22, 21 For the lab"
    run("admin image update team/bert --tag 23")
    assert [(image["tags"], image["description"]) for image in json.loads(run("image list --json"))] == [
        (["23"], "For the lab")
    ]
    assert 'Did you mean "team/bert"?' in run("admin image remove team/bret", code=1)
    run("admin image remove team/bert")
    assert run("image list --json") == "[]"
