import json
import math

import pytest
import torch
from datasets import Dataset, DatasetDict
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from tests.support import needs
from training.catalog.presets import PRESETS
from training.engine import chunked_loss
from training.engine.causal_models import preset_config, size_of

SHAPE = {
    "vocab_size": 60,
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 32,
    "initializer_range": 0.5,
}
LLAMA = {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 8}
ROWS = [[(row + 3 * column) % 60 for column in range(5 + 4 * row)] for row in range(5)]


def saved_model(folder, kind="gpt2", **config):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SHAPE | config))
    model.save_pretrained(folder)
    return model.eval()


@pytest.fixture
def ids(tmp_path):
    Dataset.from_dict({"input_ids": ROWS}).save_to_disk(tmp_path / "ids")
    return {"train_data": tmp_path / "ids", "max_length": None}


@pytest.mark.parametrize(
    ("kind", "config"),
    [("gpt2", {}), ("llama", LLAMA), ("gemma2", LLAMA | {"final_logit_softcapping": 2.0})],
)
def test_evaluation_agrees_with_the_models_own_loss(train, tmp_path, ids, monkeypatch, kind, config):
    monkeypatch.setitem(chunked_loss.LOGITS_AT_ONCE, "cpu", 7 * 60)
    model = saved_model(tmp_path / "given", kind, **config)
    run = train(model=tmp_path / "given", max_steps=0, micro_batch_size=2, **ids)

    loss = correct = 0
    for row in map(torch.tensor, ROWS):
        output = model(input_ids=row[None], labels=row[None])
        loss += output.loss.item() * (len(row) - 1)
        correct += (output.logits[0, :-1].argmax(-1) == row[1:]).sum().item()
    targets = sum(len(row) - 1 for row in ROWS)
    assert run.series("eval/loss") == {0: pytest.approx(loss / targets, rel=1e-5)}
    assert run.series("eval/perplexity") == {0: pytest.approx(math.exp(loss / targets), rel=1e-4)}
    assert run.series("eval/accuracy") == {0: pytest.approx(correct / targets)}
    assert [path.name for path in run.results.iterdir()] == ["tensorboard"]


def test_a_trained_model_scores_the_same_when_loaded_again(train, recipe):
    text = recipe.small["train_data"]
    trained = train("trained", eval_data=text)
    as_model = train("as-model", model=trained.results / "model", max_steps=0)
    as_checkpoint = train("as-checkpoint", resume_from=trained.results, max_steps=0)
    assert (
        as_model.series("eval/loss")[0]
        == trained.series("eval/loss")[6]
        == as_checkpoint.series("eval/loss")[6]
    )


def test_from_scratch_takes_the_shape_and_fits_it_to_the_tokenizer(train, tmp_path):
    AutoConfig.for_model("llama", **SHAPE, **LLAMA).save_pretrained(tmp_path / "shape")
    tokenizer = train("first", max_steps=1).results / "model"
    run = train(model=tmp_path / "shape", from_scratch=True, tokenizer=tokenizer, dropout=0.25)
    config = AutoConfig.from_pretrained(run.results / "model")
    assert (config.model_type, config.attention_dropout) == ("llama", 0.25)
    assert config.vocab_size == len(AutoTokenizer.from_pretrained(tokenizer))


def test_a_preset_trains_on_gpt2_token_ids_with_no_tokenizer(train, tmp_path):
    split = Dataset.from_dict({"input_ids": [[464, 49000, 13, 198]] * 4})
    DatasetDict(train=split, test=split).save_to_disk(tmp_path / "ids")
    run = train(train_data=tmp_path / "ids", max_steps=2)
    assert AutoConfig.from_pretrained(run.results / "model").vocab_size == 50257
    assert "without a tokenizer" in run.out


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_builds_with_the_size_that_the_catalog_gives(name):
    preset = PRESETS[name]
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(preset_config(preset))
    assert model.num_parameters() == preset.size.parameters(preset.vocabulary)
    assert size_of(model) == preset.size
    assert model.config.max_position_embeddings >= preset.max_length


def refusal(train, **params):
    [line] = train(expect=1, **params).err.splitlines()
    return line


def test_a_model_that_does_not_fit_the_request_is_refused(train, tmp_path, ids):
    model = tmp_path / "given"
    saved_model(model)
    assert "max_length: 33 is beyond the 32 positions" in refusal(train, model=model, max_length=33)
    assert "Set tokenizer" in refusal(train, model=model)
    assert "holds no tokenizer" in refusal(train, tokenizer=model)
    assert f"Did you mean {model}?" in refusal(train, model=tmp_path)
    assert "model: there is no folder" in refusal(train, model=tmp_path / "missing")
    larger = train("larger", max_steps=1).results / "model"
    assert "beyond the model's vocabulary of 60" in refusal(train, model=model, tokenizer=larger)
    assert "Set tokenizer" in refusal(train, eval_data=ids["train_data"])


def test_missing_weights_are_never_silently_random(train, tmp_path, ids):
    saved_model(tmp_path / "given")
    weights = load_file(tmp_path / "given/model.safetensors")
    save_file(dict(list(weights.items())[1:]), tmp_path / "given/model.safetensors")
    assert "lacks 1 of the weights" in refusal(train, model=tmp_path / "given", **ids)


def test_contradictory_generation_settings_do_not_stop_the_first_save(train, tmp_path, ids):
    saved_model(tmp_path / "given")
    settings = {"do_sample": False, "temperature": 0.6, "eos_token_id": [1, 2]}
    (tmp_path / "given/generation_config.json").write_text(json.dumps(settings))
    saved = train(model=tmp_path / "given", **ids).results / "model"
    assert AutoModelForCausalLM.from_pretrained(saved).generation_config.eos_token_id == [1, 2]


def test_an_encoder_is_refused(train, tmp_path, ids):
    saved_model(tmp_path / "given", "bert", intermediate_size=32, initializer_range=0.02)
    assert "not a causal" in refusal(train, model=tmp_path / "given", **ids)


def test_code_that_comes_with_a_model_is_not_run(train, tmp_path):
    (tmp_path / "given").mkdir()
    config = {"model_type": "novel", "auto_map": {"AutoConfig": "novel.Config"}}
    (tmp_path / "given/config.json").write_text(json.dumps(config))
    (tmp_path / "given/novel.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "needs code of its own" in refusal(train, model=tmp_path / "given")
    assert not (tmp_path / "ran").exists()


@pytest.mark.full
@pytest.mark.parametrize("given_as", ["eval_data", "train_data"])
@pytest.mark.long
def test_gpt2_has_its_known_perplexity_on_wikitext(train, tmp_path, given_as):
    with (needs.data("wikitext2") / "wiki.test.raw").open(encoding="utf-8") as file:
        text = "\n\n".join(line if line.strip() else "" for line in file)
    tokens = AutoTokenizer.from_pretrained("openai-community/gpt2")(text).input_ids
    windows = [tokens[start : start + 1024] for start in range(0, 10 * 1024, 1024)]
    Dataset.from_dict({"input_ids": windows}).save_to_disk(tmp_path / "windows")
    params = {"train_data": None, "batch_size": None, "max_length": None, given_as: tmp_path / "windows"}
    run = train(model="openai-community/gpt2", max_steps=0, **params)
    assert run.series("eval/perplexity") == {0: pytest.approx(32.96, rel=0.001)}


@pytest.mark.full
def test_a_hub_model_is_fine_tuned_on_a_folder_of_wikitext(train):
    params = {"model": "distilbert/distilgpt2", "train_data": needs.data("wikitext2")}
    params |= {"max_length": 64, "max_eval_samples": 16}
    before, after = train("before", max_steps=0, **params), train("after", max_steps=8, **params)
    assert after.series("eval/loss")[8] < before.series("eval/loss")[0]
    assert "Training data: wiki.train.part.raw in" in after.out
    assert "Evaluation data: wiki.valid.raw in" in after.out
