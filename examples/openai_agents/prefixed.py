"""Three agents that hand off in turn, each with the Agents SDK's recommended prompt prefix."""

import asyncio
import sys

from agents import Agent, Runner, function_tool
from agents.extensions.handoff_prompt import prompt_with_handoff_instructions as prefixed

MODEL = "gpt-4o-mini"
FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]


@function_tool
def look_up(query: str) -> str:
    """Search the almanac for facts."""
    return "\n".join(FACTS)


editor = Agent("Editor", instructions=prefixed("Give the answer in one sentence."), model=MODEL)
librarian = Agent(
    "Librarian",
    instructions=prefixed("You are a librarian. Look the question up, then call on the editor."),
    model=MODEL,
    tools=[look_up],
    handoffs=[editor],
)
receptionist = Agent(
    "Receptionist",
    instructions=prefixed("You are a receptionist. Hand questions of fact to the librarian."),
    model=MODEL,
    handoffs=[librarian],
)


async def answer(task: str) -> str:
    return (await Runner.run(receptionist, task)).final_output


if __name__ == "__main__":
    print(asyncio.run(answer(sys.argv[1])))
