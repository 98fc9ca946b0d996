"""The role prompts of the built-in systems, from `profiles.toml`."""

from dyetrace.core.system import Agent
from dyetrace.datafiles import read_toml

PROFILES: dict[str, dict[str, str]] = read_toml("systems/profiles.toml")


def agents_of(system: str) -> list[Agent]:
    """An agent for each of a system's roles, in the order of the file."""
    return [Agent(name, profile) for name, profile in PROFILES[system].items()]
