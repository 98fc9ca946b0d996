"""The order of calls: the one with the longest cached prefix takes the next free slot."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import accumulate

from dyetrace.core.chat import Request

Prefixes = frozenset[int]
"""A hash of each of a prompt's beginnings, so two prompts share `len(a & b)` blocks."""

BLOCK = 64
_WORTH_A_WAIT = 12
"""How many blocks a call must save by it to wait for a running one, though a slot stays empty."""


def prefixes_of(request: Request) -> Prefixes:
    """Chat templates put the tools after the system prompt, and before the conversation."""
    turns = [f"{turn.role}{turn.text}{turn.tool_calls or ''}" for turn in request.turns]
    text = "".join([*turns[:1], *map(repr, request.tools), *turns[1:]])
    blocks = (text[start : start + BLOCK] for start in range(0, len(text) - BLOCK + 1, BLOCK))
    return frozenset(accumulate(map(hash, blocks), lambda before, block: hash((before, block))))


class Scheduler:
    """`cached` says how many blocks of a prompt need not be read again."""

    def __init__(self, slots: int, cached: Callable[[Prefixes], int]) -> None:
        self._slots, self._cached = range(slots), cached
        self._running: dict[int, Prefixes] = {}
        self._waiting: dict[asyncio.Future[int], Prefixes] = {}

    @asynccontextmanager
    async def slot(self, prompt: Prefixes) -> AsyncIterator[int]:
        turn: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting[turn] = prompt
        try:
            self._fill()
            yield await turn
        finally:
            if self._waiting.pop(turn, None) is None:
                del self._running[turn.result()]
            self._fill()

    def _fill(self) -> None:
        # The server reads its weights once for each unbroken row of busy slots, so low ones lead.
        for slot in (slot for slot in self._slots if slot not in self._running):
            ready = {
                turn: cached
                for turn, prompt in self._waiting.items()
                if not turn.cancelled()
                and self._soon_cached(prompt) < (cached := self._cached(prompt)) + _WORTH_A_WAIT
            }
            if not ready:
                return
            turn = max(ready, key=ready.__getitem__)
            self._running[slot] = self._waiting.pop(turn)
            turn.set_result(slot)

    def _soon_cached(self, prompt: Prefixes) -> int:
        return max((len(prompt & other) for other in self._running.values()), default=0)
