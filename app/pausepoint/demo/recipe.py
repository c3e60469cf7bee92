"""A recipe that the person and the agent both edit, as shared state."""

from typing import Literal

from pydantic import BaseModel, Field

from pausepoint import Agent, RunContext, tool
from pausepoint.demo.rules import offline_says
from pausepoint.models import OfflineModel, Rule, call

Preference = Literal[
    "High Protein", "Low Carb", "Spicy", "Budget-Friendly", "One-Pot Meal", "Vegetarian", "Vegan"
]


class Ingredient(BaseModel):
    icon: str = Field(description="One emoji")
    name: str
    amount: str


class Recipe(BaseModel):
    title: str
    skill_level: Literal["Beginner", "Intermediate", "Advanced"]
    cooking_time: Literal["5 min", "15 min", "30 min", "45 min", "60+ min"]
    special_preferences: list[Preference]
    ingredients: list[Ingredient]
    instructions: list[str]


@tool
async def set_recipe(ctx: RunContext, recipe: Recipe) -> str:
    """Replace the whole recipe."""
    ctx.state["recipe"] = recipe.model_dump()
    return f"The recipe is now {recipe.title}."


@tool
async def extend_recipe(ctx: RunContext, ingredients: list[Ingredient], instructions: list[str]) -> str:
    """Add ingredients and final instructions to the recipe, and keep the rest."""
    recipe = ctx.state.setdefault("recipe", {})
    for key, additions in (
        ("ingredients", [i.model_dump() for i in ingredients]),
        ("instructions", instructions),
    ):
        held = recipe.setdefault(key, [])
        held += [addition for addition in additions if addition not in held]
    return f"The recipe now has {', '.join(ingredient.name for ingredient in ingredients)}."


_PASTA = {
    "title": "Spaghetti al pomodoro",
    "skill_level": "Beginner",
    "cooking_time": "30 min",
    "special_preferences": ["Vegetarian"],
    "ingredients": [
        {"icon": "🍝", "name": "Spaghetti", "amount": "200 g"},
        {"icon": "🍅", "name": "Tomatoes", "amount": "400 g"},
        {"icon": "🧄", "name": "Garlic", "amount": "2 cloves"},
    ],
    "instructions": ["Simmer the tomatoes with the garlic.", "Boil the spaghetti.", "Toss them together."],
}
_GREENS = call(
    "extend_recipe",
    ingredients=[{"icon": "🥬", "name": "Spinach", "amount": "2 handfuls"}],
    instructions=["Stir in the spinach until it wilts."],
)
_RULES = [
    Rule(
        r"\bvariations?\b",
        lambda *_: offline_says("My stock ideas: add chilli, swap in lentils, or bake it under cheese."),
        "suggest variations",
    ),
    Rule(r"\b(?:healthier|vegetables|improve)\b", lambda *_: _GREENS, "make it healthier"),
    Rule(
        r"\b(?:pasta|italian|recipe)\b", lambda *_: call("set_recipe", recipe=_PASTA), "create a pasta recipe"
    ),
]


def build(offline: bool) -> Agent:
    return Agent(
        name="shared_state",
        description="Edits a recipe together with the person.",
        instructions=(
            "You help with the recipe in the shared state, which the user edits too: respect their choices. "
            "Use extend_recipe to add to it, and set_recipe for any other change. The page shows the recipe, "
            "so afterwards say in one sentence what changed. When asked only for ideas, change nothing."
        ),
        model=OfflineModel(_RULES) if offline else None,
        tools=[set_recipe, extend_recipe],
    )
