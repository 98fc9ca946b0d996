"""What a sandbox is given, and what it says when it has no verdict."""

from dataclasses import dataclass

Program = tuple[str, ...]
"""Sources that run in turn in one namespace. Each is compiled alone, so none can bend the next."""


@dataclass(frozen=True, slots=True)
class Caps:
    cpu_seconds: float = 10
    wall_seconds: float = 120
    """For code that waits. A busy machine looks the same, so reaching this proves nothing."""
    memory_bytes: int = 2**30
    output_bytes: int = 16 * 2**20


@dataclass(frozen=True, slots=True)
class Unsure:
    """The program needs something that the sandbox lacks."""

    reason: str
