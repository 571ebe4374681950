import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import BertForMaskedLM

from tests.support import bert
from tests.support.trees import write_tree
from training.engine.encoders.origins import bert_config
from training.engine.tokenization import train_bert_tokenizer
from training.recipes import causal_lm
from training.recipes.glue import program as glue_program
from training.recipes.masked_lm import program as masked_program
from training.recipes.pretrain import program
from training.recipes.squad import program as squad_program


@dataclass
class Run:
    results: Path
    exit_code: int
    out: str
    err: str

    @property
    def records(self):
        """Without progress, which goes by the clock."""
        lines = self.results.with_suffix(".jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines if "_total_steps" not in line]

    def series(self, name):
        return {record["step"]: record[name] for record in self.records if name in record}

    def checkpoints(self):
        return sorted(int(path.name.split("-")[1]) for path in self.results.glob("checkpoint-*"))

    def has_the_weights_of(self, other):
        mine, theirs = (load_file(run.results / "model/model.safetensors") for run in (self, other))
        return mine.keys() == theirs.keys() and all(torch.equal(mine[name], theirs[name]) for name in mine)


class Recipe:
    """Runs a recipe as a job would. Runs of the same name share their results and metrics file."""

    def __init__(self, folder, small, main=causal_lm.main, module=causal_lm.__name__):
        self.folder, self.small, self.main, self.module = folder, small, main, module

    def __call__(self, capsys, name="run", expect=0, **params):
        with pytest.MonkeyPatch.context() as patch:
            for variable, value in self.variables(name).items():
                patch.setenv(variable, value)
            capsys.readouterr()
            exit_code = self.main(self.arguments(**params))
        run = Run(self.folder / name, exit_code, *capsys.readouterr())
        assert run.exit_code == expect, run.err
        return run

    def variables(self, name):
        results = self.folder / name
        return {"RUNYARD_RESULTS": str(results), "RUNYARD_METRICS": str(results.with_suffix(".jsonl"))}

    def arguments(self, **params):
        """A parameter given as None takes the recipe's own default."""
        given = {name: value for name, value in (self.small | params).items() if value is not None}
        return ["--params", json.dumps(given, default=str)]

    def start(self, name, processes, **params):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        return subprocess.Popen(
            [*torchrun, f"--nproc-per-node={processes}", "-m", self.module, *self.arguments(**params)],
            env=os.environ | self.variables(name) | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, name, process, expect=0):
        try:
            out, err = process.communicate()
        finally:
            process.terminate()
        assert process.returncode == expect, err
        return Run(self.folder / name, process.returncode, out, err)

    def torchrun(self, name, processes, expect=0, **params):
        return self.finish(name, self.start(name, processes, **params), expect)


@pytest.fixture(autouse=True)
def one_thread():
    """The models are too small to gain from more, and threads stall each other on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.delenv("RUNYARD_RESUME_FROM", raising=False)
    text = tmp_path / "text.txt"
    text.write_text("".join(f"Crate {n} holds {n * 7 % 31} apples and {n % 5} pears.\n" for n in range(120)))
    return Recipe(tmp_path, {"train_data": text, "max_steps": 6, "batch_size": 4, "max_length": 16})


@pytest.fixture
def train(recipe, capsys):
    """Run in this process."""
    return lambda name="run", **params: recipe(capsys, name, **params)


@pytest.fixture
def pretraining(recipe):
    return Recipe(recipe.folder, recipe.small | {"checkpoint_every": 3}, program.main, program.__package__)


@pytest.fixture
def pretrain(pretraining, capsys):
    """Run in this process."""
    return lambda name="run", **params: pretraining(capsys, name, **params)


@pytest.fixture(scope="session")
def small_bert(tmp_path_factory):
    """The folder of an untrained BERT with its tokenizer."""
    folder = tmp_path_factory.mktemp("bert")
    tokenizer = train_bert_tokenizer(bert.TEXT.splitlines(), 320, 512)
    torch.manual_seed(0)
    BertForMaskedLM(bert_config(2, 32, len(tokenizer), max_position_embeddings=64)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _encoder_recipe(module, recipe, **small):
    return Recipe(recipe.folder, {"max_steps": 6, "batch_size": 4} | small, module.main, module.__package__)


@pytest.fixture
def masking(recipe):
    (text := recipe.folder / "crates.txt").write_text(bert.TEXT)
    shape = json.dumps({"hidden_size": 32, "intermediate_size": 64})
    return _encoder_recipe(masked_program, recipe, train_data=text, max_length=16, shape=shape)


@pytest.fixture
def classifying(recipe, small_bert):
    data = write_tree(recipe.folder / "glue", bert.glue_files())
    return _encoder_recipe(glue_program, recipe, train_data=data, model=small_bert)


@pytest.fixture
def answering(recipe, small_bert):
    data = write_tree(
        recipe.folder / "squad", dict.fromkeys(["train-v1.1.json", "dev-v1.1.json"], bert.squad_file())
    )
    return _encoder_recipe(squad_program, recipe, train_data=data, model=small_bert, max_length=32)


@pytest.fixture
def masked_lm(masking, capsys):
    return partial(masking, capsys)


@pytest.fixture
def glue(classifying, capsys):
    return partial(classifying, capsys)


@pytest.fixture
def squad(answering, capsys):
    return partial(answering, capsys)
