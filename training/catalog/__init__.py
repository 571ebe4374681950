"""The built-in recipes and their parameters. The server imports this, so it needs only pydantic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from training.catalog import pretrain
from training.catalog.causal_lm import STARTER_PARAMS, TEMPLATE_PARAMS, CausalLMParams
from training.catalog.params import RecipeParams

__all__ = ["RECIPES", "STARTER_PARAMS", "Recipe"]


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    module: str
    params: type[RecipeParams]
    template_params: Mapping[str, Any] = field(default_factory=dict)
    """What its built-in template sets. With the defaults, it must run on one CPU and download nothing."""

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
    ]
}
