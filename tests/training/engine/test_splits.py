import shutil

import pytest
from datasets import Dataset, DatasetDict

from training.catalog.causal_lm import CausalLMParams
from training.engine.console import UserError
from training.engine.data.corpus import choose_splits


def folder_of(root, *names):
    """Each file holds its own name, so the rows tell which files were read."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return str(root)


def chosen(**params):
    return {name: list(split.rows()) for name, split in choose_splits(CausalLMParams(**params)).items()}


@pytest.mark.parametrize(
    ("train", "evaluation", "unused"),
    [
        (
            ["wiki.train.part.raw"],
            ["wiki.valid.raw"],
            ["wiki.test.raw", "SOURCE.md", "README", "LICENSE.txt"],
        ),
        (["train/a.txt", "train/test_cases.txt"], ["dev/a.txt"], [".git/x.txt", "train/._a.txt"]),
        (["a.txt", "contest.txt"], ["Test-00001.txt"], ["cover.png"]),
        (["train.txt"], ["val.txt"], ["all.txt"]),
        (["a.txt", "b.txt", "the-train-robbery.txt"], None, []),
        (["test.txt"], None, []),
    ],
)
def test_splits_are_told_by_file_and_folder_names(tmp_path, train, evaluation, unused):
    splits = chosen(train_data=folder_of(tmp_path, *train, *(evaluation or []), *unused))
    assert (splits["train"], splits.get("eval")) == (train, evaluation)


def test_files_that_are_left_out_are_named(tmp_path, capsys):
    chosen(train_data=folder_of(tmp_path, "train.txt", "all.txt", "more.docx"))
    log = capsys.readouterr().out
    assert "no known format: more.docx" in log and "no split: all.txt" in log


def test_a_folder_given_for_training_and_evaluation_is_searched_once(tmp_path, capsys):
    folder = folder_of(tmp_path, "train.txt", "valid.txt", "more.docx")
    assert chosen(train_data=folder, eval_data=folder) == {"train": ["train.txt"], "eval": ["valid.txt"]}
    assert capsys.readouterr().out.count("more.docx") == 1
    with pytest.raises(UserError, match=r"^train_data: .* has no split 'other'"):
        chosen(train_data=folder, eval_data=folder, train_split="other")


def test_a_zip_file_reads_like_its_folder(tmp_path):
    folder = folder_of(tmp_path / "wiki", "w/train.txt", "w/valid.txt", "w/README.md", "__MACOSX/w/x.txt")
    archive = shutil.make_archive(tmp_path / "packed", "zip", folder)
    assert chosen(train_data=archive) == {"train": ["w/train.txt"], "eval": ["w/valid.txt"]}


def test_splits_of_a_saved_dataset_can_be_named(tmp_path):
    names = ["train_sft", "train_gen", "holdout"]
    DatasetDict({name: Dataset.from_dict({"text": [name]}) for name in names}).save_to_disk(tmp_path)
    splits = chosen(train_data=str(tmp_path), train_split="train_gen", eval_split="holdout")
    assert splits == {"train": ["train_gen"], "eval": ["holdout"]}
    with pytest.raises(UserError, match="Set train_split to one of: holdout, train_gen, train_sft"):
        chosen(train_data=str(tmp_path))


def test_eval_data_wins_over_the_training_datas_own_split(tmp_path):
    own, other = folder_of(tmp_path / "a", "train.txt", "valid.txt"), folder_of(tmp_path / "b", "other.txt")
    assert chosen(train_data=own, eval_data=other)["eval"] == ["other.txt"]


def test_with_no_steps_only_what_is_evaluated_is_read(tmp_path):
    folder = folder_of(tmp_path, "a.txt")
    assert chosen(max_steps=0, train_data=folder) == {"eval": ["a.txt"]}
    assert chosen(max_steps=0, train_data="/nowhere", eval_data=folder) == {"eval": ["a.txt"]}


@pytest.mark.parametrize("name", ["/no/such/folder", "./corpus", "corpus.jsonl"])
def test_a_missing_path_is_not_looked_for_on_the_hub(name):
    with pytest.raises(UserError, match="train_data: there is no file or folder"):
        chosen(train_data=name)
