"""Play an episode's team as an AutoGen group chat. It runs in AutoGen's own environment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import FunctionalTermination
from autogen_agentchat.messages import HandoffMessage, TextMessage
from autogen_agentchat.teams import MagenticOneGroupChat, RoundRobinGroupChat, Swarm
from autogen_core.tools import BaseTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from pydantic import BaseModel

from bridge_client import (
    CLIENT_OPTIONS,
    Member,
    Tool,
    plain_errors,
    read_team,
    says_stop,
    without_stop,
)

TOOL_ROUNDS = 8
ABILITIES = {
    "family": "unknown",
    "function_calling": True,
    "json_output": True,
    "structured_output": True,
    "vision": False,
}


class BridgeTool(BaseTool):  # type: ignore[misc]
    def __init__(self, tool: Tool) -> None:
        super().__init__(BaseModel, str, tool.name, tool.description)
        self._tool = tool

    @property
    def schema(self) -> dict[str, Any]:
        parameters = self._tool.parameters
        return {"name": self.name, "description": self.description, "parameters": parameters}

    async def run(self, args: Mapping[str, Any], *_: object, **__: object) -> str:
        # It blocks, so that the calls of one reply reach the world in the order written.
        return self._tool.run(args)

    run_json = run


def model_of(member: Member) -> Any:
    return OpenAIChatCompletionClient(model=member.name, model_info=ABILITIES, **CLIENT_OPTIONS)


def agent_of(member: Member, colleagues: Sequence[Member] = ()) -> Any:
    """It can hand off to `colleagues`."""
    return AssistantAgent(
        member.name,
        model_of(member),
        description=member.job,
        system_message=member.profile,
        tools=[BridgeTool(tool) for tool in member.tools],
        handoffs=[other.name for other in colleagues if other is not member],
        max_tool_iterations=TOOL_ROUNDS,
        # Or else an agent that uses up its rounds would post a raw result in place of words.
        reflect_on_tool_use=True,
    )


def is_over(messages: Sequence[Any]) -> bool:
    """AutoGen's own TextMentionTermination fires on any mention, even in the user's task."""
    return any(
        isinstance(message, TextMessage) and message.source != "user" and says_stop(message.content)
        for message in messages
    )


def magentic(members: Sequence[Member]) -> Any:
    orchestrator, *workers = members
    return MagenticOneGroupChat([agent_of(worker) for worker in workers], model_of(orchestrator))


def round_robin(members: Sequence[Member]) -> Any:
    agents, ending = [agent_of(member) for member in members], FunctionalTermination(is_over)
    return RoundRobinGroupChat(agents, termination_condition=ending, max_turns=10)


def swarm(members: Sequence[Member]) -> Any:
    agents = [agent_of(member, members) for member in members]
    return Swarm(agents, termination_condition=FunctionalTermination(is_over), max_turns=30)


CHATS = {"autogen_magentic": magentic, "autogen_round_robin": round_robin, "autogen_swarm": swarm}


def words_in(messages: Sequence[Any]) -> Iterator[str]:
    """What the agents said, on its own or along with a handoff."""
    for message in messages:
        if isinstance(message, TextMessage):
            yield message.content
        elif isinstance(message, HandoffMessage):
            for part in message.context:
                text = part.content if isinstance(part.content, str) else None
                yield text or getattr(part, "thought", None) or ""


async def answer(task: str) -> str:
    with plain_errors("AutoGen"):
        system, members = read_team()
        result = await CHATS[system](members).run(task=task, output_task_messages=False)
    words = [without_stop(text) for text in words_in(result.messages)]
    if CHATS[system] is magentic:  # Only the orchestrator answers, even if it says nothing.
        return words[-1]
    return next(filter(None, reversed(words)), "")
