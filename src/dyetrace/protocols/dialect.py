"""What the gateway needs of an API."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from dyetrace.core.chat import Reply, ToolCall, ToolSpec, Turn, read_object, well_formed
from dyetrace.protocols.body import Json
from dyetrace.protocols.content import Item, Unread
from dyetrace.protocols.request_fallbacks import Fallback

__all__ = ["Dialect", "Event", "Item", "Json", "Offer", "as_turns", "must_call"]

_NO_CALLS: tuple[ToolCall, ...] = ()
FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
"""Stands for the parameters of a custom tool, which takes one text."""

Event = tuple[str, Json | str]
"""A server-sent event's name, if it has one, and its data."""


@dataclass(frozen=True, eq=False)
class Offer:
    """One of the app's own tools, or a group of them, and where a request describes it."""

    spec: ToolSpec
    holder: Json
    """The object with its description."""
    entry: Json
    among: list[Json]
    """The list that `entry` is taken out of, if the tool is withdrawn."""
    is_group: bool = False
    group: str = ""
    """The name of the group that it is in."""


class Dialect(Protocol):
    name: str
    suffix: str
    """How the path of a request for a reply ends."""
    limit_key: str
    id_key: str
    """Where a call has its id."""
    reply_key: str
    """Where a response has what the model wrote."""
    fallbacks: Sequence[Fallback]

    # Requests

    def contents(self, body: Json) -> Iterator[Item | Unread]: ...

    def items(self, body: Json) -> Iterator[Item]:
        return (each for each in self.contents(body) if isinstance(each, Item))

    def offers(self, body: Json) -> Iterator[Offer]:
        """The tools that the app runs itself, wherever the request lists them."""

    def unguarded(self, body: Json) -> list[str]:
        """Features of the request through which a model can act with no call to withhold."""

    def schema(self, body: Json) -> Json | None: ...

    def compose(self, turns: Sequence[Turn]) -> Json:
        """The body of a request of our own."""

    def add_profile(self, body: Json, text: str) -> None: ...

    def add_tool(self, body: Json, tool: ToolSpec) -> None: ...

    def withdraw(self, body: Json, offer: Offer) -> None:
        """Take a tool out of a request, with whatever cannot stand without it."""
        offer.among[:] = [entry for entry in offer.among if entry is not offer.entry]

    def result(self, call: Item, text: str) -> Json:
        """A call's result, as a request holds it."""

    def extend(self, body: Json, response: Json, results: list[Json], words: str) -> None:
        """Add a response's first choice to the conversation, then results, then a user's words."""

    # History that the provider holds

    def continues(self, body: Json) -> str:
        """The id of the history that a request goes on from, if the provider holds one."""
        return ""

    def histories_after(self, body: Json, response: Json) -> list[str]:
        """The ids under which the provider may hold this response."""
        return [str(response["id"])] if response.get("id") else []

    def lead_with(self, body: Json, results: list[Json]) -> None:
        """Put results before all else that a request adds to the history that it continues."""
        return

    # Responses

    def read(self, response: Json) -> Reply: ...

    def write(self, reply: Reply, id: str, model: str) -> Json: ...

    def as_declared(self, response: Json, body: Json) -> None:
        """`write` knows only functions. Give each call the form that its tool has in `body`."""
        return

    def choices(self, response: Json) -> list[Json]:
        """The replies in a response. Only Chat Completions can have more than one."""
        return [response]

    def keep_choices(self, response: Json, kept: list[Json]) -> None:
        return

    def words(self, choice: Json) -> list[Item]:
        """The parts of a reply's text."""

    def calls(self, choice: Json, body: Json) -> list[Item]:
        """Each call that the app would run, in order."""

    def drop_calls(self, choice: Json, calls: Sequence[Item]) -> None: ...

    def events(self, response: Json, body: Json) -> Iterator[Event]:
        """A whole response, as the stream that `body` asked for."""


def spec_of(holder: Json, parameters: Json | None, name: str = "") -> ToolSpec:
    description = well_formed(holder.get("description") or "")
    return ToolSpec(name or str(holder["name"]), description, parameters or {})


def drop_if_empty(body: Json, key: str, *dependents: str) -> None:
    """Providers refuse an empty list of tools, and options for tools that are not there."""
    if body.get(key) == []:
        for each in (key, *dependents):
            body.pop(each, None)


def free_text(arguments: str) -> str:
    """A custom tool's input, from a model that was offered it as a function."""
    given = (read_object(arguments) or {}).get("input")
    return given if isinstance(given, str) else arguments


def others(entries: list[Json], calls: Sequence[Item]) -> list[Json]:
    """The entries that are not these very calls, however alike they may be."""
    return [entry for entry in entries if not any(entry is call.entry for call in calls)]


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
    """All three APIs call it `tool_choice`, but for Chat's legacy form."""
    choice = body.get("tool_choice") or body.get("function_call")
    if not isinstance(choice, dict):
        return "*" if choice == "required" else ""
    named = choice.get("function") or choice.get("custom") or choice
    return "*" if choice.get("type") == "any" else str(named.get("name", ""))
