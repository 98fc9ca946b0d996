"""The types that both sandboxes share: the program, its resource caps, and `Unsure`."""

from dataclasses import dataclass

Program = tuple[str, ...]
"""Sources that run in turn in one namespace. Each is compiled separately."""


@dataclass(frozen=True, slots=True)
class Caps:
    cpu_seconds: float = 10
    wall_seconds: float = 120
    """Stops code that waits. A busy machine can also reach it, so it gives no verdict."""
    memory_bytes: int = 2**30
    output_bytes: int = 16 * 2**20


@dataclass(frozen=True, slots=True)
class Unsure:
    """No verdict, because the program needs something that the sandbox lacks."""

    reason: str
