"""The FlexAI tutorial, step for step: a secret, a private repository, a tokenised dataset and W&B."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs
from tests.support.git import GitServer
from tests.support.trackers import WANDB_OFFLINE, offline_run

EXAMPLE = Path(__file__).parents[2] / "examples/flexai"
KEY = "5ec2e7" * 6 + "abcd"
ARGUMENTS = """
    code/train.py --do_eval --do_train --dataset_name wikitext
    --tokenized_dataset_load_dir /input/gpt2-tokenized-wikitext --model_name_or_path /input/small-gpt2
    --output_dir /output-checkpoint --per_device_train_batch_size 8 --per_device_eval_batch_size 8
    --logging_steps 2 --save_steps 5 --eval_steps 5 --eval_strategy steps
    --max_steps 10 --max_eval_samples 8 --learning_rate 1e-2
"""


@pytest.mark.full
def test_the_tutorial(server, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel

    def runyard(*arguments, stdin=None):
        run = server.cli(*arguments, stdin=stdin)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    prepare = [sys.executable, EXAMPLE / "prepare_dataset.py", tmp_path / "tokens", "--block-size", "32"]
    subprocess.run([*prepare, "--source", needs.data("wikitext2")], check=True)
    GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=2, n_embd=32)).save_pretrained(tmp_path / "model")
    with GitServer(tmp_path / "git") as host:
        repository = host.repository("private/experiments")
        commit = repository.commit({f"code/{file.name}": file.read_text() for file in EXAMPLE.glob("*.*")})

        runyard("secret", "create", "flexai-wandb", stdin=KEY)
        connection = [f"{host.url}/private", "--kind", "git", "--username", host.username]
        runyard("connection", "create", "flexai-git", *connection, stdin=host.token)
        runyard("dataset", "push", "gpt2-tokenized-wikitext", tmp_path / "tokens")
        runyard("dataset", "push", "small-gpt2", tmp_path / "model")
        flags = [
            *("--name", "gpt2training-tracker", "--repository-url", repository.url),
            *("--dataset", "gpt2-tokenized-wikitext", "--dataset", "small-gpt2"),
            *("--secret", "WANDB_API_KEY=flexai-wandb", "--env", "WANDB_PROJECT=demo"),
            *(f"--env={name}={value}" for name, value in WANDB_OFFLINE.items()),
            *("--requirements-path", "code/requirements.txt", "--output", "/output-checkpoint"),
        ]
        submitted = json.loads(runyard("job", "run", *flags, "--json", "--", *ARGUMENTS.split()))
        job = server.wait(submitted["id"])

    log, results = server.text(job["id"]), server.results(job["id"])
    assert job["state"] == "succeeded", (job["diagnosis"], log)
    assert job["resolved"]["code"]["commit"] == commit
    logged = offline_run(results)
    assert (logged.run.display_name, logged.run.project) == ("gpt2training-tracker", "demo")
    losses = [row["train/loss"] for row in logged.history if "train/loss" in row]
    assert len(losses) == 5
    assert losses[-1] < losses[0] - 0.5
    assert [each["step"] for each in server.client.checkpoints(job["id"])] == [5, 10]
    assert "perplexity" in json.loads((results / "output-checkpoint/eval_results.json").read_text())
    assert server.files_holding(KEY) == server.files_holding(host.token) == []
