"""Scripts that know nothing of Runyard, on a real server."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import wait_for

TRAINER = """
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

model = GPT2LMHeadModel(GPT2Config(n_positions=8, n_embd=8, n_layer=1, n_head=1))
data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (64, 8))]
settings = TrainingArguments(
    "out", max_steps=12, logging_steps=3, eval_strategy="steps", eval_steps=6, use_cpu=True
)
trainer = Trainer(model, settings, train_dataset=data, eval_dataset=data)
trainer.train()
trainer.save_state()
if torch.distributed.is_initialized():  # or gloo now and then aborts the process as it exits
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""
EVERY_WAY = """
import os
import torch.distributed as dist
from torch.utils.tensorboard import SummaryWriter

dist.init_process_group("gloo")
with SummaryWriter("runs/first") as writer:
    for step in range(5):
        dist.barrier()
        writer.add_scalar("Loss/train", 1 / 2**step, step)
        print(f"step {step} | loss {1 / 2**step:.1f} | speed {step + int(os.environ['RANK']) * 100}")
    writer.add_text("sample", "<b>words</b>", 4)
dist.destroy_process_group()
"""


def run_script(server, source, processes):
    command = f'echo "$SOURCE" > t.py; torchrun --nproc-per-node {processes} --master-port $MASTER_PORT t.py'
    job = server.run(command, env={"SOURCE": source}, instance="cpu.2")
    assert job["state"] == "succeeded", server.text(job["id"])
    return job["id"]


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.full)])
def test_a_trainer_gives_exact_values_at_their_steps(server, processes):
    job = run_script(server, TRAINER, processes)
    logged = json.loads((server.results(job) / "out/trainer_state.json").read_text())["log_history"]
    for name, key, steps in [("train/loss", "loss", [3, 6, 9, 12]), ("eval/loss", "eval_loss", [6, 12])]:
        series = server.client.metric(job, name)
        assert (series["steps"], series["values"]) == (steps, [each[key] for each in logged if key in each])
    assert {each["source"] for each in server.client.latest_metrics(job)} == {"trainer"}
    assert server.client.job(job)["progress"]["step"] == 12
    assert {"name": "max_steps", "values": ["12"], "differs": False} in server.client.compare([job])[
        "parameters"
    ]


@pytest.mark.full
def test_a_value_that_two_ranks_both_print_and_write_appears_once(server):
    job = run_script(server, EVERY_WAY, 2)
    assert server.client.metric_names(job) == ["Loss/train", "speed"]
    loss = server.client.metric(job, "Loss/train")
    assert (loss["steps"], loss["values"], loss["rewound"]) == (
        [0, 1, 2, 3, 4],
        [1, 0.5, 0.25, 0.125, 0.0625],
        False,
    )
    assert server.client.metric(job, "speed")["steps"] == [0, 1, 2, 3, 4]
    assert server.client.metric(job, "loss", source="printed")["values"][2] == 0.2
    assert [(each["step"], each["text"]) for each in server.client.texts(job)] == [(4, "<b>words</b>")]


def test_the_command_line_shows_sorts_and_compares(server):
    first, second = (
        server.run(f"echo step 1 loss 9; echo step 2 loss {loss}", env={"LR": loss}, labels=["cli"])["id"]
        for loss in ("nan", "0.5")
    )
    assert server.cli("job", "metrics", second).stdout.split()[4:] == ["loss", "2", "0.5", "printed"]
    assert [
        each["value"] for each in json.loads(server.cli("job", "metrics", first, "loss", "--json").stdout)
    ] == [9, "NaN"]
    assert server.cli("job", "metrics", second, "--csv").stdout.splitlines()[-1].endswith(",0.5")
    assert server.cli("job", "logs", second, "--search", "STEP 2").stdout == "step 2 loss 0.5\n"
    compared = [
        " ".join(line.split()) for line in server.cli("job", "compare", first, second).stdout.splitlines()
    ]
    assert compared[-2:] == ["env.LR nan 0.5", "loss NaN (best 9) 0.5 (best 0.5)"]
    listed = server.cli("job", "list", "--label", "cli", "--sort", "-metric:loss").stdout.splitlines()
    assert [int(line.split()[0]) for line in listed[1:]] == [second, first]


@pytest.mark.full
def test_a_100_mb_line_costs_one_notice_and_no_other_point(server):
    line = "head -c 100000000 /dev/zero | tr '\\0' x; echo"
    job = server.run(f"({line}; echo '{{\"a\": 1}}') >> $RUNYARD_METRICS; {line}; echo loss=2")
    assert job["state"] == "succeeded"
    assert server.client.metric_names(job["id"]) == ["a", "loss"]
    assert ["metrics file" in event["message"] for event in job["history"] if not event["state"]] == [
        True,
        False,
    ]


def test_many_jobs_write_while_pages_read_and_nothing_is_lost(server):
    source = "for n in range(3000): track.log({'a': n, 'b': -n}, n); n % 10 or time.sleep(0.005)"
    jobs = [server.submit(f'python -c "import time; from runyard import track\n{source}"') for _ in range(8)]

    def watch(job):
        while server.state(job) != "succeeded":
            for route in ("jobs/?sort=metric:a", f"jobs/{job}/metrics/?latest=true", f"compare/?jobs={job}"):
                assert server.http.get(f"/api/v1/{route}").status_code == 200
            assert server.state(job) != "failed"
        return server.client.metric(job, "b", points=5000)["values"]

    with ThreadPoolExecutor(3) as readers:
        assert list(readers.map(watch, jobs)) == [[-n for n in range(3000)]] * 8
    assert "locked" not in server.output()


def test_exports_have_every_point_and_no_formula(server):
    job = server.submit("""echo '{"=1+1": -1, "b": "NaN"}' >> $RUNYARD_METRICS; sleep 600""")
    wait_for(lambda: server.client.telemetry(job)["series"] and server.client.metric_names(job))

    def rows(route, *columns):
        text = server.http.get(f"/api/v1/jobs/{job}/{route}").content.decode("utf-8-sig")
        return [tuple(map(row.get, columns)) for row in csv.DictReader(text.splitlines())]

    assert rows("metrics.csv", "name", "step", "value") == [("'=1+1", "0", "-1.0"), ("b", "0", "NaN")]
    samples = rows("telemetry.csv?names=memory_bytes", "device", "name", "value")
    assert {(device, name, float(value) > 0) for device, name, value in samples} == {
        ("job", "memory_bytes", True)
    }
