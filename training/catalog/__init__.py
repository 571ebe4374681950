"""The built-in recipes and their parameters. The server imports this, so it needs only pydantic."""

from dataclasses import dataclass

from training.catalog.causal_lm import STARTER_PARAMS, CausalLMParams
from training.catalog.params import RecipeParams

__all__ = ["RECIPES", "STARTER_PARAMS", "Recipe"]


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    module: str
    params: type[RecipeParams]


RECIPES: dict[str, Recipe] = {
    recipe.name: recipe
    for recipe in [
        Recipe(
            name="causal-lm",
            summary="Train, fine-tune or evaluate a GPT-style language model on text.",
            module="training.recipes.causal_lm",
            params=CausalLMParams,
        ),
    ]
}
