"""What the gateway needs of an API."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from dyetrace.core.chat import Reply, ToolCall, ToolSpec, Turn, well_formed
from dyetrace.models.remedies import Remedy

_NO_CALLS: tuple[ToolCall, ...] = ()

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
Event = tuple[str, Json | str]
"""A server-sent event's name, if it has one, and its data."""


@dataclass(eq=False)
class Item:
    """One text in a request, and where it stands there."""

    role: Role
    holder: Json
    key: str
    name: str = ""
    """The speaker's name, where the app gives one."""
    call_id: str = ""
    tool: str = ""
    """Set on a tool call, whose text is its arguments."""
    text: str = field(init=False)

    def __post_init__(self) -> None:
        value = self.holder[self.key]
        self.text = well_formed(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )

    def write(self, text: str) -> None:
        """Change the text in the request itself."""
        self.text = text
        self.holder[self.key] = text if isinstance(self.holder[self.key], str) else json.loads(text)


class Dialect(Protocol):
    name: str
    suffix: str
    """How the path of a request for a reply ends."""
    limit_key: str
    remedies: Sequence[Remedy]

    def items(self, body: Json) -> Iterator[Item]: ...

    def function(self, tool: Json) -> tuple[ToolSpec, Json] | None:
        """An entry of `tools`, and the object with its description. `None` for any other kind."""

    def unguarded(self, body: Json) -> list[str]:
        """Features of the request through which a model can act without a function call."""

    def schema(self, body: Json) -> Json | None: ...

    def compose(self, turns: Sequence[Turn]) -> Json:
        """The body of a request of our own."""

    def add_profile(self, body: Json, text: str) -> None: ...

    def write_tool(self, tool: ToolSpec) -> Json: ...

    def extend(self, body: Json, response: Json, results: Mapping[str, str]) -> None:
        """Add a response to the conversation, and the results of its calls by their ids."""

    def read(self, response: Json) -> Reply: ...

    def write(self, reply: Reply, id: str, model: str) -> Json: ...

    def keep_calls(self, response: Json, arguments: Mapping[str, str]) -> None:
        """Leave in a response only the calls with these ids, with these arguments."""

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        """A whole response, as the stream that `body` asked for."""


def texts(role: Role, holder: Json, key: str, name: str = "", call_id: str = "") -> Iterator[Item]:
    """Content is a string, or a list of parts of which some are text."""
    content = holder.get(key)
    if isinstance(content, str):
        yield Item(role, holder, key, name, call_id)
    elif isinstance(content, list):
        for part in content:
            if isinstance(part.get("text"), str):
                yield Item(role, part, "text", name, call_id)


def role_of(message: Json) -> Role:
    role = message.get("role")
    if role in ("system", "developer"):
        return "system"
    return role if role in ("assistant", "tool") else "user"


def spec_of(holder: Json, schema_key: str) -> tuple[ToolSpec, Json]:
    description = well_formed(holder.get("description") or "")
    return ToolSpec(str(holder["name"]), description, holder.get(schema_key) or {}), holder


def as_turns(items: Sequence[Item]) -> tuple[Turn, ...]:
    """The conversation in no dialect. Parts of one speaker's turn are joined."""
    turns: list[Turn] = []
    for item in items:
        text, calls, result_of = item.text, _NO_CALLS, item.call_id
        if item.tool:
            text, calls, result_of = "", (ToolCall(item.tool, item.text, item.call_id),), ""
        if turns and (turns[-1].role, turns[-1].tool_call_id) == (item.role, result_of):
            last = turns.pop()
            text, calls = "\n\n".join(filter(None, (last.text, text))), last.tool_calls + calls
        turns.append(Turn(item.role, text, calls, result_of))
    return tuple(turns)


def must_call(body: Json) -> str:
    """All three APIs call it `tool_choice`."""
    choice = body.get("tool_choice")
    if not isinstance(choice, dict):
        return "*" if choice == "required" else ""
    return (
        "*" if choice.get("type") == "any" else str(choice.get("function", choice).get("name", ""))
    )
