"""What a job launched through a real server is given."""

import pytest

from tests.support import nvml
from tests.support.server import Server
from tests.support.waiting import wait_for
from training.supervisor import isolation


def readings(server, job):
    series = server.client.telemetry(job)["series"]
    return {(one["device"], one["name"]): one["values"][-1] for one in series}


@pytest.mark.parametrize("mode", ["bubblewrap", "namespaces"])
def test_mounts_are_real_and_both_homes_are_hidden(tmp_path, mode):
    try:
        isolation.detect(mode)
    except ValueError as error:
        pytest.skip(str(error))
    (tmp_path / "operator").mkdir()
    (tmp_path / "operator" / "note").write_text("private")
    (tmp_path / "a.txt").write_text("data\n")
    with Server(
        tmp_path / "home", env={"RUNYARD_ISOLATION": mode, "HOME": str(tmp_path / "operator")}
    ) as server:
        server.client.push_dataset("wiki", tmp_path / "a.txt")
        server.client.create_workspace("code")
        mounts = {"datasets": [{"name": "wiki", "mount": "/data"}], "results": "/out"}
        checks = f"""exec 2>/dev/null
            cat /data/a.txt
            touch /data/new || echo dataset is read-only
            echo kept > /workspace/mount/note || echo workspace is read-only
            cat /workspace/mount/note
            cat {tmp_path}/operator/note {server.home}/admin.token || echo homes are hidden
            pwd"""
        texts = []
        for access in ("rw", "ro"):
            workspace = {"name": "code", "mount": "/workspace/mount", "mode": access}
            texts.append(server.text(server.run(checks, workspaces=[workspace], **mounts)["id"]))
    assert texts == [
        "data\ndataset is read-only\nkept\nhomes are hidden\n/out\n",
        "data\ndataset is read-only\nworkspace is read-only\nkept\nhomes are hidden\n/out\n",
    ]


@pytest.mark.full
def test_without_a_sandbox_a_recipe_still_finds_its_dataset(tmp_path):
    (tmp_path / "train.txt").write_text("".join(f"Line number {n} of the text.\n" for n in range(500)))
    with Server(tmp_path / "home", env={"RUNYARD_ISOLATION": "none"}) as server:
        server.client.push_dataset("text", tmp_path / "train.txt")
        params = {"train_data": "/no-such-folder/train.txt", "max_steps": 2, "max_length": 16}
        job = server.run(
            recipe="causal-lm", params=params, datasets=[{"name": "text", "mount": "/no-such-folder"}]
        )
        assert job["state"] == "succeeded", server.text(job["id"])
        assert [checkpoint["path"] for checkpoint in server.client.checkpoints(job["id"])] == ["checkpoint-2"]


def test_a_job_without_gpus_reports_its_own_use_and_no_gpu(server):
    job = server.submit("python -c 'held = b\"x\" * (200 << 20)\nwhile True: pass'")
    wait_for(lambda: readings(server, job).get(("job", "memory_bytes"), 0) > 200 << 20)
    found = readings(server, job)
    assert {device for device, _ in found} == {"job"}
    assert found["job", "cpu_percent"] > 0


@pytest.mark.full
def test_gpus_are_found_given_out_exclusively_and_measured(tmp_path):
    cards = nvml.h100s(4)
    cards[3].milliwatts = None
    with Server(tmp_path / "home", "--cpus", "8", env=nvml.build(tmp_path, cards)) as server:
        command = "echo $CUDA_VISIBLE_DEVICES; sleep 600"
        first, second, third = (server.submit(command, instance=f"h100.80g.{count}") for count in (2, 2, 1))
        given = [wait_for(lambda job=job: server.text(job)).strip().split(",") for job in (first, second)]
        assert given == [[card.uuid for card in cards[:2]], [card.uuid for card in cards[2:]]]
        assert "free GPUs" in server.client.job(third)["waiting_for"]

        found = wait_for(lambda: readings(server, second))
        assert {device for device, _ in found} == {"job", "gpu0", "gpu1"}
        assert [found[gpu, "utilization_percent"] for gpu in ("gpu0", "gpu1")] == [52, 53]
        assert [found[gpu, "power_watts"] for gpu in ("gpu0", "gpu1")] == [302.5, None]

        server.client.kill(second)
        server.wait_for_text(third, cards[2].uuid)


@pytest.mark.full
def test_a_script_that_uses_transformers_trainer_runs_unchanged(server):
    source = """
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
model = GPT2LMHeadModel(GPT2Config(vocab_size=8, n_layer=1, n_embd=8, n_head=1))
rows = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * 32
Trainer(model, TrainingArguments("out", max_steps=4, save_steps=2), train_dataset=rows).train()
"""
    job = server.run('python -c "$SOURCE"', env={"SOURCE": source})
    assert job["state"] == "succeeded", server.text(job["id"])
    assert [checkpoint["step"] for checkpoint in server.client.checkpoints(job["id"])] == [2, 4]
