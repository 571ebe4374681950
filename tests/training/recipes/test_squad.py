import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tests.support import bert, needs
from training.catalog.squad import SquadParams
from training.recipes.squad.data import Question, QuestionSource
from training.recipes.squad.scores import scores
from training.recipes.squad.windows import examples_of, slide

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"


def test_it_learns_answers_beyond_the_first_window_and_then_answers_a_question(squad):
    run = squad(max_steps=80, batch_size=16, learning_rate=5e-3, dropout=0)
    assert run.series("eval/exact_match") == run.series("eval/f1") == {80: 100}
    assert run.series("eval/inferences_per_second")[80] > 0
    predictions = json.loads((run.results / "predictions.json").read_text())
    assert predictions == {f"q{n}": bert.FRUIT[n % 4] for n in range(16)}
    asked = squad(
        "asked", model=run.results, question="What is in it?", context="Crate 2 holds plums and is bad."
    )
    assert [record["_text"] for record in asked.records] == [{"name": "answer", "text": "plums"}]


@given(st.integers(0, 60), st.integers(0, 60), st.integers(1, 40), st.integers(24, 48), st.integers(2, 200))
def test_some_window_holds_the_answer_wherever_it_stands(small_bert, before, after, asked, length, stride):
    tokenizer = AutoTokenizer.from_pretrained(small_bert)
    context = f"{'good ' * before}crate holds{' bad' * after}"
    question = Question("a", "is " * asked, context, ("crate holds",), 5 * before)
    windows = slide([question], tokenizer, SquadParams(max_length=length, stride=stride))
    examples = examples_of(windows, 0, [question])
    spans = {
        tokenizer.decode(row.ids[first : last + 1])
        for row, (first, last) in zip(examples.rows, examples.labels, strict=True)
    }
    assert spans - {"[CLS]"} == {" crate holds"}
    assert all(len(row.ids) <= length and row.ids[-1] == tokenizer.sep_token_id for row in examples.rows)
    assert windows[-1].characters[-1, 1] == len(context)


def test_scores_ignore_case_articles_and_punctuation_and_take_the_best_answer():
    assert scores(["The  Eiffel-Tower!"], [["Paris", "eiffeltower"]]) == (100, 100)
    assert scores(["red red fox", "an"], [["a red dog", "cat"], ["theory"]]) == (0, pytest.approx(20))


def test_the_hubs_flat_form_is_read_like_the_nested_one(tmp_path):
    (tmp_path / "nested.json").write_bytes(bert.squad_file().decode().encode("utf-16"))
    nested = QuestionSource("a", str(tmp_path / "nested.json")).read("train")
    rows = [
        {"id": each.id, "question": each.text, "context": each.context}
        | {"answers": {"text": each.answers, "answer_start": [each.start]}}
        for each in nested
    ]
    (tmp_path / "flat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flat = QuestionSource("a", str(tmp_path / "flat.jsonl")).read("train")
    assert len(flat) == 16 and [vars(each) | {"origin": ""} for each in flat] == [
        vars(each) | {"origin": ""} for each in nested
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"answer_start": 14', '"answer_start": 3', "paragraph 1, question 1: the context has 'te 0 h' at 3"),
        ('[{"text": "apples", "answer_start": 14}]', "[]", "paragraph 1, question 1: has no answer"),
        ('"context"', '"text"', "paragraph 1: should have text under 'context'"),
        ("]}]}", "", "line 1: is not valid JSON"),
    ],
)
def test_a_bad_question_is_named(squad, tmp_path, old, new, cause):
    (tmp_path / "squad/train-v1.1.json").write_text(bert.squad_file().decode().replace(old, new))
    error = squad(expect=1).err
    assert "train-v1.1.json" in error and cause in error


def test_without_a_dev_file_whole_contexts_are_held_out(squad, tmp_path):
    assert "15 to train on, 1 to evaluate on" in squad(train_data=tmp_path / "squad/train-v1.1.json").out


@pytest.mark.full
def test_the_labs_question(squad):
    context = "My name is Harry and I grew up in Canada. I love apples."
    run = squad(model=DISTILBERT, question="What food does Harry like?", context=context, max_length=None)
    assert run.out.endswith("Answer: apples\n")


@pytest.mark.full
@pytest.mark.timeout(2400)
@pytest.mark.long
def test_distilberts_known_scores_on_the_questions_of_xquad(squad):
    xquad = needs.data("squad/xquad.en.json")
    run = squad(model=DISTILBERT, eval_data=xquad, max_steps=0, max_length=None, batch_size=8)
    assert [run.series(f"eval/{name}")[0] for name in ("exact_match", "f1")] == pytest.approx(
        [70, 81.48], abs=0.3
    )
    predictions = json.loads((run.results / "predictions.json").read_text())
    dev = {
        each.id: each.answers for each in QuestionSource("a", str(xquad.with_name("dev-v1.1.json"))).read()
    }
    against_dev = scores(list(predictions.values()), [dev[key] for key in predictions])
    print(against_dev, run.out)
    assert len(predictions) == 1190 and against_dev == pytest.approx((79.08, 86.72), abs=0.3)
