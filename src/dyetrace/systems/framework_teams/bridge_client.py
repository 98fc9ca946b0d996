"""The client by which a framework's team gets its agents and tools. Standard library only."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

# The gateway has its own limits and retries, and a call may queue there for a long time.
CLIENT_OPTIONS = {"max_retries": 0, "timeout": 24 * 3600}

_OPENER = build_opener(ProxyHandler({}))


@dataclass(frozen=True)
class Tool:
    owner: str
    name: str
    description: str
    parameters: dict[str, Any]

    def run(self, arguments: Mapping[str, Any]) -> str:
        """The bridge checks the arguments, so a bad call reads the same in every system."""
        route = f"tools/{quote(self.owner, safe='')}/{quote(self.name, safe='')}"
        return _ask(route, json.dumps(arguments).encode())


@dataclass(frozen=True)
class Member:
    """Its model must be asked for by its `name`: that is how the gateway knows who calls."""

    name: str
    profile: str
    tools: list[Tool]

    @property
    def job(self) -> str:
        """The start of its profile, which is what its colleagues know of it."""
        opening = self.profile.strip().partition("\n\n")[0]
        return " ".join(re.split(r"(?<=[.!?])\s+", opening)[:2])


def read_team() -> tuple[str, list[Member]]:
    """The name of this episode's system, and its agents. A leader comes first."""
    team = json.loads(_ask("team"))
    return team["system"], [
        Member(a["name"], a["profile"], [Tool(a["name"], **tool) for tool in a["tools"]])
        for a in team["agents"]
    ]


def says_stop(text: str) -> bool:
    return re.search(_stop()[0], text) is not None


def without_stop(text: str) -> str:
    return re.sub(_stop()[1], "", text).strip()


@contextmanager
def plain_errors(framework: str) -> Iterator[None]:
    """End a crash with its cause on one line. A framework's logs and tracebacks would bury it."""
    logging.disable()
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).partition("\nTraceback:")[0].split())
        sys.exit(f"{framework} raised {type(error).__name__}: {cause[:400]}")


@cache
def _stop() -> list[str]:
    """The bridge gives the patterns, so that all group chats end by one rule."""
    patterns: list[str] = json.loads(_ask("team"))["stop"]
    return patterns


def _ask(route: str, body: bytes | None = None) -> str:
    with _OPENER.open(f"{os.environ['DYETRACE_BRIDGE']}/{route}", body) as response:
        text: str = response.read().decode()
    return text
