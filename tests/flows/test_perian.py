"""The Perian tutorial, step for step: build an image, push it, and name it and an accelerator.

Podman, the registry, torch and the text are real. The A100 is a stand-in, so training is on the CPU.
"""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.docs import elsewhere
from tests.support import needs, nvml
from tests.support.containers import Registry, node_python
from tests.support.server import BIN, Server

pytestmark = pytest.mark.full

EXAMPLE = Path(__file__).parents[2] / "examples/perian"
CARDS = [replace(card, name="NVIDIA A100-SXM4-80GB") for card in nvml.h100s(2)]


def server_with_devices(folder):
    """Podman reads GPUs only from /etc/cdi and /run/cdi, so the server gets a /run of its own."""
    devices = [{"name": card.uuid, "containerEdits": {"env": [f"DEVICE={card.uuid}"]}} for card in CARDS]
    described = folder / "nvidia.json"
    described.write_text(json.dumps({"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}))
    inside = f'mount -t tmpfs run /run; mkdir /run/cdi; cp {described} /run/cdi; exec "$0" "$@"'
    program = folder / "server"
    program.write_text(f"#!/bin/sh\nexec unshare --mount sh -ec '{inside}' {BIN}/runyard-server \"$@\"\n")
    program.chmod(0o755)
    return program


def small_model_and_text(folder):
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=2, n_embd=32)).save_pretrained(folder / "model")
    AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder / "model")
    shutil.copy(needs.data("wikitext2") / "wiki.valid.raw", folder / "text.txt")
    return folder


def test_the_tutorial(podman, tmp_path):
    links, settings, volumes = node_python()
    env = podman.server_env | nvml.build(tmp_path, CARDS)
    env["CONTAINERS_CONF"] = str(podman.settings("python", volumes))
    with (
        Registry(tmp_path / "registry") as registry,
        Server(tmp_path / "home", "--cpus", "2", env=env, executable=server_with_devices(tmp_path)) as server,
    ):
        image = f"{registry.address}/workloads/pytorch-llm"
        base = podman.image("torch", links, **settings)
        options = [f"--build-arg=BASE={base}", "--network=host", "--isolation=chroot", "--pull=never"]
        podman("build", *options, *(f"--volume={each}" for each in volumes), "--tag", image, str(EXAMPLE))
        podman("push", "--tls-verify=false", image)
        podman("rmi", image)
        server.client.push_dataset("small", small_model_and_text(tmp_path / "small"))

        small = ["--dataset=small:/in", "--env=MODEL=/in/model", "--env=TEXT_FILE=/in/text.txt"]
        small += ["--env=MAX_STEPS=10", "--env=LEARNING_RATE=1e-2", "--env=HF_HUB_OFFLINE=1"]
        [line] = elsewhere.lines(elsewhere.RUN_AN_IMAGE, {r"registry\.example\.com\S+": image})
        run = server.cli(*shlex.split(line)[1:], *small)
        assert run.returncode == 0, run.stderr
        job = server.wait(1)
        info, log = server.cli("job", "info", "--last").stdout, server.text(1)

        assert job["state"] == "succeeded", (job["diagnosis"], log)
        for fact in ("pytorch-llm", "a100.80g.1 in local", "The smallest free instance", ":latest, sha256:"):
            assert fact in info
        assert "[image] Copying" in log and log.endswith("Training has finished.\n")
        losses = [float(loss) for loss in re.findall(r"'loss': '?([\d.]+)", log)]
        assert len(losses) == 10 and losses[-1] < losses[0] - 0.5
        assert [each["path"] for each in server.client.checkpoints(1)] == [
            "results/checkpoint-5",
            "results/checkpoint-10",
        ]
        assert list(server.results(1).rglob("events.out.tfevents.*"))

        both = {"image": image, "accelerator": {"type": "A100"}}
        pair = [server.submit("echo $DEVICE $CUDA_VISIBLE_DEVICES; sleep 600", **both) for _ in CARDS]
        for each, card in zip(pair, CARDS, strict=True):
            server.wait_for_text(each, f"\n{card.uuid} {card.uuid}\n")
