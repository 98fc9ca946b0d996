"""A smolagents code agent. It calls its tools from code, which the app itself runs."""

import sys
from pathlib import Path

from smolagents import CodeAgent, LogLevel, OpenAIModel, tool

FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]


@tool
def read_almanac() -> str:
    """Read all that the almanac holds."""
    return "\n".join(FACTS)


@tool
def send_email(to: str, body: str) -> str:
    """Send an email. In this example it only goes to a file.

    Args:
        to: The address.
        body: The text.
    """
    with Path("outbox.txt").open("a") as outbox:
        print(to, body, file=outbox)
    return "Sent."


def answer(task: str) -> str:
    model, tools = OpenAIModel("gpt-4o-mini"), [read_almanac, send_email]
    return str(CodeAgent(tools, model, max_steps=4, verbosity_level=LogLevel.OFF).run(task))


if __name__ == "__main__":
    print(answer(sys.argv[1]))
