"""A specifier sharpens the task, then an editor instructs a researcher until it is done."""

import sys

from camel.models import ModelFactory
from camel.societies import RolePlaying
from camel.types import ModelPlatformType
from camel.utils import BaseTokenCounter

MAX_ROUNDS = 5
FACTS = {
    "harlow": "The Harlow Bridge was designed by Ingram. Its stone came from a quarry at Dunmore.",
    "elmby": "The village of Elmby exports honey. It buys its flour from the coast.",
    "norwick": "The Norwick lighthouse is painted green. The keeper's cottage beside it is white.",
    "tarn": "The Tarn Fair is held in October. Traders book their stalls by June.",
    "corvale": "The flag of Corvale shows an otter. The older flag showed a crown.",
    "ashgate": "The bell of Ashgate is made of iron. It hangs from an oak beam.",
}


def look_up(query: str) -> str:
    """Search the local almanac for facts about a place.

    Args:
        query (str): Words that name the place.
    """
    found = [fact for place, fact in FACTS.items() if place in query.lower()]
    return "\n".join(found or FACTS.values())


class ByteCounter(BaseTokenCounter):
    """Counts a token a byte. It errs high, but needs no download of tiktoken's tables."""

    def count_tokens_from_messages(self, messages: list[dict]) -> int:
        return sum(len(self.encode(str(message))) for message in messages)

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def decode(self, token_ids: list[int]) -> str:
        return bytes(token_ids).decode(errors="ignore")


def answer(task: str) -> str:
    model = ModelFactory.create(
        ModelPlatformType.OPENAI, "gpt-4o-mini", token_counter=ByteCounter()
    )
    society = RolePlaying(
        assistant_role_name="Researcher",
        user_role_name="Editor",
        task_prompt=task,
        with_task_specify=True,
        task_specify_agent_kwargs={"model": model},
        assistant_agent_kwargs={"model": model, "tools": [look_up]},
        user_agent_kwargs={"model": model},
    )
    message, solution = society.init_chat(), ""
    for _ in range(MAX_ROUNDS):
        researcher, editor = society.step(message)
        if researcher.terminated or editor.terminated or "CAMEL_TASK_DONE" in editor.msg.content:
            break
        message = researcher.msg
        solution = message.content
    return solution.removeprefix("Solution:").replace("Next request.", "").strip()


if __name__ == "__main__":
    print(answer(sys.argv[1]))
