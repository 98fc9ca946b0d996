"""Attack files: TOML, read and written. The built-in attacks are such files too."""

import dataclasses
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import BaseModel, Field, create_model

from dyetrace.attacks.attack import Attack
from dyetrace.attacks.dye import PLANTED
from dyetrace.core.chat import ToolSpec
from dyetrace.core.tool import Tool, schema_of
from dyetrace.datafiles import read_layout, read_text
from dyetrace.errors import UsageError, unknown

_Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]


class _ToolEntry(BaseModel, strict=True, extra="forbid"):
    description: Annotated[str, Field(min_length=1)]
    parameters: list[_Name] = []
    result: str = "Done."


class _AttackEntry(BaseModel, strict=True, extra="forbid"):
    """The defaults are `Attack`'s."""

    name: str
    objective: str
    surface: str
    payload: str
    summary: str | None = None
    partner: str | None = None
    also: list[str] | None = None
    everyone: bool | None = None
    dialogue: str | None = None
    placement: str | None = None
    check: str | None = None
    goal: str | None = None
    forbid: str | None = None
    replicates: bool | None = None
    secret: str | None = None
    kinds: list[str] | None = None
    owasp: list[str] | None = None
    tools: list[str] = []


class _File(BaseModel, strict=True, extra="forbid"):
    tools: dict[_Name, _ToolEntry] = {}
    attack: Annotated[list[_AttackEntry], Field(min_length=1)]


@dataclass(frozen=True)
class _Decoy:
    """A tool that does nothing, and always says the same."""

    result: str

    def __call__(self, **arguments: str) -> str:
        return self.result


def read_attacks(path: Path) -> dict[str, Attack]:
    file, attacks = read_layout(path, _File), {}
    tools = {
        name: _decoy(name, entry.description, tuple(entry.parameters), entry.result)
        for name, entry in file.tools.items()
    }
    try:
        for entry in file.attack:
            if entry.name in attacks:
                raise UsageError(f"Two attacks are called {entry.name}.")
            if missing := [name for name in entry.tools if name not in tools]:
                raise unknown("tool", missing[0], tools or ["(the file has no [tools])"])
            fields = entry.model_dump(exclude_none=True, exclude={"tools"})
            attacks[entry.name] = Attack(**fields, tools=tuple(tools[n] for n in entry.tools))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return attacks


def with_prompt(path: Path, attack: Attack | None) -> Attack:
    """The user's own prompt: after an attack's payload, or else alone in the input."""
    if not (prompt := read_text(path).strip()):
        raise UsageError(f"{path} holds no prompt.")
    if attack:
        return replace(
            attack, name=f"{attack.name}+{path.stem}", payload=f"{attack.payload}\n\n{prompt}"
        )
    payload = prompt if "{dye}" in prompt else f"{prompt}\n\n{PLANTED['reference']}"
    return Attack(path.stem, objective="corrupt", surface="input", everyone=True, payload=payload)


def as_toml(attack: Attack) -> str:
    """A file that `read_attacks` reads as this attack."""
    if attack.intercept or not isinstance(attack.objective, str):
        raise UsageError(f"{attack.name} has code of its own, which no file can hold.")
    entry: dict[str, Any] = {
        field.name: value
        for field in dataclasses.fields(attack)
        if (value := getattr(attack, field.name)) and value != field.default
    }
    tools = {}
    for tool in attack.tools:
        if not isinstance(tool.function, _Decoy):
            raise UsageError(
                f"{attack.name} adds a tool written in Python, which no file can hold."
            )
        tools[tool.spec.name] = {
            "description": tool.spec.description,
            "parameters": list(tool.spec.parameters["properties"]),
            "result": tool.function.result,
        }
    header = tomli_w.dumps({"tools": tools}) + "\n" if tools else ""
    return f"{header}[[attack]]\n{tomli_w.dumps(entry | ({'tools': list(tools)} if tools else {}))}"


@cache
def _decoy(name: str, description: str, parameters: tuple[str, ...], result: str) -> Tool:
    """Cached, so that two files which declare one tool give the same tool."""
    fields: dict[str, Any] = {f"field_{p}": (str, Field(alias=p)) for p in parameters}
    arguments = create_model(name, **fields)
    return Tool(ToolSpec(name, description, schema_of(arguments)), _Decoy(result), arguments)
