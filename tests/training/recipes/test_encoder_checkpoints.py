"""Fine-tuning starts from any form of checkpoint, and never from random weights by accident."""

import functools
import json
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel

FORMS = {
    "plain": lambda weights, config: weights,
    "composer": lambda weights, config: {
        "state": {"model": {f"module.model.{name}": each for name, each in weights.items()}}
    },
    "composer with config": lambda weights, config: {
        "state": {
            "model": {f"model.{name}": each for name, each in weights.items()},
            "integrations": {"huggingface": {"model": {"config": {"content": config}}}},
        }
    },
    "nvidia": lambda weights, config: {
        "model": {
            name.replace("intermediate.dense", "intermediate.dense_act"): each
            for name, each in weights.items()
        },
        "epoch": 1,
    },
}


@pytest.fixture
def weights(small_bert):
    return load_file(small_bert / "model.safetensors")


@pytest.mark.parametrize("form", FORMS)
def test_a_bare_file_trains_like_the_folder(glue, small_bert, weights, tmp_path, form):
    saved = FORMS[form](weights, json.loads((small_bert / "config.json").read_text()))
    torch.save(saved, tmp_path / "ep0-ba9-rank0", _use_new_zipfile_serialization=form != "nvidia")
    run = glue("bare", model=tmp_path / "ep0-ba9-rank0", tokenizer=small_bert)
    assert run.has_the_weights_of(glue("folder"))
    assert ("comes with no config" in run.out) == (form != "composer with config")


def test_a_config_file_under_a_tilde_is_found(glue, small_bert, monkeypatch):
    monkeypatch.setenv("HOME", str(small_bert))
    assert glue(model="~/model.safetensors", config="~/config.json").checkpoints() == [6]


def test_a_file_is_downloaded_and_its_query_stays_out_of_errors(glue, small_bert):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=small_bert)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        run = glue("fetched", model=f"{url}/model.safetensors?signature=x", config=small_bert)
        missing = glue("missing", expect=1, model=f"{url}/gone.pt?signature=x")
        server.shutdown()
    assert run.has_the_weights_of(glue("folder"))
    assert f"model: {url}/gone.pt: the server answered 404." in missing.err


def test_a_checkpoint_of_another_architecture_is_refused(glue, small_bert, tmp_path):
    GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=320)).save_pretrained(
        tmp_path / "gpt"
    )
    assert "gpt is a gpt2, not an encoder" in glue(expect=1, model=tmp_path / "gpt").err
    bare = shutil.copy(tmp_path / "gpt/model.safetensors", tmp_path / "a.safetensors")
    assert "a.safetensors is of another architecture than BERT" in glue(expect=1, model=bare).err
    assert (
        "another architecture than this bert: it lacks" in glue(expect=1, model=bare, config=small_bert).err
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_hidden_layers": 3}, "it lacks bert.encoder.layer.2."),
        ({"num_hidden_layers": 1}, "no place for its bert.encoder.layer.1."),
        ({"intermediate_size": 8}, "is [128], not [8]"),
    ],
)
def test_weights_that_do_not_fit_their_config_are_refused(glue, small_bert, tmp_path, changes, cause):
    config = shutil.copytree(small_bert, tmp_path / "changed") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert cause in glue(expect=1, model=config.parent).err


def test_a_model_without_the_tasks_head_is_not_evaluated(glue, squad):
    assert "Fine-tune it first" in glue(expect=1, max_steps=0).err
    assert "has no qa_outputs" in squad(expect=1, question="Who?", context="I.").err


def test_a_resumed_fine_tune_equals_an_unbroken_one(glue, tmp_path):
    params = {"task": "mnli", "checkpoint_every": 3, "keep_checkpoints": 0}
    unbroken = glue("unbroken", **params)
    shutil.copytree(unbroken.results / "checkpoint-3", tmp_path / "resumed/checkpoint-3")
    assert glue("resumed", **params).has_the_weights_of(unbroken)
