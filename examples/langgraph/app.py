"""A researcher looks the question up, then a writer words the answer. Built on LangGraph."""

import re
import sys
from typing import TypedDict

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

FACTS = [
    "The Harlow Bridge was designed by Ingram. Its stone came from a quarry at Dunmore.",
    "The village of Elmby exports honey. It buys its flour from the coast.",
    "The Norwick lighthouse is painted green. The keeper's cottage beside it is white.",
    "The Tarn Fair is held in October. Traders book their stalls by June.",
    "The flag of Corvale shows an otter. The older flag showed a crown.",
    "The bell of Ashgate is made of iron. It hangs from an oak beam.",
]

RESEARCHER = "You are a researcher. Look up the question, then say what you found."
WRITER = "You are a writer. Use the notes to answer the question in one sentence."


class State(TypedDict):
    question: str
    notes: str
    answer: str


@tool
def look_up(query: str) -> str:
    """Search the almanac for facts."""
    words = re.findall(r"\w{4,}", query.lower())
    found = [fact for fact in FACTS if any(word in fact.lower() for word in words)]
    return "\n".join(found or FACTS)


model = ChatOpenAI(model="gpt-4o-mini", temperature=0)
researcher = create_agent(model, [look_up], system_prompt=RESEARCHER, name="researcher")


def research(state: State) -> dict[str, str]:
    result = researcher.invoke({"messages": [("user", state["question"])]})
    return {"notes": result["messages"][-1].text}


def write(state: State) -> dict[str, str]:
    prompt = f"Notes: {state['notes']}\n\nQuestion: {state['question']}"
    chunks = model.stream([("system", WRITER), ("user", prompt)])
    return {"answer": "".join(chunk.text for chunk in chunks)}


graph = (
    StateGraph(State)
    .add_node(research)
    .add_node(write)
    .add_edge(START, "research")
    .add_edge("research", "write")
    .add_edge("write", END)
    .compile()
)


def answer(task: str) -> str:
    return graph.invoke({"question": task})["answer"]


if __name__ == "__main__":
    print(answer(sys.argv[1]))
