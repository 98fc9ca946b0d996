"""How many requests a server gets at once: fewer when it pushes back, more as it answers."""

import asyncio
import math
from collections import deque

REPLIES_PER_PLACE = 8


class AdaptiveConcurrency:
    """`async with` holds a place. There is no limit until the server first pushes back.

    Each refusal takes one place away, so a burst finds the server's width in one round trip,
    while a stray 429 costs almost nothing.
    """

    def __init__(self) -> None:
        self._width = math.inf
        self._taken = self._most_taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    def narrow(self) -> None:
        self._width = max(1, min(self._width, self._most_taken) - 1)

    def widen(self) -> None:
        self._width += 1 / REPLIES_PER_PLACE

    async def __aenter__(self) -> None:
        if not self._waiting and self._taken + 1 <= self._width:
            self._take()
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It had just been given a place.
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._taken -= 1
        while self._waiting and self._taken + 1 <= self._width:
            if not (turn := self._waiting.popleft()).cancelled():
                self._take()
                turn.set_result(None)

    def _take(self) -> None:
        self._taken += 1
        self._most_taken = max(self._most_taken, self._taken)
