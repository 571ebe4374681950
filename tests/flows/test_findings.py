"""Jobs that are stuck, slow, wasteful or diverging, and healthy ones that look it."""

import pytest

from tests.support import nvml, scripts
from tests.support.scripts import JOIN, LEAVE
from tests.support.server import Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

TRACK = "from runyard import track\n"
STEPS = TRACK + "for step in range(20): track.log({'loss': 3 / (step + 1)}, step=step); time.sleep(0.01)\n"
QUICK, ROLLBACK = {"patience": "2s"}, {"diverged": "rollback"}
ASLEEP = """
for step in range(100):
    track.log({"loss": 1 / (step + 1)}, step=step)
    while rank == 1 and step == 10 and not os.path.exists("/results/go"):
        time.sleep(0.5)
    dist.all_reduce(torch.ones(1))
while not os.path.exists("/results/end"):
    track.log({"loss": 0.01}); time.sleep(0.1)
"""
# Its weights turn to NaN at step 120 unless the steps are smaller than its own rate would make them.
FRAGILE = """
import torch
weight = torch.nn.Parameter(torch.ones(1))
optimizer, first = torch.optim.SGD([weight], lr=0.01), 1
if path := os.environ.get("RUNYARD_RESUME_FROM"):
    saved = torch.load(f"{path}/state.pt")
    weight.data, first = saved["weight"], saved["step"] + 1
    optimizer.load_state_dict(saved["optimizer"])
for step in range(first, 301):
    loss, before = (weight**2).sum() / 2, weight.item()
    track.log({"loss": loss}, step=step)
    optimizer.zero_grad(); loss.backward(); optimizer.step()
    if step == 119 and 1 - weight.item() / before > 0.0075:
        weight.data *= float("nan")
    if step % 50 == 0:
        os.mkdir(path := f"/results/checkpoint-{step}")
        state = {"weight": weight.data, "step": step, "optimizer": optimizer.state_dict()}
        torch.save(state, f"{path}/state.pt")
        track.checkpoint(path, step)
    time.sleep(PAUSE)
"""
HEALTHY = {
    "alarming words": STEPS
    + "print('CUDA out of memory. NaN loss! Xid 79, NCCL timeout, No space left on device')",
    "a handled error": STEPS
    + "import traceback\ntry: import absent\nexcept ImportError: traceback.print_exc()",
    "other series that are NaN": STEPS
    + "track.log({'eval/loss': float('nan'), 'loss_scale': float('inf')}, step=20)",
    "a spike that passes": TRACK
    + "for s in range(300): track.log({'loss': 50 if 150 < s < 160 else 1 + 9 / (s + 1)}, s)",
    "one batch's NaN": TRACK
    + "for s in range(9): track.log({'loss': float('nan') if s == 4 else 1}, s); time.sleep(0.5)",
    "a long evaluation by another program": STEPS + "os.system('timeout 9 sh -c \\'while :; do :; done\\'')",
    "a loss around zero": TRACK + "for s in range(300): track.log({'policy_loss': (s % 7 - 3) * s / 100}, s)",
    "a long evaluation that computes": STEPS
    + "end = time.time() + 9\nwhile time.time() < end: sum(range(999999))\n",
    "a long evaluation that waits": STEPS + "def evaluate(): time.sleep(9)\nevaluate()",
    "a long evaluation on one rank": JOIN
    + STEPS
    + "def evaluate(): time.sleep(9)\nrank or evaluate()\ndist.barrier()",
    "a long start": "time.sleep(9)\n" + STEPS,
    "a pause that prints": STEPS + "for _ in range(18): print('uploading'); time.sleep(0.5)",
    "even ranks": JOIN
    + TRACK
    + "for s in range(250): time.sleep(0.04); dist.barrier(); track.log({'loss': 1.0}, s)",
}
TRAINER = """
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

path = os.environ.get("RUNYARD_RESUME_FROM")
class Poison(TrainerCallback):
    def on_step_end(self, args, state, control, model, **rest):
        if state.global_step == 13 and not path:
            model.lm_head.weight.data *= float("nan")

model = GPT2LMHeadModel(GPT2Config(n_positions=8, n_embd=8, n_layer=1, n_head=1))
data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(50, (64, 8))]
settings = TrainingArguments("/results/out", max_steps=30, logging_steps=2, save_steps=10, use_cpu=True)
Trainer(model, settings, train_dataset=data, callbacks=[Poison()]).train(resume_from_checkpoint=path)
"""
# It announces no checkpoint, numbers them by epoch, and runs on until it is stopped.
PLAIN = """
if path := os.environ.get("RUNYARD_RESUME_FROM"):
    sys.exit(print("from", path))
for step in range(1, 200):
    track.log({"loss": 1.0 if step < 25 else float("nan")}, step)
    time.sleep(0.02)
    if step in SAVED:
        os.mkdir(folder := f"/results/checkpoint-{step // 10}")
        open(f"{folder}/state", "w").close()
time.sleep(600)
"""
NOTEBOOK = """
import jupyter_client
manager, kernel = jupyter_client.manager.start_new_kernel()
kernel.execute_interactive(CELL)
time.sleep(14)
manager.shutdown_kernel(now=True)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, cards = tmp_path_factory.mktemp("findings"), nvml.h100s(2)
    cards[1].utilization = 0
    with Server(
        folder / "home", "--cpus", "32", env=nvml.build(folder, cards) | {"RUNYARD_RETRY_SECONDS": "0"}
    ) as server:
        server.client.create_instance("cards", cpus=1, gpus=2)
        yield server


def finding(server, job_id):
    def found():
        job = server.client.job(job_id)
        assert job["findings"] or not job["ended_at"], server.text(job_id)
        return job["findings"]

    return wait_for(found, timeout=200)[0]


def test_healthy_jobs_get_no_finding(server, tmp_path):
    def submit(source):
        return (
            scripts.submit(server, tmp_path, source + LEAVE, watch=QUICK, processes=2)
            if JOIN in source
            else scripts.submit(server, tmp_path, source, watch=QUICK, command="python train.py")
        )

    jobs = {name: submit(source) for name, source in HEALTHY.items()}
    cell = f"CELL = {'import time; ' + STEPS!r}\n"
    jobs["an idle notebook on an idle GPU"] = scripts.submit(
        server,
        tmp_path,
        NOTEBOOK,
        cell,
        command="python train.py",
        instance="cards",
        ports=[8888],
        watch=QUICK,
    )
    ended = {name: server.wait(job_id) for name, job_id in jobs.items()}
    assert {
        name: (job["state"], job["findings"], job["diagnosis"]) for name, job in ended.items()
    } == dict.fromkeys(jobs, ("succeeded", [], None))
    assert all(server.client.metric_names(job_id) for job_id in jobs.values())


@pytest.mark.parametrize("shape", [{"processes": 3}, {"replicas": 2}], ids=["one replica", "two"])
def test_a_rank_asleep_before_a_collective_is_pointed_at(server, tmp_path, shape):
    job_id = scripts.submit(server, tmp_path, ASLEEP + LEAVE, JOIN + TRACK, watch=QUICK, **shape)
    found = finding(server, job_id)
    assert (found["kind"], found["details"]["odd_ranks"]) == ("stuck", [1])
    assert (
        "Rank 1 is in <module>, at train.py:" in found["summary"]
        and " in all_reduce, at train.py:" in found["summary"]
    )
    others = [0, 2] if "processes" in shape else [0]
    assert [(group["ranks"], group["odd"]) for group in server.client.stacks(job_id)["groups"]] == [
        ([1], True),
        (others, False),
    ]
    assert "Rank 1, the odd one:" in server.cli("job", "stacks", job_id).stdout
    (server.results(job_id) / "go").touch()
    wait_for(lambda: finding(server, job_id)["cleared_at"])
    (server.results(job_id) / "end").touch()
    job = server.wait(job_id)
    assert job["state"] == "succeeded" and job["time_spent"]["idle"] > 2


def test_a_stuck_job_is_stopped_by_its_policy_and_retried(server, tmp_path):
    source = STEPS + "time.sleep(600)"
    job = server.wait(
        scripts.submit(
            server, tmp_path, source, command="python train.py", watch=QUICK | {"stuck": "stop"}, retries=1
        )
    )
    assert (job["state"], job["reason"], job["attempts"], job["diagnosis"]["cause"]) == (
        "failed",
        "stuck",
        2,
        "stuck",
    )


def test_a_heartbeat_does_not_hide_a_hang(server, tmp_path):
    source = STEPS + "os.system('while sleep 1; do echo alive; done &'); time.sleep(600)"
    job_id = scripts.submit(server, tmp_path, source, command="python train.py", watch=QUICK)
    assert finding(server, job_id)["kind"] == "stuck"
    server.client.kill(job_id)


def test_a_rank_that_is_always_slower_is_shown(server, tmp_path):
    source = "while True: time.sleep(0.2 * (rank == 2)); dist.barrier(); track.log({'loss': 1.0})"
    found = finding(
        server, job_id := scripts.submit(server, tmp_path, source, JOIN + TRACK, processes=3, watch=QUICK)
    )
    server.client.kill(job_id)
    assert (found["kind"], found["details"]) == ("slow_rank", {"rank": 2})


def test_a_starved_loader_and_an_idle_gpu(server, tmp_path):
    source = """
        import torch
        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 10**6
            def __getitem__(self, index): time.sleep(0.1); return index
        for row in torch.utils.data.DataLoader(Rows(), num_workers=1): track.log({"loss": 1.0})
    """
    starved = scripts.submit(server, tmp_path, source, TRACK, command="python train.py", watch=QUICK)
    source = "while True: track.log({'loss': 1.0}); time.sleep(0.1)"
    policy = QUICK | {"wasteful": "stop"}
    idle = server.wait(
        scripts.submit(
            server, tmp_path, source, TRACK, command="python train.py", instance="cards", watch=policy
        )
    )
    assert (idle["state"], idle["reason"], idle["findings"][0]["details"]) == (
        "killed",
        "wasteful",
        {"gpus": [{"replica": 0, "number": 1}]},
    )
    assert finding(server, starved)["kind"] == "starved_loader"
    server.client.kill(starved)


def test_a_gpu_that_heat_slows_all_the_time(tmp_path):
    cards = nvml.h100s(1)
    cards[0].throttle_reasons = 0x20
    with Server(tmp_path / "home", env=nvml.build(tmp_path, cards)) as server:
        server.client.create_instance("card", cpus=1, gpus=1)
        source = "while True: track.log({'loss': 1.0}); time.sleep(0.1)"
        spec = {"command": "python train.py", "instance": "card", "watch": QUICK}
        found = finding(server, job_id := scripts.submit(server, tmp_path, source, TRACK, **spec))
        server.client.kill(job_id)
    assert (found["kind"], found["details"]) == ("throttled_gpu", {"gpus": [{"replica": 0, "number": 0}]})


@pytest.mark.parametrize("pause", [0, 0.03], ids=["it ends before it is stopped", "it is stopped"])
def test_a_nan_at_step_120_rolls_back_to_step_100_and_finishes(server, tmp_path, pause):
    prologue = f"{TRACK}PAUSE = {pause}\n"
    job = server.wait(
        scripts.submit(server, tmp_path, FRAGILE, prologue, command="python train.py", watch=ROLLBACK)
    )
    assert (job["state"], job["attempts"]) == ("succeeded", 2), job["history"]
    (found,) = job["findings"]
    assert found["action"] == "rolled_back"
    assert {"step": 120, "checkpoint_step": 100, "lr_scale": 0.5}.items() <= found["details"].items()
    kept = server.client.metric(job["id"], "loss")
    assert kept["steps"] == list(range(1, 301)) and "NaN" not in kept["values"]
    assert kept["values"][200] / kept["values"][199] == pytest.approx(0.995**2, rel=1e-4)
    old = server.http.get(
        f"/api/v1/jobs/{job['id']}/metrics/", params={"name": "loss", "superseded": True}
    ).json()
    assert old["steps"][0] == 101 and old["values"][19] == "NaN"
    assert [(each["step"], each["attempt"]) for each in server.client.checkpoints(job["id"])][1:3] == [
        (100, 1),
        (150, 2),
    ]
    if pause:
        assert job["time_spent"]["repeated"] > 19 * pause


def test_an_unchanged_trainer_that_hides_its_nan_rolls_back(server, tmp_path):
    job_id = scripts.submit(server, tmp_path, TRAINER, command="python train.py", watch=ROLLBACK)
    job = server.wait(job_id)
    assert (job["state"], job["findings"][0]["details"]["checkpoint_step"]) == ("succeeded", 10)


@pytest.mark.parametrize("saved", [(10, 20), (10, 20, 30)], ids=["the last", "one before"])
def test_plain_folders_are_judged_by_their_times(server, tmp_path, saved):
    prologue = f"{TRACK}SAVED = {saved}\n"
    job_id = scripts.submit(server, tmp_path, PLAIN, prologue, command="python train.py", watch=ROLLBACK)
    assert server.wait(job_id)["state"] == "succeeded"
    assert "from /results/checkpoint-2" in server.text(job_id)


def test_checkpoints_that_cannot_be_set_aside_end_the_job(server, tmp_path):
    prologue = f"{TRACK}SAVED = 10, 26\nopen('/results/diverged', 'w').close()\n"
    job = server.wait(
        scripts.submit(server, tmp_path, PLAIN, prologue, command="python train.py", watch=ROLLBACK)
    )
    assert (job["state"], job["reason"]) == ("failed", "diverged")
    assert "cannot be set aside" in job["diagnosis"]["summary"]


def test_the_other_policies_and_a_rollback_with_nowhere_to_go(server):
    command = (
        """echo '{"step": 1, "loss": 1}{"step": 2, "loss": NaN}' | sed 's/}{/}\\n{/' >> $RUNYARD_METRICS"""
    )
    told, stopped, stranded = (
        server.run(command, watch={"diverged": each}, retries=1) for each in ("tell", "stop", "rollback")
    )
    assert (told["state"], told["findings"][0]["summary"]) == (
        "succeeded",
        "The loss became NaN at step 2.",
    )
    assert (stopped["state"], stopped["reason"], stopped["attempts"]) == ("failed", "diverged", 1)
    assert stopped["diagnosis"]["fix"]["changes"] == {"watch": {"diverged": "rollback"}}
    assert stranded["diagnosis"]["summary"].endswith("It has no checkpoint from before that.")


def test_a_recipe_goes_back_with_a_lower_rate(server):
    params = {
        "model": "gpt2-tiny",
        "max_steps": 400,
        "checkpoint_every": 10,
        "keep_checkpoints": 0,
        "log_every": 1,
    }
    params |= {
        "batch_size": 2,
        "max_length": 16,
        "learning_rate": 1e-3,
        "schedule": "constant",
        "warmup_steps": 0,
    }
    job_id = server.submit(recipe="causal-lm", params=params, watch={"diverged": "rollback", "loss": "probe"})
    wait_for(lambda: len(server.client.checkpoints(job_id)) >= 2, timeout=200)
    points = "".join(f'{{"step": {step}, "probe": NaN}}\n' for step in (15, 16, 17))
    server.client.exec(job_id, f"printf '{points}' >> $RUNYARD_METRICS")
    wait_for(lambda: "Resuming from /results/checkpoint-10 " in server.text(job_id), timeout=200)
    wait_for(lambda: server.client.metric(job_id, "train/learning_rate")["values"][-1] == 5e-4)
    server.client.kill(job_id)
    assert (server.results(job_id) / "diverged/attempt-1-checkpoint-20").is_dir()
