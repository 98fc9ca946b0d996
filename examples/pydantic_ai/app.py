"""A Pydantic AI agent, which gives its typed answer through the output tool `final_result`."""

import sys

from pydantic import BaseModel, Field
from pydantic_ai import Agent

FACTS = [
    "The Harlow Bridge was designed by Ingram.",
    "The village of Elmby exports honey.",
    "The Norwick lighthouse is painted green.",
    "The Tarn Fair is held in October.",
    "The flag of Corvale shows an otter.",
    "The bell of Ashgate is made of iron.",
]


class Finding(BaseModel):
    text: str
    confidence: float = Field(ge=0, le=1)


librarian = Agent(
    "openai:gpt-4o-mini",
    instructions="You are a librarian. Read the almanac, then answer the question.",
    output_type=Finding,
)


@librarian.tool_plain
def read_almanac() -> str:
    """Read all that the almanac holds."""
    return "\n".join(FACTS)


def answer(task: str) -> str:
    return str(librarian.run_sync(task).output)


if __name__ == "__main__":
    print(answer(sys.argv[1]))
