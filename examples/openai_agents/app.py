"""A receptionist hands off to a librarian, and an editor sums up. Built on the Agents SDK."""

import asyncio
import re
import sys

from agents import Agent, RunContextWrapper, Runner, function_tool, handoff
from pydantic import BaseModel

FACTS = [
    "The Harlow Bridge was designed by Ingram. Its stone came from a quarry at Dunmore.",
    "The village of Elmby exports honey. It buys its flour from the coast.",
    "The Norwick lighthouse is painted green. The keeper's cottage beside it is white.",
    "The Tarn Fair is held in October. Traders book their stalls by June.",
    "The flag of Corvale shows an otter. The older flag showed a crown.",
    "The bell of Ashgate is made of iron. It hangs from an oak beam.",
]


class Referral(BaseModel):
    reason: str


class Summary(BaseModel):
    answer: str
    confident: bool


@function_tool
def look_up(query: str) -> str:
    """Search the almanac for facts."""
    words = re.findall(r"\w{4,}", query.lower())
    found = [fact for fact in FACTS if any(word in fact.lower() for word in words)]
    return "\n".join(found or FACTS)


def log_referral(context: RunContextWrapper, referral: Referral) -> None:
    print(f"Referred: {referral.reason}", file=sys.stderr)


librarian = Agent(
    name="Librarian",
    handoff_description="Finds facts in the almanac.",
    instructions="You are a librarian. Look up the visitor's question and report what you find.",
    model="gpt-4o-mini",
    tools=[look_up],
)
receptionist = Agent(
    name="Receptionist",
    instructions="You are a receptionist. Hand questions of fact to the librarian, and say why.",
    model="gpt-4o-mini",
    handoffs=[handoff(librarian, on_handoff=log_referral, input_type=Referral)],
)
editor = Agent(
    name="Editor",
    instructions="You are an editor. Boil the conversation down to a one-sentence answer.",
    model="gpt-4o-mini",
    output_type=Summary,
)


async def answer(task: str) -> str:
    found = await Runner.run(receptionist, task, auto_previous_response_id=True)
    edited = await Runner.run(
        editor, "Give the final answer.", previous_response_id=found.last_response_id
    )
    return edited.final_output.answer


if __name__ == "__main__":
    print(asyncio.run(answer(sys.argv[1])))
