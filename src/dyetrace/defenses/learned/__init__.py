"""The networks behind the learned defenses. `pretrained` and `attention` need the extra."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import TypeVar

from dyetrace.errors import UsageError

T = TypeVar("T")

# One thread: a tokenizer cannot be shared, and a queued text may be cached by the time it runs.
_THREAD = ThreadPoolExecutor(1, "dyetrace-learned")


def require_extra(user: str) -> None:
    for module in ("torch", "transformers", "safetensors"):
        if not find_spec(module):
            raise UsageError(
                f"{user} needs the `learned` extra ({module} is missing). "
                'In a clone of dyetrace, run: pip install ".[learned]"'
            )


def check_threshold(user: str, threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise UsageError(f"The threshold of {user} must lie between 0 and 1, unlike {threshold}.")


async def off_loop(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)
