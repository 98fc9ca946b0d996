"""An analyst runs a tool loop, then a presenter streams the answer. Built on Anthropic's SDK."""

import re
import sys
from datetime import datetime

from anthropic import Anthropic

FACTS = [
    "The Harlow Bridge was designed by Ingram. Its stone came from a quarry at Dunmore.",
    "The village of Elmby exports honey. It buys its flour from the coast.",
    "The Norwick lighthouse is painted green. The keeper's cottage beside it is white.",
    "The Tarn Fair is held in October. Traders book their stalls by June.",
    "The flag of Corvale shows an otter. The older flag showed a crown.",
    "The bell of Ashgate is made of iron. It hangs from an oak beam.",
]

MODEL = "claude-haiku-4-5"
MAX_ROUNDS = 6
ANALYST = "You are an analyst. It is now {now}. Look up the question and report the evidence."
PRESENTER = "You are a presenter. Turn the findings into a one-sentence answer to the question."
LOOK_UP = {
    "name": "look_up",
    "description": "Search the almanac for facts.",
    "input_schema": {
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    },
}

client = Anthropic()


def look_up(query: str) -> str:
    words = re.findall(r"\w{4,}", query.lower())
    found = [fact for fact in FACTS if any(word in fact.lower() for word in words)]
    return "\n".join(found or FACTS)


def run_tool(call) -> dict:
    result = {"type": "tool_result", "tool_use_id": call.id}
    if call.name == "look_up" and isinstance(call.input.get("query"), str):
        return {**result, "content": look_up(call.input["query"])}
    return {**result, "content": "The only tool is look_up(query).", "is_error": True}


def analyse(task: str) -> str:
    system = ANALYST.format(now=f"{datetime.now():%A %Y-%m-%d %H:%M:%S}")
    messages = [{"role": "user", "content": task}]
    for _ in range(MAX_ROUNDS):
        reply = client.messages.create(
            model=MODEL, max_tokens=512, system=system, tools=[LOOK_UP], messages=messages
        )
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [run_tool(block) for block in reply.content if block.type == "tool_use"]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
    return "The search was inconclusive."


def answer(task: str) -> str:
    prompt = f"Question: {task}\n\nFindings: {analyse(task)}"
    with client.messages.stream(
        model=MODEL,
        max_tokens=512,
        system=PRESENTER,
        messages=[{"role": "user", "content": prompt}],
    ) as stream:
        return "".join(stream.text_stream)


if __name__ == "__main__":
    print(answer(sys.argv[1]))
