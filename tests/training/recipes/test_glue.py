import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef

from tests.support import needs
from training.catalog.glue import TASKS, task_key
from training.engine.console import UserError
from training.recipes.glue import data
from training.recipes.glue.metrics import METRICS

LEARNS = {"max_steps": 40, "learning_rate": 5e-3, "dropout": 0}
SERIES = {
    "mnli": ["accuracy", "accuracy_mismatched"],
    "qqp": ["accuracy", "f1"],
    "mrpc": ["accuracy", "f1"],
    "cola": ["matthews"],
    "stsb": ["spearman"],
}


@pytest.mark.parametrize("task", TASKS)
def test_each_task_is_learnt_and_scored_by_its_own_metrics(glue, task):
    run = glue(task=TASKS[task].title, **LEARNS)
    scores = json.loads((run.results / "scores.json").read_text())
    names = SERIES.get(task, ["accuracy"])
    assert [name for name in scores if not name.startswith("loss")] == [*names, "score"]
    assert run.series("eval/score") == {40: np.mean([scores[name] for name in names])}
    assert scores["score"] > 0.85
    assert {len(each) for each in json.loads((run.results / "predictions.json").read_text()).values()} == {16}


def test_a_task_has_its_own_defaults(glue):
    run = glue(task="mrpc", max_steps=None, batch_size=None, save_model=False, checkpoint_every=2)
    assert "10ep is 5 steps of 32" in run.out and max(run.series("train/learning_rate").values()) == 8e-5
    assert not run.checkpoints() and not (run.results / "model").exists()


def test_the_head_is_kept_only_for_the_task_that_trained_it(glue):
    tuned = glue("tuned", task="sst2", **LEARNS)
    assert "fresh weights for bert.pooler.dense, classifier" in tuned.out
    same = glue("same", task="sst2", model=tuned.results, max_steps=0)
    assert same.series("eval/loss")[0] == pytest.approx(tuned.series("eval/loss")[40], rel=1e-4)
    onward, other = (glue(task, task=task, model=tuned.results, dropout=0) for task in ("sst2", "cola"))
    assert onward.series("train/loss")[1] < 0.4 < 0.6 < other.series("train/loss")[1]


def test_a_model_that_names_its_classes_in_another_order_is_scored_by_the_names(glue):
    model = glue("tuned", task="rte", **LEARNS).results / "model"
    config = json.loads((model / "config.json").read_text())
    config["id2label"] = {"0": "NOT_ENTAILMENT", "1": "ENTAILMENT"}
    (model / "config.json").write_text(json.dumps(config))
    assert glue(task="rte", model=model, max_steps=0).series("eval/accuracy") == {0: 0}


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 5), st.integers(0, 9)), min_size=2
    )
)
@pytest.mark.filterwarnings("ignore")
def test_the_metrics_agree_with_scikit_learn_and_scipy(rows):
    labels, guesses, similarities, estimates = np.array(rows).T
    for name, theirs in [("accuracy", accuracy_score), ("f1", f1_score), ("matthews", matthews_corrcoef)]:
        assert METRICS[name](labels, guesses) == pytest.approx(theirs(labels, guesses), abs=1e-9)
    theirs = np.nan_to_num(spearmanr(similarities, estimates).statistic)
    assert METRICS["spearman"](similarities, estimates) == pytest.approx(theirs, abs=1e-9)


def test_every_published_file_has_the_rows_that_its_source_states():
    source = needs.data("glue/SOURCE.md")
    stated = dict(re.findall(r"^\| (\S+\.tsv) \| ([0-9,]+) \|", source.read_text(), re.MULTILINE))
    found = {
        name: len(data.read_tsv(source.parent / name, TASKS[task_key(name.split("/")[0])])) for name in stated
    }
    assert len(found) == 21 and found == {name: int(rows.replace(",", "")) for name, rows in stated.items()}


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, newline):
    lines = [
        "Reviews\t\t",
        "",
        "Label\tSentence\t",
        '1\t"Café, she said\t',
        "",
        '0\t"a ""fine"" film"',
        '1\t"so" "so"',
    ]
    (tmp_path / "a.tsv").write_bytes(newline.join(lines).encode(encoding))
    assert data.read_tsv(tmp_path / "a.tsv", TASKS["sst2"]) == [
        data.Row((text,), label)
        for text, label in [('"Café, she said', 1), ('a "fine" film', 0), ('"so" "so"', 1)]
    ]


@pytest.mark.parametrize(
    ("task", "text", "cause"),
    [
        ("sst2", "sentence\tlabel\na\t1\nb\n", "a.tsv, line 3: has 1 columns, not 2"),
        ("sst2", "sentence\tlabel\na\t1\t0\n", "a.tsv, line 2: has 3 columns, not 2"),
        ("sst2", "sentence\tlabel\n\na\t2\n", "a.tsv, line 3: the label '2' is none of 0, 1"),
        ("sst2", "index\tsentence\n0\ta\n", "a.tsv, line 1: has no column 'label'"),
        ("sst2", "sentence\tlabel\n", "a.tsv has no rows"),
        ("sst2", "Export\nsentence;label\na;1\n", "a.tsv, line 2: has ';' between its columns, not tabs"),
        ("cola", "src,1,,a\n", "a.tsv, line 1: has 1 columns, not 4, with tabs between them"),
        ("cola", "src\t1\ta\n", "a.tsv, line 1: has 3 columns, not 4"),
        ("stsb", "sentence1\tsentence2\tscore\na\tb\tnan\n", "line 2: the score 'nan' is not a number"),
    ],
)
def test_a_bad_row_is_named_with_its_line(tmp_path, task, text, cause):
    (tmp_path / "a.tsv").write_text(text)
    with pytest.raises(UserError, match=re.escape(cause)):
        data.read_tsv(tmp_path / "a.tsv", TASKS[task])


def test_a_missing_folder_or_file_is_named(glue, tmp_path):
    (tmp_path / "glue/MNLI/dev_mismatched.tsv").unlink()
    (tmp_path / "glue/RTE").rename(tmp_path / "RTE")
    assert f"there is no folder {tmp_path}/glue/RTE" in glue(expect=1, task="rte").err
    assert "there is no folder" in glue(expect=1, task="qnli", train_data=tmp_path / "RTE").err
    assert "MNLI/dev_mismatched.tsv" in glue(expect=1, task="mnli").err


def test_the_hubs_columns_and_numbers_mean_the_same_as_the_files(monkeypatch):
    from datasets import Dataset

    table = {"premise": ["a", "b"], "hypothesis": ["c", "d"], "label": [2, 0], "idx": [0, 1]}
    splits = {
        "validation_matched": Dataset.from_dict(table),
        "train": Dataset.from_dict(table | {"label": [0, -1]}),
    }
    monkeypatch.setattr(data, "hub_dataset", lambda *_: splits)
    [rows] = data.read_splits("train_data", "nyu-mll/glue", "mnli", ("dev_matched",)).values()
    assert [(row.texts, TASKS["mnli"].classes[row.label]) for row in rows] == [
        (("a", "c"), "contradiction"),
        (("b", "d"), "entailment"),
    ]
    with pytest.raises(UserError, match="row 2: the label '-1'"):
        data.read_splits("train_data", "nyu-mll/glue", "mnli", ("train",))


@pytest.mark.full
def test_two_processes_match_one(classifying, glue):
    params = {"task": "stsb", "dropout": 0, "batch_size": 5, "learning_rate": 1e-3}
    one, two = glue("one", **params), classifying.torchrun("two", 2, **params)
    for name in ("train/loss", "eval/loss"):
        assert two.series(name) == pytest.approx(one.series(name), rel=1e-4)


@pytest.mark.full
@pytest.mark.long
def test_distilberts_known_accuracy(glue):
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    run = glue(model=model, train_data=needs.data("glue/SOURCE.md").parent, max_steps=0, batch_size=None)
    assert run.series("eval/accuracy") == {0: 794 / 872}


@pytest.mark.full
@pytest.mark.long
def test_the_smallest_bert_learns_sst2(glue):
    usual = {"max_steps": None, "batch_size": None, "train_data": needs.data("glue/SOURCE.md").parent}
    # The task's own rate is for BERT-base and 22 times the rows.
    run = glue(model="google/bert_uncased_L-2_H-128_A-2", learning_rate=3e-4, **usual)
    assert run.series("eval/accuracy")[563] >= 0.70


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ('sentence\tlabel\n"so it goes"\t1\n', '"so it goes"'),
        ('"sentence"\t"label"\n"so it goes"\t"1.0"\n', "so it goes"),
    ],
)
def test_quotes_around_a_text_are_its_own_unless_every_cell_has_them(tmp_path, content, text):
    (path := tmp_path / "dev.tsv").write_text(content)
    assert [(row.texts, row.label) for row in data.read_tsv(path, TASKS["sst2"])] == [((text,), 1)]
