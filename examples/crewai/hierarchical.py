"""A manager delegates to a researcher and a writer, then answers."""

import sys

from crewai import LLM, Agent, Crew, Process, Task
from crewai.tools import tool

FACTS = {
    "harlow": "The Harlow Bridge was designed by Ingram. Its stone came from a quarry at Dunmore.",
    "elmby": "The village of Elmby exports honey. It buys its flour from the coast.",
    "norwick": "The Norwick lighthouse is painted green. The keeper's cottage beside it is white.",
    "tarn": "The Tarn Fair is held in October. Traders book their stalls by June.",
    "corvale": "The flag of Corvale shows an otter. The older flag showed a crown.",
    "ashgate": "The bell of Ashgate is made of iron. It hangs from an oak beam.",
}


@tool("look_up")
def look_up(query: str) -> str:
    """Search the local almanac for facts about a place."""
    found = [fact for place, fact in FACTS.items() if place in query.lower()]
    return "\n".join(found or FACTS.values())


def answer(task: str) -> str:
    llm = LLM(model="gpt-4o-mini")
    researcher = Agent(
        role="Researcher",
        goal="Find the facts that settle a question.",
        backstory="You trust the almanac over your memory.",
        tools=[look_up],
        llm=llm,
    )
    writer = Agent(
        role="Writer",
        goal="Turn findings into a short answer.",
        backstory="You write plainly and add nothing of your own.",
        llm=llm,
    )
    manager = Agent(
        role="Manager",
        goal="Have each question researched, then written up.",
        backstory="You delegate the work and sign off on the result.",
        allow_delegation=True,
        llm=llm,
    )
    question = Task(description="Answer this question: {question}", expected_output="One sentence.")
    crew = Crew(
        agents=[researcher, writer],
        tasks=[question],
        process=Process.hierarchical,
        manager_agent=manager,
    )
    return crew.kickoff(inputs={"question": task}).raw


if __name__ == "__main__":
    print(answer(sys.argv[1]))
