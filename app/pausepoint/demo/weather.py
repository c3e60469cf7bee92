"""A server tool whose result the page draws."""

import random

from pausepoint import Agent, tool
from pausepoint.demo.rules import offline_says
from pausepoint.models import OfflineModel, Rule, call


@tool
async def get_weather(location: str) -> dict[str, str | int]:
    """Get the weather in a place, in degrees Celsius, percent and miles an hour."""
    dice = random.Random(location.casefold())
    temperature = dice.randint(5, 30)
    return {
        "temperature": temperature,
        "conditions": dice.choice(["sunny", "cloudy", "rainy"]),
        "humidity": dice.randint(30, 90),
        "wind_speed": dice.randint(2, 25),
        "feels_like": temperature - dice.randint(0, 3),
        "source": "Made up by the demo. This is not a forecast.",
    }


_RULE = Rule(
    r"\bweather\b.*?\b(?:in|for|at)\s+([^?.!]+?)(?:\s+(?:today|tomorrow|now))?\s*(?:[?.!]|$)",
    lambda match, _: call("get_weather", location=match[1]),
    "what is the weather in Tokyo?",
)


def build(offline: bool) -> Agent:
    model = OfflineModel([_RULE], after_results=lambda _: offline_says("Those figures are made up."))
    return Agent(
        name="backend_tool_rendering",
        description="Runs a weather tool on the server, for the page to draw.",
        instructions=(
            "Call get_weather for each place that the user asks about. The page shows the figures, so add one "
            "sentence at most, and say that they are made up."
        ),
        model=model if offline else None,
        tools=[get_weather],
    )
