import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from training.catalog import RECIPES, STARTER_PARAMS

Params = RECIPES["causal-lm"].params


def test_the_catalog_imports_nothing_heavy():
    code = "import sys, training.catalog; print({'torch', 'transformers', 'django'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_every_parameter_can_become_a_form_field(recipe):
    for name, field in recipe.params.model_json_schema()["properties"].items():
        assert "default" in field and field["title"] and "\n" not in field["description"], name
        kinds = {option["type"] for option in field.get("anyOf", [field])}
        assert kinds <= {"string", "integer", "number", "boolean", "null"}, name


def test_only_the_common_parameters_are_unfolded():
    fields = Params.model_json_schema()["properties"]
    assert [name for name, field in fields.items() if not field.get("advanced")] == [
        *["model", "train_data", "eval_data", "max_steps", "batch_size"],
        *["learning_rate", "max_length", "precision", "seed"],
    ]


def test_strings_from_a_form_are_understood_and_blanks_mean_the_default():
    typed = Params(learning_rate="1e-4", max_steps="20", from_scratch="on", eval_data=" ", batch_size="")
    assert typed == Params(learning_rate=0.0001, max_steps=20, from_scratch=True)


def test_the_starter_evaluates_and_saves_along_the_way():
    starter = Params(**STARTER_PARAMS)
    assert 0 < starter.eval_every < starter.checkpoint_every < starter.max_steps


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"learning_rate": "nan"}, "learning_rate"),
        ({"weight_decay": "inf"}, "weight_decay"),
        ({"max_steps": True}, "max_steps"),
        ({"batch_size": 0}, "batch_size"),
        ({"precision": "fp8"}, "precision"),
        ({"max_step": 3}, "max_step"),
        ({"max_steps": 10, "warmup_steps": 11}, "warmup_steps"),
        ({"model": "gpt2-tiny", "max_length": 4096}, "max_length"),
    ],
)
def test_a_bad_value_is_refused_under_its_own_name(values, field):
    with pytest.raises(ValidationError) as refusal:
        Params(**values)
    assert [error["loc"] for error in refusal.value.errors()] == [(field,)]


@pytest.mark.parametrize(
    ("field", "value"),
    [("save_name", "{batch:999999999999999999}"), ("shape", '{"a":' * 100_000)],
    ids=["wide", "deep"],
)
def test_a_value_too_large_to_work_out_is_refused(field, value):
    with pytest.raises(ValidationError) as refusal:
        RECIPES["masked-lm"].params(**{field: value})
    assert [error["loc"] for error in refusal.value.errors()] == [(field,)]


def test_a_checkpoints_name_may_be_padded():
    assert RECIPES["masked-lm"].params(save_name="ba{batch:08}").save_name == "ba{batch:08}"


def test_the_manual_lists_every_parameter_as_the_catalog_has_it():
    manual = (Path(__file__).parents[3] / "docs/recipes.md").read_text()
    section = manual.split("## Parameters")[1].split("\n#")[0]
    assert re.findall(r"^\| `(\w+)` \| *(.*?) *\| (.*) \|$", section, re.MULTILINE) == [
        (name, "" if field.default is None else f"`{field.default}`", field.description)
        for name, field in Params.model_fields.items()
    ]


@pytest.mark.parametrize("recipe", list(RECIPES)[1:])
def test_the_manual_lists_what_a_recipe_adds_or_changes(recipe):
    def described(model):
        fields = model.model_fields.items()
        return {(name, "" if f.default is None else f"`{f.default}`", f.description) for name, f in fields}

    page = (
        Path(__file__).parents[3] / "docs/recipes" / ("pretraining.md" if recipe == "pretrain" else "bert.md")
    )
    shared, *own = page.read_text().split("\n## Parameters")[1].split("\n## ")[0].split("\n### ")
    section = shared + "".join(part for part in own if part.startswith(recipe))
    rows = re.findall(r"^\| `(\w+)` \| *(.*?) *\| (.*) \|$", section, re.MULTILINE)
    assert set(rows) == described(RECIPES[recipe].params) - described(Params)
