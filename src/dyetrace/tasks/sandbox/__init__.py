"""Runs model-written code in bubblewrap if that works here, or else in Monty. Never outside."""

import os
import threading
from functools import lru_cache
from importlib.metadata import version

from dyetrace.errors import Uncheckable
from dyetrace.tasks.sandbox import bubblewrap, monty
from dyetrace.tasks.sandbox.interface import Caps, Program, Unsure

CAPS = Caps()

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_SLOTS = threading.BoundedSemaphore(_CORES or 1)


def versions() -> dict[str, str]:
    """The sandboxes that work here, and their versions."""
    jail = bubblewrap.find()
    return {"monty": version("pydantic-monty")} | ({"bubblewrap": jail.version} if jail else {})


def completes(program: Program) -> bool:
    """Whether a program runs to its end within the caps. Raises `Uncheckable` if none can tell."""
    verdict = _verdict(program, CAPS, bubblewrap.find())
    if isinstance(verdict, Unsure):
        raise Uncheckable(verdict.reason)
    return verdict


@lru_cache(maxsize=4096)
def _verdict(program: Program, caps: Caps, jail: bubblewrap.Jail | None) -> bool | Unsure:
    """Run a program, with caching. A sandbox failure raises, so it is not cached."""
    with _SLOTS:
        # Monty is faster, but can differ from CPython in silence, so it never overrules it.
        if jail:
            return bubblewrap.run(jail, program, caps)
        verdict = monty.run(program, caps)
    if isinstance(verdict, Unsure):
        return Unsure(
            f"Monty cannot judge this code: {verdict.reason}. "
            "Install bubblewrap (Linux), with user namespaces allowed, to run it on CPython."
        )
    return verdict
