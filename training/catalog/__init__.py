"""The built-in recipes and their parameters. The server imports this, so it needs only pydantic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from training.catalog import masked_lm, pretrain
from training.catalog.causal_lm import STARTER_PARAMS, TEMPLATE_PARAMS, CausalLMParams
from training.catalog.glue import GlueParams
from training.catalog.params import RecipeParams
from training.catalog.squad import SquadParams

__all__ = ["RECIPES", "STARTER_PARAMS", "Recipe"]


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    module: str
    params: type[RecipeParams]
    template_params: Mapping[str, Any] = field(default_factory=dict)
    """What its built-in template sets. If it sets any, it must run on one CPU and download nothing."""

    def template_spec(self) -> dict[str, Any]:
        spec = {"name": self.name, "recipe": self.name}
        return spec | ({"params": dict(self.template_params)} if self.template_params else {})


RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for recipe in [
        Recipe(
            name="causal-lm",
            summary="Train, fine-tune or evaluate a GPT-style language model on text.",
            module="training.recipes.causal_lm",
            params=CausalLMParams,
            template_params=TEMPLATE_PARAMS,
        ),
        Recipe(
            name="pretrain",
            summary="Pretrain a language model on a streamed mix of data, with checkpoints in a store.",
            module="training.recipes.pretrain",
            params=pretrain.PretrainParams,
            template_params=pretrain.TEMPLATE_PARAMS,
        ),
        Recipe(
            name="masked-lm",
            summary="Pretrain BERT, from scratch or onwards, on text, MDS or NVIDIA's HDF5 shards.",
            module="training.recipes.masked_lm",
            params=masked_lm.MaskedLMParams,
            template_params=masked_lm.TEMPLATE_PARAMS,
        ),
        Recipe(
            name="squad",
            summary="Fine-tune an encoder to answer questions, or evaluate one. Downloads BERT and SQuAD.",
            module="training.recipes.squad",
            params=SquadParams,
        ),
        Recipe(
            name="glue",
            summary="Fine-tune or evaluate an encoder on a GLUE task. Downloads BERT and GLUE.",
            module="training.recipes.glue",
            params=GlueParams,
        ),
    ]
}
