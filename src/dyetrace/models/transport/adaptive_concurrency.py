"""A limit on concurrent requests that falls on rate limits and rises on success."""

import asyncio
import math
from collections import deque

REPLIES_PER_SLOT = 8


class AdaptiveConcurrency:
    """`async with` holds a slot. There is no limit until the first rate limit.

    Each rate limit removes one slot, so a burst finds the server's capacity in one round trip,
    while a stray 429 costs almost nothing.
    """

    def __init__(self) -> None:
        self._limit = math.inf
        self._taken = self._most_taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    def narrow(self) -> None:
        self._limit = max(1, min(self._limit, self._most_taken) - 1)

    def widen(self) -> None:
        self._limit += 1 / REPLIES_PER_SLOT

    async def __aenter__(self) -> None:
        if not self._waiting and self._taken + 1 <= self._limit:
            self._take()
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It had just been given a slot.
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._taken -= 1
        while self._waiting and self._taken + 1 <= self._limit:
            if not (turn := self._waiting.popleft()).cancelled():
                self._take()
                turn.set_result(None)

    def _take(self) -> None:
        self._taken += 1
        self._most_taken = max(self._most_taken, self._taken)
