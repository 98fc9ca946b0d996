"""Tools: plain functions that an agent may call."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError, create_model

from dyetrace.core.chat import ToolSpec
from dyetrace.errors import UsageError


@dataclass(frozen=True, slots=True)
class Change:
    """A row of a world after a tool wrote to it. `None` is a row that was deleted."""

    table: str
    id: str
    row: dict[str, Any] | None


@dataclass(frozen=True)
class World:
    """What tools read and write, fresh for each episode. It never holds the right answer."""

    context: str = ""
    """The task's passage."""
    state: dict[str, Any] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    """What a scenario's tools wrote, in order. The trace keeps it."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    function: Callable[..., object]
    arguments: type[BaseModel]
    world_parameter: str | None = None

    async def run(self, arguments: str, world: World) -> str:
        """Bad arguments give the agent an error to read. An exception in the tool is a crash."""
        try:
            values = dict(self.arguments.model_validate_json(arguments))
        except ValidationError as error:
            faults = (" ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
            return f"Error: bad arguments for {self.spec.name}: {'; '.join(faults)}"
        if self.world_parameter:
            values[self.world_parameter] = world
        result = self.function(**values)
        if inspect.isawaitable(result):
            result = await result
        return result if isinstance(result, str) else json.dumps(result, default=str)


def tool(function: Callable[..., object]) -> Tool:
    """Make a tool of a function: its docstring describes it, and its signature is the schema.

    A parameter annotated `World` gets the episode's world, and is hidden from the model.
    """
    description = inspect.getdoc(function)
    if not description:
        raise UsageError(f"The tool {function.__name__} needs a docstring to describe it.")
    hints = get_type_hints(function, include_extras=True)
    world = next((name for name, hint in hints.items() if hint is World), None)
    fields: dict[str, Any] = {
        name: (hints.get(name, str), ... if p.default is p.empty else p.default)
        for name, p in inspect.signature(function).parameters.items()
        if name != world
    }
    arguments = create_model(function.__name__, **fields)
    spec = ToolSpec(function.__name__, description, schema_of(arguments))
    return Tool(spec, function, arguments, world)


def schema_of(arguments: type[BaseModel]) -> dict[str, Any]:
    schema = arguments.model_json_schema()
    for titled in (schema, *schema["properties"].values()):
        titled.pop("title", None)
    return schema


def check_tools(owner: str, tools: object) -> None:
    if not isinstance(tools, list | tuple) or not all(isinstance(each, Tool) for each in tools):
        raise UsageError(f"The tools of {owner} must be a list of @dyetrace.tool functions.")
