"""Under the real torchrun, with the real MinIO."""

import json
import signal
import socket
import threading
from contextlib import suppress

import psutil
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from tests.support.shards import numbered_rows, token_files
from tests.support.trees import write_tree
from tests.support.waiting import wait_for
from training.supervisor import handshake

pytestmark = pytest.mark.full

# The recipe, which also notes the first token of each sequence that it trains on.
NOTING = """
import os, sys, torch
from training.engine import next_token
from training.recipes.pretrain.program import main

real, passes = next_token.summed_loss, []

def noting(objective, batch):
    passes.append(batch.tensors["input_ids"][:, 0].tolist())
    if len(passes[-1]) > int(os.environ.get("MAX_SEQUENCES", 99)):
        real(objective, batch)
        raise torch.OutOfMemoryError
    with open(f"{os.environ['RUNYARD_RESULTS']}.{os.environ['RANK']}", "a") as notes:
        print(*passes[-1], file=notes)
    return real(objective, batch)

next_token.summed_loss = noting
sys.exit(main())
"""
TRIAL_PASSES = 2


@pytest.fixture
def noting(pretraining, tmp_path, monkeypatch):
    (tmp_path / "noting.py").write_text(NOTING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    pretraining.module = "noting"
    return pretraining


@pytest.fixture
def bucket(minio, monkeypatch):
    for name, value in minio.variables.items():
        monkeypatch.setenv(name, value)
    sources = {
        "web": token_files(numbered_rows(0, 900), 50),
        "code": token_files(numbered_rows(1000, 900), 70),
    }
    return minio.bucket(
        {f"{folder}/{name}": data for folder in sources for name, data in sources[folder].items()}
    )


def passes(folder, name, rank):
    lines = (folder / f"{name}.{rank}").read_text().splitlines()
    return [[int(number) for number in line.split()] for line in lines]


def test_a_mix_from_a_bucket_is_exact_and_a_killed_run_resumes_as_if_unbroken(
    noting, minio, bucket, tmp_path
):
    mix = {
        name: {"remote": f"s3://{bucket}/{name}", "proportion": p}
        for name, p in [("web", 0.8), ("code", 0.2)]
    }
    params = {"train_data": json.dumps(mix), "save_folder": f"s3://{bucket}/runs", "batch_size": 8}
    params |= {"max_steps": 120, "checkpoint_every": 40, "dropout": 0.1, "cache_gb": 1e-4}
    unbroken = noting.torchrun("unbroken", 2, **params)
    order = [passes(tmp_path, "unbroken", rank)[TRIAL_PASSES:] for rank in range(2)]
    seen = [number for own in order for batch in own for number in batch]
    assert len(set(seen)) == len(seen) == 960
    assert sum(number < 1000 for number in seen) / len(seen) == pytest.approx(0.8, abs=0.01)

    stored = {key.removeprefix("runs/unbroken/"): data for key, data in minio.contents(bucket).items()}
    for step in (40, 80, 120):
        assert {
            f"checkpoints/checkpoint-{step}/checkpoint.json",
            f"hf_checkpoints/checkpoint-{step}/config.json",
        } < set(stored)
    model = AutoModelForCausalLM.from_pretrained(
        write_tree(tmp_path / "got", stored) / "hf_checkpoints/checkpoint-120"
    )
    torch.testing.assert_close(
        dict(model.state_dict()), load_file(unbroken.results / "model/model.safetensors")
    )

    killed = noting.start("killed", 2, **params)
    wait_for((tmp_path / "killed/checkpoint-40").exists, timeout=120)
    for process in [*psutil.Process(killed.pid).children(), psutil.Process(killed.pid)]:
        process.kill()
    start = noting.finish("killed", killed, -signal.SIGKILL).checkpoints()[-1]
    for rank in range(2):
        (tmp_path / f"killed.{rank}").unlink()
    assert start < 120 and noting.torchrun("killed", 2, **params).has_the_weights_of(unbroken)
    assert [passes(tmp_path, "killed", rank)[TRIAL_PASSES:] for rank in range(2)] == [
        own[start:] for own in order
    ]
    assert (
        sum(key.startswith("runs/killed/") and key.endswith("/config.json") for key in minio.contents(bucket))
        == 6
    )


@pytest.mark.timeout(600)
@pytest.mark.parametrize("model", ["gpt2-tiny", pytest.param("dbrx-tiny", marks=pytest.mark.long)])
def test_fsdp_matches_ddp_and_resumes_on_another_number_of_processes(noting, pretrain, monkeypatch, model):
    params = {"model": model, "batch_size": 7, "eval_data": noting.small["train_data"], "max_eval_samples": 5}
    params |= {"prompts": "Crate 7"}
    monkeypatch.setenv("MAX_SEQUENCES", "2")
    sharded = noting.torchrun("fsdp", 3, parallelism="fsdp", activation_checkpointing="always", **params)
    assert "FSDP2" in sharded.out and "with 3 sequences in a pass, so it takes 1" in sharded.out
    assert len(list(sharded.results.glob("checkpoint-3/optimizer-*"))) == 3
    resuming = params | {"resume_from": sharded.results / "checkpoint-3"}
    others = [pretrain("alone", **resuming), noting.torchrun("ddp", 2, parallelism="ddp", **params)]
    if model == "gpt2-tiny":
        others.append(noting.torchrun("fewer", 2, parallelism="fsdp", **resuming))
    for other in others:
        for name in ("train/loss", "train/grad_norm", "eval/loss"):
            found = other.series(name)
            assert 6 in found and found == pytest.approx(
                {step: sharded.series(name)[step] for step in found}, abs=1e-4
            )
        assert other.series("_text")[6] == sharded.series("_text")[6]
        weights = [load_file(run.results / "model/model.safetensors") for run in (other, sharded)]
        torch.testing.assert_close(*weights, atol=2e-4, rtol=0)


def test_a_sharded_dbrx_trains_in_bf16(pretraining, pretrain):
    params = {"model": "dbrx-tiny", "eval_data": pretraining.small["train_data"], "prompts": "Crate"}
    sharded, plain = (
        pretraining.torchrun("fsdp", 2, parallelism="fsdp", precision="bf16", **params),
        pretrain(**params),
    )
    for name in ("train/loss", "eval/loss"):
        assert sharded.series(name) == pytest.approx(plain.series(name), abs=0.05)


def test_an_outage_in_the_middle_of_a_save_loses_nothing_and_shows_nothing_half(
    pretraining, minio, bucket, monkeypatch
):
    down, has_been_down = threading.Event(), threading.Event()

    def relay(visitor):
        if not down.is_set():
            with socket.create_connection(("127.0.0.1", minio.port)) as store:
                threading.Thread(target=copy, args=[store, visitor], daemon=True).start()
                copy(visitor, store)

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if b"model.safetensors" in data and not has_been_down.is_set():
                    has_been_down.set()
                    down.set()
                if down.is_set():
                    break
                target.sendall(data)
            for end in (source, target):
                end.shutdown(socket.SHUT_RDWR)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        handshake.serve(listener, None, relay)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        process = pretraining.start(
            "run", 1, save_folder=f"s3://{bucket}/runs", checkpoint_every=2, keep_checkpoints=1
        )
        wait_for((pretraining.folder / "run/model").exists, timeout=120)
        assert any("is kept until it can be sent" in line for line in process.stdout)
        assert not [key for key in minio.contents(bucket) if key.endswith("checkpoint.json")]
        down.clear()
        run = pretraining.finish("run", process)
    stored = minio.contents(bucket)
    assert run.checkpoints() == [2, 4, 6]
    for path in run.results.glob("checkpoint-*/*"):
        assert stored[f"runs/run/checkpoints/{path.relative_to(run.results)}"] == path.read_bytes()
