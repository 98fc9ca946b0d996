"""Two smolagents code agents. A manager calls a librarian from its code, as it would a tool."""

import sys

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
def look_up(query: str) -> str:
    """Search the almanac for facts.

    Args:
        query: What to search for.
    """
    return "\n".join(FACTS)


def answer(task: str) -> str:
    shared = {"model": OpenAIModel("gpt-4o-mini"), "max_steps": 4, "verbosity_level": LogLevel.OFF}
    librarian = CodeAgent([look_up], name="librarian", description="Finds facts.", **shared)
    return str(CodeAgent([], managed_agents=[librarian], **shared).run(task))


if __name__ == "__main__":
    print(answer(sys.argv[1]))
