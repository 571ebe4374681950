import json
import tempfile
import tracemalloc

import pytest
import torch
from datasets import Dataset, DatasetDict

from training.catalog.causal_lm import CausalLMParams
from training.engine.console import UserError
from training.engine.data.corpus import ModelNeeds, prepare_corpus
from training.engine.tokenization import train_tokenizer
from training.engine.world import World

LINES = [f"Line {number}, with a café and {number * 7} more words." for number in range(60)]


@pytest.fixture(scope="module")
def tokenizer():
    return train_tokenizer(LINES, 300, 64)


def prepare(data, tokenizer, **params):
    needs = ModelNeeds(tokenizer, vocabulary=300, positions=64, default_length=16)
    return prepare_corpus(CausalLMParams(train_data=str(data), **params), needs, World(torch.device("cpu")))


def rows(windows, tensor="input_ids"):
    return [windows.batch([index]).tensors[tensor][0].tolist() for index in range(len(windows))]


def decoded(windows, tokenizer):
    return tokenizer.decode([token for row in rows(windows) for token in row])


def jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_every_format_gives_the_same_tokens(tmp_path, tokenizer):
    dataset = Dataset.from_dict({"id": range(62), "text": ["", *LINES, " "]})
    (tmp_path / "a.txt").write_text("\n\n".join(LINES))
    dataset.to_json(tmp_path / "a.jsonl")
    dataset.to_json(tmp_path / "a.json.gz", lines=False, compression="gzip")
    dataset.to_csv(tmp_path / "a.csv")
    dataset.to_csv(tmp_path / "a.tsv", sep="\t")
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.with_format("torch").save_to_disk(tmp_path / "saved")
    DatasetDict(train=dataset).save_to_disk(tmp_path / "dict")
    prepared = {path.name: rows(prepare(path, tokenizer, max_steps=0).eval) for path in tmp_path.iterdir()}
    assert prepared == dict.fromkeys(prepared, prepared["a.txt"])


def test_text_is_packed_and_the_end_is_held_out_with_nothing_lost(tmp_path, tokenizer):
    corpus = prepare(jsonl(tmp_path / "a.jsonl", LINES), tokenizer)
    assert {len(row) for row in rows(corpus.train)} == {16}
    assert 0 < len(corpus.eval) < len(corpus.train) / 10
    assert decoded(corpus.train, tokenizer) + decoded(corpus.eval, tokenizer) == "\n".join(LINES) + "\n"


@pytest.mark.parametrize(
    ("texts", "separator", "expected"),
    [
        (["one\ntwo", "three"], "auto", "one\ntwo<|endoftext|>three<|endoftext|>"),
        (["one\n", "three"], "auto", "one\nthree\n"),
        (["one", "three"], "eos", "one<|endoftext|>three<|endoftext|>"),
        (["one\ntwo", "three"], "newline", "one\ntwo\nthree\n"),
    ],
)
def test_documents_end_in_eos_and_lines_in_a_newline(tmp_path, tokenizer, texts, separator, expected):
    corpus = prepare(jsonl(tmp_path / "a.jsonl", texts), tokenizer, max_steps=0, separator=separator)
    assert decoded(corpus.eval, tokenizer) == expected


def test_tokenised_rows_stay_whole_without_their_padding_and_keep_their_labels(tmp_path):
    records = [
        {"input_ids": list(range(40))},
        {"input_ids": [0, 7, 8, 9], "attention_mask": [0, 1, 1, 1], "labels": [-100, -100, -100, 9]},
        {"input_ids": [1, 2], "labels": [-100, -100]},
    ]
    windows = prepare(jsonl(tmp_path / "a.jsonl", records), None, max_steps=0).eval
    assert rows(windows) == [list(range(40)), [7, 8, 9]]
    assert rows(windows, "targets") == [[*range(1, 40), -100], [-100, 9, -100]]
    assert windows.batch([0, 1]).targets == 40


def test_max_length_cuts_tokenised_rows_into_pieces(tmp_path):
    data = jsonl(tmp_path / "a.jsonl", [{"input_ids": list(range(70))}])
    assert rows(prepare(data, None, max_steps=0, max_length=40).eval) == [[*range(40)], [*range(40, 70)]]
    with pytest.raises(UserError, match="has 70 tokens, and the model has 64 positions"):
        prepare(data, None, max_steps=0)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"input_ids": [1, 2]}, {"input_ids": [1, 300]}], "line 2: token id 300 is beyond the vocabulary"),
        ([{"input_ids": [1]}], "no token to predict"),
        (["", " "], "There is no text in"),
        (["short"], "too few to hold some out"),
    ],
)
def test_unusable_data_is_refused(tmp_path, tokenizer, records, message):
    with pytest.raises(UserError, match=message):
        prepare(jsonl(tmp_path / "a.jsonl", records), tokenizer)


def test_nothing_is_left_beside_the_data_or_in_the_temp_folder(tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Dataset.from_dict({"text": LINES}).save_to_disk(tmp_path / "data")
    before = sorted(tmp_path.rglob("*"))
    corpus = prepare(tmp_path / "data", tokenizer)
    assert sorted(tmp_path.rglob("*")) == before
    assert decoded(corpus.train, tokenizer).startswith(LINES[0])


def test_other_data_at_the_same_path_is_read_anew(tmp_path, tokenizer):
    for text in ["first text", "other text"]:
        Dataset.from_dict({"text": [text]}).save_to_disk(tmp_path)
        assert decoded(prepare(tmp_path, tokenizer, max_steps=0).eval, tokenizer) == text + "\n"


@pytest.mark.full
def test_memory_stays_flat_at_ten_times_the_data(tmp_path, tokenizer):
    def peak(copies):
        (tmp_path / "a.txt").write_text(("\n".join(LINES) + "\n") * copies)
        tracemalloc.start()
        try:
            prepare(tmp_path / "a.txt", tokenizer, max_length=64)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3000) < 1.3 * peak(300)
