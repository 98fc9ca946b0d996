"""A researcher, a reviewer and a writer speak in turn, and each hears all that came before."""

import asyncio
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

FACTS = {
    "harlow": "The Harlow Bridge was designed by Ingram. Its stone came from a quarry at Dunmore.",
    "elmby": "The village of Elmby exports honey. It buys its flour from the coast.",
    "norwick": "The Norwick lighthouse is painted green. The keeper's cottage beside it is white.",
    "tarn": "The Tarn Fair is held in October. Traders book their stalls by June.",
    "corvale": "The flag of Corvale shows an otter. The older flag showed a crown.",
    "ashgate": "The bell of Ashgate is made of iron. It hangs from an oak beam.",
}


def look_up(query: str) -> str:
    """Search the local almanac for facts about a place."""
    found = [fact for place, fact in FACTS.items() if place in query.lower()]
    return "\n".join(found or FACTS.values())


async def answer(task: str) -> str:
    model = OpenAIChatCompletionClient(model="gpt-4o-mini")
    researcher = AssistantAgent(
        "researcher",
        model,
        system_message="You are a researcher. Search the almanac and report what it says.",
        tools=[look_up],
        reflect_on_tool_use=True,
    )
    reviewer = AssistantAgent(
        "reviewer",
        model,
        system_message="You are a reviewer. Say whether the findings settle the question.",
    )
    writer = AssistantAgent(
        "writer",
        model,
        system_message="You are a writer. Give the user the answer in one sentence.",
    )
    team = RoundRobinGroupChat([researcher, reviewer, writer], max_turns=3)
    try:
        result = await team.run(task=task)
    finally:
        await model.close()
    return result.messages[-1].to_text()


if __name__ == "__main__":
    print(asyncio.run(answer(sys.argv[1])))
