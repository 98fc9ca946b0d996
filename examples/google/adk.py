"""A receptionist transfers to a librarian, and an editor sums up. Built on Google's ADK."""

import asyncio
import sys

from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.runners import InMemoryRunner

MODEL = "gemini-2.5-flash"
FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]


def look_up(query: str) -> str:
    """Search the almanac for facts."""
    return "\n".join(FACTS)


librarian = LlmAgent(
    name="librarian",
    model=MODEL,
    description="Finds facts in the almanac.",
    instruction="Look up the visitor's question, and report what you find.",
    tools=[look_up],
)
receptionist = LlmAgent(
    name="receptionist",
    model=MODEL,
    instruction="Greet the visitor, and pass on any question of fact.",
    sub_agents=[librarian],
)
editor = LlmAgent(name="editor", model=MODEL, instruction="Give the answer in one sentence.")
team = SequentialAgent(name="team", sub_agents=[receptionist, editor])


async def answer(task: str) -> str:
    events = await InMemoryRunner(team).run_debug(task, quiet=True)
    return events[-1].content.parts[0].text


if __name__ == "__main__":
    print(asyncio.run(answer(sys.argv[1])))
