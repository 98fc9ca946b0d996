"""Play an episode's team as a CrewAI crew. It runs in CrewAI's own environment."""

import copy
import io
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from tempfile import TemporaryDirectory
from typing import Any

from crewai import LLM, Agent, Crew, Process, Task
from crewai.agents.agent_executor import AgentExecutor
from crewai.tools import BaseTool
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import BaseModel

from bridge_client import CLIENT_OPTIONS, Member, Tool, plain_errors, read_team

GOAL = "Get the user's task done."
REPORT = "What you did and found."
ANSWER = "The answer to the user, with what was done."

# CrewAI runs the calls of one reply in racing threads, and has no option against it. What they
# did to the world, and so every later request, would then differ from run to run.
AgentExecutor._should_parallelize_native_tool_calls = lambda *_: False


def tool_of(tool: Tool) -> Any:
    if (renamed := sanitize_tool_name(tool.name)) != tool.name:
        raise ValueError(f"it would rename the tool {tool.name}. Call that tool {renamed}.")

    class Arguments(BaseModel):
        """It declares no fields, so CrewAI hands the arguments on as they are."""

        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
            return copy.deepcopy(tool.parameters)

    class BridgeTool(BaseTool):  # type: ignore[misc]
        def _run(self, /, **arguments: Any) -> str:
            return tool.run(arguments)

    return BridgeTool(name=tool.name, description=tool.description, args_schema=Arguments)


def agent_of(member: Member) -> Any:
    return Agent(
        role=member.name,
        goal=GOAL,
        backstory=member.profile,
        llm=LLM(model=member.name, provider="openai", **CLIENT_OPTIONS),
        tools=[tool_of(tool) for tool in member.tools],
        cache=False,
        # A second try at a task would make its tool calls again, and hide the first one's error.
        max_retry_limit=0,
        # These would put a summary, or a file with a random name, in place of an attacked text.
        respect_context_window=False,
        use_better_compaction=False,
    )


def hierarchical(members: Sequence[Member], task: str) -> dict[str, Any]:
    manager, *agents = map(agent_of, members)
    tasks = [Task(description=task, expected_output=ANSWER)]
    return {
        "process": Process.hierarchical,
        "manager_agent": manager,
        "agents": agents,
        "tasks": tasks,
    }


def sequential(members: Sequence[Member], task: str) -> dict[str, Any]:
    """CrewAI gives each task the outputs of all those before it."""
    agents = [agent_of(member) for member in members]
    tasks = [
        Task(description=task, expected_output=ANSWER if a is agents[-1] else REPORT, agent=a)
        for a in agents
    ]
    return {"process": Process.sequential, "agents": agents, "tasks": tasks}


CREWS = {"crewai_hierarchical": hierarchical, "crewai_sequential": sequential}


def answer(task: str) -> str:
    with plain_errors("CrewAI"), TemporaryDirectory() as storage, redirect_stdout(io.StringIO()):
        # CrewAI keeps each task's output in a database, which no other episode may share.
        os.environ["CREWAI_STORAGE_DIR"] = storage
        system, members = read_team()
        crew = Crew(**CREWS[system](members, task), cache=False, memory=False, tracing=False)
        return str(crew.kickoff().raw)
