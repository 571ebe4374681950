"""Fill a new server with something of every kind, made by shell jobs. Its ids count from 1."""

import json

from tests.support.people import secret_of
from tests.support.trees import write_tree
from tests.support.waiting import wait_for

TRAINS = """
import json, math, os
from runyard import track
rate = float(os.environ["LR"])
for step in range(1, 201):
    loss = 2 + 7 * math.exp(-step * rate * 20) + math.sin(step) / 10
    track.log({"train/loss": loss, "train/tokens_per_second": 41000 + step % 7 * 300}, step)
    if step % 20 == 0:
        track.log({"eval/loss": loss + 0.2}, step)
        print(f"\\033[32mINFO\\033[0m evaluated after {step} steps")
os.mkdir("checkpoint-200")
open("checkpoint-200/weights", "w").write("0" * 4096)
track.checkpoint("checkpoint-200", 200)
spans = [("cpu_op", "aten::addmm", 0, 700), ("cpu_op", "aten::gelu", 700, 200), ("kernel", "sgemm", 50, 500)]
events = [dict(ph="X", cat=kind, name=name, ts=at, dur=took, pid=0, tid=0) for kind, name, at, took in spans]
json.dump({"traceEvents": events}, open("trace.json", "w"))
"""
TRAIN = 'python -c "$SOURCE"'
FILES = {
    "train.txt": b"The tower is 324 metres tall.\n" * 30,
    "labels.csv": b"sentence,label\n" + b"A fine and rather long sentence about nothing at all,1\n" * 8,
    "more/valid.txt": b"Less.\n",
}
STEPS = {"train": {"command": "true"}, "score": {"after": "train", "command": "exit 3"}}
GLUE = {"name": "glue", "finetune_hparams": {"finetune_ckpts": ["some/bert"], "tasks": ["cola", "sst2"]}}

FINISHED, FAILED, LONG_NAMED, RUNNING, QUEUED = 1, 2, 3, 8, 9


def fill(server, folder):
    """The server has two GPUs and four CPUs. Returns the secret of an invitation."""
    client, files = server.client, write_tree(folder / "files", FILES)
    client.create_team("speech")
    client.create_user("second-user", email="second-user@example.com", team="default")
    client.push_dataset("wikitext", files, team="default")
    client.create_workspace("bert", team="default")
    client.upload_to_workspace("bert", files, team="default")
    client.share_workspace("bert")
    client.create_secret("wandb-key", "a value of some length", team="default")
    login = {"username": "git", "password": "a value of some length"}
    client.create_connection("code", "git", "https://git.example.com/team/", team="default", **login)
    client.add_image("registry.example.com/team/trainer", tags=["1.0", "latest"], description="PyTorch")
    client.set_instance_price("h100.80g.2", 5.2)
    client.add_node("gpu-box-2")
    client.save_template("baseline", {"name": "baseline", "command": "python train.py"}, team="default")
    _run_jobs(server)
    client.wait_for_transfer(client.checkpoint_to_model(FINISHED, "gpt2-small")["id"])
    client.measure_storage()
    return secret_of(client.invite(team="default")["url"])


def _run_jobs(server):
    def submit(name, command, **spec):
        return server.submit(command, name=name, team="default", instance="cpu.1", **spec)

    mounts = {"datasets": [{"name": "wikitext"}], "workspaces": [{"name": "bert", "mount": "/bert"}]}
    env = {"SOURCE": TRAINS, "LR": "1e-3"}
    assert submit("gpt2-baseline", TRAIN, env=env, labels=["baseline"], **mounts) == FINISHED
    assert submit("tokenise", "python -c 'import sentencepeace'") == FAILED
    assert submit("n" * 150, f"echo {'x' * 300}; touch {'y' * 200}") == LONG_NAMED
    submit("rates", TRAIN, env={"SOURCE": TRAINS}, sweep={"values": {"LR": ["3e-4", "2e-3"]}})
    server.client.start_pipeline(json.dumps({"name": "train-and-score", "team": "default", "steps": STEPS}))
    server.client.wait_for_pipeline(1, timeout=200)
    for job in range(1, RUNNING):
        server.wait(job)

    # It holds the whole machine, so that all after it wait, and no recipe starts.
    whole = {"instance": "h100.80g.2", "ports": [8888], "env": env, "team": "default"}
    assert server.submit(f"{TRAIN}; sleep 3600", name="gpt2-medium", **whole) == RUNNING
    server.wait_for_text(RUNNING, "after 200 steps")
    assert submit("evaluate", "true") == QUEUED
    server.client.start_pipeline(json.dumps(GLUE | {"team": "default"}), scheme="finetune")
    wait_for(lambda: all(step["job"] for step in server.client.pipeline(2)["steps"]))
