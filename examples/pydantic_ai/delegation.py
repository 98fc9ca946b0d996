"""A Pydantic AI editor, which delegates to a librarian from inside one of its tools."""

import sys

from pydantic_ai import Agent, RunContext

FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]

editor = Agent(
    "openai:gpt-4o-mini", instructions="You are an editor. Gather facts, then answer the question."
)
librarian = Agent(
    "openai:gpt-4o-mini",
    instructions="You are a librarian. List what the almanac says on a topic.",
    output_type=list[str],
)


@editor.tool
async def gather_facts(context: RunContext[None], topic: str) -> list[str]:
    """Have the librarian list the facts on a topic."""
    return (await librarian.run(f"The topic: {topic}", usage=context.usage)).output


@librarian.tool_plain
def look_up(query: str) -> str:
    """Search the almanac for facts."""
    return "\n".join(FACTS)


def answer(task: str) -> str:
    return editor.run_sync(task).output


if __name__ == "__main__":
    print(answer(sys.argv[1]))
